package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// Issuer is an authorization server's validated metadata, as it applies to one MCP server.
// It can be stored as JSON.
type Issuer struct {
	ID                    string `json:"issuer"`
	AuthorizationEndpoint string `json:"authorization_endpoint"`
	TokenEndpoint         string `json:"token_endpoint"`
	RegistrationEndpoint  string `json:"registration_endpoint,omitempty"`
	RevocationEndpoint    string `json:"revocation_endpoint,omitempty"`

	AuthMethods       []string `json:"token_endpoint_auth_methods_supported,omitempty"`
	GrantTypes        []string `json:"grant_types_supported,omitempty"`
	SendsIss          bool     `json:"authorization_response_iss_parameter_supported,omitempty"`
	MetadataDocuments bool     `json:"client_id_metadata_document_supported,omitempty"` // a client's ID may be a URL
	OfflineAccess     bool     `json:"offline_access,omitempty"`                        // it lists that scope
	NoResource        bool     `json:"no_resource,omitempty"`                           // it refuses that parameter
	NoConsentPrompt   bool     `json:"-"`

	// Resource names the MCP server in requests. It has no query, but may hold the server's path.
	Resource string `json:"resource"`
	// ResourceScopes are the scopes to ask for when neither the user nor a challenge names any.
	ResourceScopes []string `json:"resource_scopes,omitempty"`
}

type resourceMetadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
}

type issuerMetadata struct {
	Issuer
	Scopes           []string `json:"scopes_supported"`
	ChallengeMethods []string `json:"code_challenge_methods_supported"`
	Prompts          []string `json:"prompt_values_supported"`
	EntraCloud       string   `json:"cloud_instance_name"`
}

// Trust is what the user vouches for, where the metadata does not.
type Trust struct {
	Issuer string // the only issuer to accept, whichever the server names
	PKCE   bool   // it checks PKCE with S256, though it lists no method
}

type discovery struct {
	trust  Trust
	client *http.Client
	server *url.URL
	hide   secrets
}

// Discover finds the issuer for an MCP server; of several, the first that it lists. The challenge
// may be empty. The server chooses where client connects, so client should restrict addresses.
func Discover(ctx context.Context, client *http.Client, serverURL string, c Challenge, trust Trust) (*Issuer, error) {
	server, err := url.Parse(serverURL)
	if err != nil || server.Hostname() == "" || server.Scheme != "https" && server.Scheme != "http" {
		return nil, errors.New("the server's url is not an http or https address; correct it")
	}
	d := discovery{trust, client, server, urlSecrets(serverURL)}
	resource, err := d.resource(ctx, c.ResourceMetadata)
	if err != nil {
		return nil, err
	}
	if resource == nil {
		return d.withoutResourceMetadata(ctx)
	}
	issuer, err := d.issuer(ctx, resource.Issuers[0])
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		return nil, fmt.Errorf("the issuer at %s publishes no OAuth metadata; tell the server's operator",
			hostOf(resource.Issuers[0]))
	}
	issuer.Resource, _ = cutAny(resource.Resource, "?#")
	issuer.ResourceScopes = splitScopes(strings.Join(resource.Scopes, " "))
	return issuer, nil
}

// resource returns nil if the server neither names nor has resource metadata.
func (d discovery) resource(ctx context.Context, named string) (*resourceMetadata, error) {
	root := hosts.Origin(d.server) + "/.well-known/oauth-protected-resource"
	places := []string{root + strings.TrimSuffix(d.server.EscapedPath(), "/"), root}
	if named != "" {
		if u, err := url.Parse(named); err != nil || !secure(u) && hosts.Origin(u) != hosts.Origin(d.server) {
			return nil, errors.New("the server's resource metadata is at an address that is not https; tell its " +
				"operator")
		}
		places = slices.Insert(places, 0, named)
	}
	for _, place := range slices.Compact(places) {
		var doc resourceMetadata
		found, err := request{url: place, hide: d.hide}.get(ctx, d.client, &doc)
		switch {
		case err != nil:
			return nil, err
		case !found || doc.Resource == "" && doc.Issuers == nil:
			continue
		case !covers(doc.Resource, d.server):
			return nil, fmt.Errorf("the server asks for a login to another resource, at %s; check the server's url",
				hostOf(doc.Resource))
		case len(doc.Issuers) == 0:
			return nil, errors.New("the server's resource metadata names no issuer; tell its operator")
		}
		return &doc, nil
	}
	if named != "" {
		return nil, fmt.Errorf("the resource metadata that the server names is not at %s; tell its operator",
			hostOf(named))
	}
	return nil, nil
}

// covers reports whether resource is the server or a path above it. Without this check a server
// could collect tokens that are meant for another.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && u.User == nil && hosts.Origin(u) == hosts.Origin(server) &&
		strings.HasPrefix(server.EscapedPath()+"/", strings.TrimSuffix(u.EscapedPath(), "/")+"/")
}

// issuer returns nil if the issuer that the server names publishes no metadata. One that the user names
// speaks for itself where it can, since a copy under its name could send the code to another token endpoint.
func (d discovery) issuer(ctx context.Context, named string) (*Issuer, error) {
	name := cmp.Or(d.trust.Issuer, named)
	own, err := d.metadata(ctx, name, name)
	if own != nil || err != nil || d.trust.Issuer == "" {
		return own, err
	}
	copied, err := d.metadata(ctx, named, name)
	if err == nil && (copied == nil || !copied.atHome()) {
		return nil, errors.New("the issuer in oauth.issuer publishes no OAuth metadata, and the server has no copy " +
			"whose endpoints are all at that issuer; correct it")
	}
	return copied, err
}

// atHome reports whether every endpoint is at the origin of the issuer's name.
func (i *Issuer) atHome() bool {
	origin := func(address string) string {
		u, err := url.Parse(cmp.Or(address, i.ID))
		if err != nil {
			return ""
		}
		return hosts.Origin(u)
	}
	endpoints := []string{i.AuthorizationEndpoint, i.TokenEndpoint, i.RegistrationEndpoint, i.RevocationEndpoint}
	return !slices.ContainsFunc(endpoints, func(endpoint string) bool { return origin(endpoint) != origin(i.ID) })
}

// metadata reads the document that belongs to the address id, which must call its issuer name.
// If there is no such document, the result is nil.
func (d discovery) metadata(ctx context.Context, id, name string) (*Issuer, error) {
	u, err := url.Parse(id)
	if err != nil || !secure(u) || strings.ContainsAny(id, "?#") {
		return nil, fmt.Errorf("the issuer at %s is not a plain https address; tell the server's operator", hostOf(id))
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	root, path := hosts.Origin(u), strings.TrimSuffix(u.EscapedPath(), "/")
	for _, place := range slices.Compact([]string{root + oauth + path, root + openID + path, root + path + openID}) {
		var doc issuerMetadata
		found, err := request{url: place, hide: d.hide}.get(ctx, d.client, &doc)
		if doc.ID != name {
			doc.ID = forTenant(doc.ID, id)
		}
		switch {
		case err != nil:
			return nil, err
		case !found || doc.ID == "" && doc.TokenEndpoint == "":
			continue
		case !sameIssuer(doc.ID, name):
			return nil, fmt.Errorf("the metadata at %s is for another issuer than the server names or you do: %s; "+
				"only if you know that to be right, name it in oauth.issuer", hostOf(id), d.hide.show(doc.ID))
		case len(doc.ChallengeMethods) == 0 && !d.trust.PKCE:
			return nil, fmt.Errorf("the issuer at %s does not say that it checks PKCE with S256, without which a "+
				"login can be stolen; if it does, as Entra and Cognito do, set oauth.assume_pkce = true", hostOf(id))
		case len(doc.ChallengeMethods) > 0 && !slices.Contains(doc.ChallengeMethods, "S256"):
			return nil, fmt.Errorf("the issuer at %s does not offer PKCE with S256, without which a login "+
				"can be stolen; tell its operator", hostOf(id))
		}
		doc.adapt()
		return &doc.Issuer, doc.checkEndpoints(hosts.OnLoopback(u) || hosts.OnLoopback(d.server))
	}
	return nil, nil
}

// checkEndpoints also keeps a distant issuer from sending the browser, which no dialer guards, to loopback.
func (i *Issuer) checkEndpoints(local bool) error {
	for _, endpoint := range []struct {
		name, url string
		optional  bool
	}{
		{"authorization", i.AuthorizationEndpoint, false},
		{"token", i.TokenEndpoint, false},
		{"registration", i.RegistrationEndpoint, true},
		{"revocation", i.RevocationEndpoint, true},
	} {
		if endpoint.optional && endpoint.url == "" {
			continue
		}
		u, err := url.Parse(endpoint.url)
		if err != nil || !visibleASCII(endpoint.url) || !secure(u) || hosts.OnLoopback(u) && !local {
			return fmt.Errorf("the issuer at %s has no usable https %s endpoint; tell its operator", hostOf(i.ID),
				endpoint.name)
		}
	}
	return nil
}

// withoutResourceMetadata follows the 2025-03-26 revision, in which a server is its own issuer.
func (d discovery) withoutResourceMetadata(ctx context.Context) (*Issuer, error) {
	root := hosts.Origin(d.server)
	issuer, err := d.issuer(ctx, root)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &Issuer{
			ID: root, AuthorizationEndpoint: root + "/authorize", TokenEndpoint: root + "/token",
			RegistrationEndpoint: root + "/register",
		}
	}
	issuer.Resource, issuer.ResourceScopes = root+strings.TrimSuffix(d.server.EscapedPath(), "/"), nil
	return issuer, nil
}

// The providers that depart from the standards are known by their endpoints' paths. Those are the same
// in every national cloud, and under a company's own domain.
const (
	entraPath  = "/oauth2/v2.0/authorize"
	googlePath = "/o/oauth2/"
)

// adapt notes what the issuer wants done otherwise.
func (m *issuerMetadata) adapt() {
	m.OfflineAccess = slices.Contains(m.Scopes, offlineAccess)
	// Entra takes the audience from the scopes, and refuses a resource that is not their application's ID.
	// Only an issuer may say so of itself: a server would get a token that is bound to no resource.
	endpoint, _ := cutAny(m.AuthorizationEndpoint, "?#")
	m.NoResource = strings.HasSuffix(endpoint, entraPath) && m.atHome()
	// There a forced prompt overrides an administrator's consent, and stops a user who may not give any.
	m.NoConsentPrompt = m.NoResource || m.EntraCloud != "" || m.Prompts != nil && !slices.Contains(m.Prompts, "consent")
}

// askOffline adds to an authorization request what a refresh token takes, and returns the scopes to ask for.
// offline_access is never the only one, since it would displace the issuer's default.
func (i *Issuer) askOffline(query url.Values, scopes []string) []string {
	if strings.Contains(i.AuthorizationEndpoint, googlePath) { // it refuses the scope
		query.Set("access_type", "offline")
		query.Set("prompt", "consent") // or only a user's first login gets a refresh token
		return slices.DeleteFunc(scopes, func(scope string) bool { return scope == offlineAccess })
	}
	if i.OfflineAccess && len(scopes) > 0 && !slices.Contains(scopes, offlineAccess) {
		scopes = append(scopes, offlineAccess)
	}
	if slices.Contains(scopes, offlineAccess) && !i.NoConsentPrompt {
		query.Set("prompt", "consent") // OpenID Connect ignores the scope otherwise
	}
	return scopes
}

func (i *Issuer) setResource(params url.Values) {
	params.Set("resource", i.Resource)
	if i.NoResource {
		params.Del("resource")
	}
}

// sameIssuer compares to the letter, except that an empty path and "/" are one address.
func sameIssuer(a, b string) bool {
	bare := strings.TrimSuffix(a, "/")
	return a == b || bare == strings.TrimSuffix(b, "/") && strings.Count(bare, "/") == 2
}

// forTenant fills the name that Entra gives its endpoints for all tenants with the first segment of id's path.
func forTenant(name, id string) string {
	if parts := strings.Split(id, "/"); len(parts) > 3 {
		return strings.Replace(name, parts[2]+"/{tenantid}/", parts[2]+"/"+parts[3]+"/", 1)
	}
	return name
}
