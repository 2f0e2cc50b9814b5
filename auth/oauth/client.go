package oauth

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

const (
	authNone  = "none"
	authBasic = "client_secret_basic"
	authPost  = "client_secret_post"
)

// Client is who mcpguard is to an issuer. It can be stored as JSON.
type Client struct {
	ID         string `json:"id"`
	Secret     string `json:"secret,omitempty"`
	AuthMethod string `json:"auth_method"` // none, client_secret_basic or client_secret_post
	Issuer     string `json:"issuer"`      // the ID of the only issuer that it is sent to
}

// Client binds a pre-registered client, or the URL of a metadata document, to this issuer and
// chooses how it authenticates. The secret may be empty.
func (i *Issuer) Client(id, secret string) Client {
	c := Client{ID: id, Secret: secret, AuthMethod: authNone, Issuer: i.ID}
	if secret != "" {
		c.AuthMethod = i.firstMethod(authBasic, authPost, authNone)
	}
	return c
}

// firstMethod picks the first that the issuer lists, and failing that the first.
func (i *Issuer) firstMethod(methods ...string) string {
	return methods[max(0, slices.IndexFunc(methods, func(m string) bool { return slices.Contains(i.AuthMethods, m) }))]
}

// Register registers a native client dynamically (RFC 7591), without a secret where it may.
func (i *Issuer) Register(ctx context.Context, client *http.Client, redirectURI string) (Client, error) {
	return i.register(ctx, client, redirectURI, i.firstMethod(authNone, authBasic, authPost))
}

// RegisterActor is Register for a client that will call Exchange: it asks for a secret, and for the
// grants that an exchange takes.
func (i *Issuer) RegisterActor(ctx context.Context, client *http.Client, redirectURI string) (Client, error) {
	method, grants := i.firstMethod(authBasic, authPost, authNone), []string{grantExchange}
	if method != authNone && slices.Contains(i.GrantTypes, grantClient) {
		grants = append(grants, grantClient)
	}
	return i.register(ctx, client, redirectURI, method, grants...)
}

func (i *Issuer) register(ctx context.Context, client *http.Client, redirectURI, method string, grants ...string) (Client, error) {
	if i.RegistrationEndpoint == "" {
		return Client{}, fmt.Errorf("the issuer at %s does not register clients by itself; register one there and set oauth.client_id", hostOf(i.ID))
	}
	if len(i.GrantTypes) == 0 || slices.Contains(i.GrantTypes, grantRefresh) {
		grants = append(grants, grantRefresh)
	}
	body, err := json.Marshal(map[string]any{
		"client_name":                "mcpguard",
		"application_type":           "native",
		"redirect_uris":              []string{redirectURI},
		"response_types":             []string{"code"},
		"grant_types":                append([]string{grantCode}, grants...),
		"token_endpoint_auth_method": method,
	})
	if err != nil {
		return Client{}, err
	}
	var answer struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
		Method string `json:"token_endpoint_auth_method"`
	}
	r := request{i.RegistrationEndpoint, http.Header{"Content-Type": {"application/json"}}, string(body), urlSecrets(i.Resource)}
	if err := r.post(ctx, client, &answer); err != nil {
		return Client{}, fmt.Errorf("cannot register with the issuer: %w; "+
			"if it takes only clients that were registered beforehand, set oauth.client_id", err)
	}
	if answer.ID == "" {
		return Client{}, fmt.Errorf("the issuer at %s gave no client ID; register one there and set oauth.client_id", hostOf(i.ID))
	}
	c := i.Client(answer.ID, answer.Secret)
	if c.Secret != "" && slices.Contains([]string{authNone, authBasic, authPost}, answer.Method) {
		c.AuthMethod = answer.Method
	}
	return c, nil
}

// postAs sends a form to one of the issuer's endpoints in the client's name.
func (i *Issuer) postAs(ctx context.Context, client *http.Client, c Client, endpoint string, form url.Values, answer any) error {
	if c.Issuer != "" && c.Issuer != i.ID {
		return fmt.Errorf("the client was registered at %s, and is not sent to another issuer at %s; log in again", hostOf(c.Issuer), hostOf(i.ID))
	}
	basic := base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ID) + ":" + url.QueryEscape(c.Secret)))
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	switch c.AuthMethod {
	case authBasic:
		header.Set("Authorization", "Basic "+basic)
	case authPost:
		form.Set("client_secret", c.Secret)
		fallthrough
	default:
		form.Set("client_id", c.ID)
	}
	hide := append(urlSecrets(i.Resource), c.Secret, basic)
	for _, name := range []string{"code", "code_verifier", "refresh_token", "subject_token", "actor_token", "token"} {
		hide = append(hide, form.Get(name))
	}
	return request{endpoint, header, form.Encode(), hide}.post(ctx, client, answer)
}
