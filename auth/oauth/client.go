package oauth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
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

func (i *Issuer) register(
	ctx context.Context, client *http.Client, redirectURI, method string, grants ...string,
) (Client, error) {
	if i.RegistrationEndpoint == "" {
		return Client{}, fmt.Errorf("the issuer at %s does not register clients by itself; register one there and "+
			"set oauth.client_id", hostOf(i.ID))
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
	r := request{
		i.RegistrationEndpoint, http.Header{"Content-Type": {"application/json"}}, string(body), urlSecrets(i.Resource),
	}
	if err := r.post(ctx, client, &answer); err != nil {
		return Client{}, fmt.Errorf("cannot register with the issuer: %w; "+
			"if it takes only clients that were registered beforehand, set oauth.client_id", err)
	}
	if answer.ID == "" {
		return Client{}, fmt.Errorf("the issuer at %s gave no client ID; register one there and set oauth.client_id",
			hostOf(i.ID))
	}
	c := i.Client(answer.ID, answer.Secret)
	if c.Secret != "" && slices.Contains([]string{authNone, authBasic, authPost}, answer.Method) {
		c.AuthMethod = answer.Method
	}
	return c, nil
}

// postAs sends a form to one of the issuer's endpoints in the client's name.
func (i *Issuer) postAs(
	ctx context.Context, client *http.Client, c Client, endpoint string, form url.Values, answer any,
) error {
	if c.Issuer != "" && c.Issuer != i.ID {
		return fmt.Errorf("the client was registered at %s, and is not sent to another issuer at %s; log in again",
			hostOf(c.Issuer), hostOf(i.ID))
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

const offlineAccess = "offline_access"

// Attempt is one login in progress.
type Attempt struct {
	URL string // where the user consents

	issuer                       Issuer
	client                       Client
	redirectURI, state, verifier string
	scopes                       []string
	addedOffline                 bool
}

// Begin starts a login, and asks for a refresh token in the way that the issuer wants.
func (i *Issuer) Begin(c Client, redirectURI string, scopes []string) *Attempt {
	a := &Attempt{
		issuer: *i, client: c, redirectURI: redirectURI, state: rand.Text(), verifier: rand.Text() + rand.Text(),
	}
	endpoint, _, _ := strings.Cut(i.AuthorizationEndpoint, "#")
	endpoint, own, _ := strings.Cut(endpoint, "?")
	query, _ := url.ParseQuery(own) // the endpoint's own parameters stay, but never in place of ours
	digest := sha256.Sum256([]byte(a.verifier))
	maps.Copy(query, url.Values{
		"response_type":         {"code"},
		"client_id":             {c.ID},
		"redirect_uri":          {redirectURI},
		"state":                 {a.state},
		"code_challenge":        {base64.RawURLEncoding.EncodeToString(digest[:])},
		"code_challenge_method": {"S256"},
	})
	i.setResource(query)
	a.scopes = i.askOffline(query, slices.Clone(scopes))
	a.addedOffline = len(a.scopes) > len(scopes)
	setScope(query, a.scopes)
	a.URL = endpoint + "?" + query.Encode()
	return a
}

// RefusedOffline reports whether an error of Finish may be due to the offline_access that Begin added.
// An issuer lists that scope for all of its clients and users, and may deny it to some.
func (a *Attempt) RefusedOffline(err error) bool { return a.addedOffline && errors.Is(err, errScope) }

// Owns reports whether a redirect with this query answers this attempt.
func (a *Attempt) Owns(query url.Values) bool {
	return len(query["state"]) == 1 && subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(a.state)) == 1
}

// Finish checks the redirect's query and trades its code for a token.
func (a *Attempt) Finish(ctx context.Context, client *http.Client, query url.Values) (Token, error) {
	said := complaint{query.Get("error"), query.Get("error_description")}
	switch {
	case !a.Owns(query):
		return Token{}, errors.New("the redirect belongs to another login; use the address that this one printed")
	// These two come before the error, which may be an impostor's text.
	case a.issuer.SendsIss && !query.Has("iss"):
		return Token{}, fmt.Errorf("the redirect lacks the iss parameter that the issuer at %s promises, so its code "+
			"was not used; if you pasted the address, log in again and paste all of it, or else tell the issuer's "+
			"operator", hostOf(a.issuer.ID))
	case query.Has("iss") && !slices.Equal(query["iss"], []string{a.issuer.ID}):
		return Token{}, fmt.Errorf("the redirect names another issuer than the one at %s in its iss parameter, so "+
			"its code was not used; tell the server's operator", hostOf(a.issuer.ID))
	case said.Code != "":
		hide := append(urlSecrets(a.issuer.Resource), query.Get("code"), a.client.Secret)
		return Token{}, &failure{"the issuer refused the login (" + hide.show(said.String()) + ")", said.verdict()}
	case query.Get("code") == "":
		return Token{}, errors.New("the redirect holds no code; log in again")
	}
	return a.issuer.grant(ctx, client, a.client, a.scopes, url.Values{
		"grant_type":    {grantCode},
		"code":          {query.Get("code")},
		"code_verifier": {a.verifier},
		"redirect_uri":  {a.redirectURI},
	})
}

func setScope(params url.Values, scopes []string) {
	params.Del("scope")
	if len(scopes) > 0 {
		params.Set("scope", strings.Join(scopes, " "))
	}
}
