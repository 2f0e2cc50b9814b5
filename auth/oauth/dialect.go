package oauth

import (
	"net/url"
	"slices"
	"strings"
)

// The providers that depart from the standards are known by their endpoints' paths. Those are the same
// in every national cloud, under a company's own domain, and in a server's copy of the metadata.
const (
	entraPath  = "/oauth2/v2.0/authorize"
	googlePath = "/o/oauth2/"
)

// adapt notes what the issuer wants done otherwise.
func (m *issuerMetadata) adapt() {
	m.OfflineAccess = slices.Contains(m.Scopes, offlineAccess)
	// Entra takes the audience from the scopes, and refuses a resource that is not their application's ID.
	m.NoResource = strings.Contains(m.AuthorizationEndpoint, entraPath)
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
	if !i.NoResource {
		params.Set("resource", i.Resource)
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
