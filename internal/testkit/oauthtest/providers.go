package oauthtest

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// Provider shapes the issuer like a company's: its addresses, its metadata and its habits.
type Provider struct {
	Path             string // of the issuer's address
	OpenIDOnly       bool   // its metadata is only at Path/.well-known/openid-configuration
	Authorize, Token string // the endpoints' paths
	// Metadata overrides the plain issuer's. Nil removes a key, and a text that begins with / follows the origin.
	Metadata map[string]any

	IgnoresResource bool
	Refuses         func(authorization url.Values) (code string)
	Refreshes       func(authorization url.Values) bool // whether the login gets a refresh token; nil for always
}

func asksOffline(q url.Values) bool {
	return slices.Contains(strings.Fields(q.Get("scope")), "offline_access")
}

// The providers, as their documents and their users' reports describe them. None was recorded from the real one.
//
//nolint:gosec // endpoints, not credentials
var (
	// Entra is the endpoint for all tenants, and a user who may not consent.
	Entra = Provider{
		Path: "/organizations/v2.0", OpenIDOnly: true, IgnoresResource: true, Refreshes: asksOffline,
		Authorize: "/organizations/oauth2/v2.0/authorize", Token: "/organizations/oauth2/v2.0/token",
		Metadata: map[string]any{
			"issuer": "/{tenantid}/v2.0", "cloud_instance_name": "microsoftonline.com",
			"scopes_supported":                 []string{"openid", "profile", "email", "offline_access"},
			"code_challenge_methods_supported": nil, "grant_types_supported": nil, sendsIss: nil,
			"registration_endpoint": nil, "revocation_endpoint": nil,
			"token_endpoint_auth_methods_supported": []string{
				"client_secret_post", "private_key_jwt", "client_secret_basic",
			},
		},
		Refuses: func(q url.Values) string {
			if q.Has("resource") {
				return "invalid_target"
			}
			if q.Get("prompt") == "consent" {
				return "consent_required"
			}
			return ""
		},
	}
	Cognito = Provider{
		Path: "/us-east-1_Pool", OpenIDOnly: true, Authorize: "/oauth2/authorize", Token: "/oauth2/token",
		Metadata: map[string]any{
			"scopes_supported":                 []string{"openid", "email", "phone", "profile"},
			"code_challenge_methods_supported": nil, "grant_types_supported": nil, sendsIss: nil,
			"registration_endpoint":                 nil,
			"token_endpoint_auth_methods_supported": []string{"client_secret_basic", "client_secret_post"},
		},
		Refuses: refuseOffline,
	}
	Okta = Provider{
		Path: "/oauth2/default", IgnoresResource: true, Refreshes: asksOffline,
		Authorize: "/oauth2/default/v1/authorize", Token: "/oauth2/default/v1/token",
		Metadata: map[string]any{"scopes_supported": []string{"openid", "offline_access"}, sendsIss: nil},
	}
	Auth0 = Provider{
		Token: "/oauth/token", Refreshes: asksOffline,
		Metadata: map[string]any{
			"issuer": "/", "scopes_supported": []string{"openid", "offline_access"}, sendsIss: nil,
			"code_challenge_methods_supported": []string{"S256", "plain"},
		},
	}
	// Keycloak has a client that was not given the optional scope offline_access.
	Keycloak = Provider{
		Path: "/realms/company", OpenIDOnly: true, IgnoresResource: true, Refuses: refuseOffline,
		Authorize: "/realms/company/protocol/openid-connect/auth",
		Token:     "/realms/company/protocol/openid-connect/token",
		Metadata: map[string]any{
			"scopes_supported":                 []string{"openid", "offline_access"},
			"code_challenge_methods_supported": []string{"plain", "S256"},
		},
	}
	// Google has a user who has consented before.
	Google = Provider{
		Authorize: "/o/oauth2/v2/auth", IgnoresResource: true, Refuses: refuseOffline,
		Metadata: map[string]any{
			"scopes_supported": []string{"openid", "email", "profile"}, "registration_endpoint": nil,
			"token_endpoint_auth_methods_supported": []string{"client_secret_post", "client_secret_basic"},
		},
		Refreshes: func(q url.Values) bool { return q.Get("access_type") == "offline" && q.Get("prompt") == "consent" },
	}
)

const sendsIss = "authorization_response_iss_parameter_supported"

func refuseOffline(q url.Values) string {
	if asksOffline(q) {
		return "invalid_scope"
	}
	return ""
}

func (p Provider) authorizePath() string { return cmp.Or(p.Authorize, "/authorize") }
func (p Provider) tokenPath() string     { return cmp.Or(p.Token, "/token") }

func (p Provider) metadataPath() string {
	if p.OpenIDOnly {
		return p.Path + "/.well-known/openid-configuration"
	}
	return "/.well-known/oauth-authorization-server" + p.Path
}

func (p Provider) shape(doc map[string]any, origin string) {
	for key, value := range p.Metadata {
		doc[key] = value
		if text, _ := value.(string); strings.HasPrefix(text, "/") {
			doc[key] = origin + text
		} else if value == nil {
			delete(doc, key)
		}
	}
}
