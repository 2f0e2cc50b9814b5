package oauth

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestTrust(t *testing.T) {
	const honest, atHonest = "https://h.test", "https://h.test/.well-known/oauth-authorization-server"
	own := issuerDoc(honest, "token_endpoint", honest+"/t")
	faithful := issuerDoc(honest, "authorization_endpoint", honest+"/a", "token_endpoint", honest+"/t")
	silent := issuerDoc("https://i.test", "code_challenge_methods_supported", nil)
	plain := issuerDoc("https://i.test", "code_challenge_methods_supported", []string{"plain"})
	for name, c := range map[string]struct {
		named string
		pages doc
		trust Trust
		want  string // the token endpoint, or a part of the error
	}{
		"a slash too many":   {"https://i.test/", doc{atIssuer: issuerDoc("https://i.test")}, Trust{}, "https://i.test/t"},
		"a slash on a path":  {"https://i.test/a/", doc{atIssuer + "/a": issuerDoc("https://i.test/a")}, Trust{}, "oauth.issuer"},
		"another tenant":     {"https://i.test/a/v2", doc{atIssuer + "/a/v2": issuerDoc("https://i.test/b/v2")}, Trust{}, "oauth.issuer"},
		"all tenants":        {"https://i.test/a/v2", doc{atIssuer + "/a/v2": issuerDoc("https://i.test/{tenantid}/v2")}, Trust{}, "https://i.test/t"},
		"another's tenants":  {"https://i.test/a/v2", doc{atIssuer + "/a/v2": issuerDoc(honest + "/{tenantid}/v2")}, Trust{}, "oauth.issuer"},
		"a name only":        {"https://i.test", doc{atIssuer: faithful}, Trust{Issuer: honest}, honest + "/t"},
		"a copy that strays": {"https://i.test", doc{atIssuer: issuerDoc(honest, "authorization_endpoint", honest+"/a")}, Trust{Issuer: honest}, "all at that issuer"},
		"a copy while down":  {"https://i.test", doc{atIssuer: faithful, atHonest: http.StatusServiceUnavailable}, Trust{Issuer: honest}, "503"},
		"a forged copy":      {"https://i.test", doc{atIssuer: issuerDoc(honest), atHonest: own}, Trust{Issuer: honest}, honest + "/t"},
		"a copy with PKCE":   {"https://i.test", doc{atIssuer: issuerDoc(honest), atHonest: issuerDoc(honest, "code_challenge_methods_supported", nil)}, Trust{Issuer: honest}, "assume_pkce"},
		"not the named one":  {"https://i.test", doc{atIssuer: issuerDoc("https://i.test")}, Trust{Issuer: honest}, "oauth.issuer"},
		"PKCE unsaid":        {"https://i.test", doc{atIssuer: silent}, Trust{}, "oauth.assume_pkce"},
		"PKCE assumed":       {"https://i.test", doc{atIssuer: silent}, Trust{PKCE: true}, "https://i.test/t"},
		"PKCE denied":        {"https://i.test", doc{atIssuer: plain}, Trust{PKCE: true}, "does not offer PKCE"},
	} {
		c.pages[atResource] = resourceDoc("https://s.test", c.named)
		issuer, err := Discover(t.Context(), &http.Client{Transport: &web{pages: c.pages}}, "https://s.test", Challenge{}, c.trust)
		got := fmt.Sprint(err)
		if err == nil {
			got = issuer.TokenEndpoint
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestConsentIsForcedOnlyWhereItIsTaken(t *testing.T) {
	for _, c := range []struct {
		key              string
		value            any
		prompt, resource bool
	}{
		{"prompt_values_supported", nil, true, true},
		{"prompt_values_supported", []string{"login", "consent"}, true, true},
		{"prompt_values_supported", []string{"login"}, false, true},
		{"cloud_instance_name", "microsoftonline.com", false, true}, // Entra's first version needs the resource
		{"authorization_endpoint", "https://i.test/t/oauth2/v2.0/authorize", false, false},
		{"authorization_endpoint", "https://i.test/t/oauth2/v2.0/authorize?resource=other", false, false},
		{"authorization_endpoint", "https://i.test/a?resource=other#/oauth2/v2.0/authorize", true, true},
		{"authorization_endpoint", "https://elsewhere.test/t/oauth2/v2.0/authorize", true, true},
		{"no_resource", true, true, true}, // our own stored field is not the issuer's to set
	} {
		w := &web{pages: doc{atResource: resourceDoc("https://s.test", "https://i.test"), atIssuer: issuerDoc("https://i.test", c.key, c.value)}}
		attempt := must(w.discover(t, "https://s.test", "")).Begin(Client{}, callback, []string{offlineAccess})
		if query := must(url.Parse(attempt.URL)).Query(); query.Has("prompt") != c.prompt || query.Has("resource") != c.resource {
			t.Errorf("%+v: %v", c, query)
		}
	}
}
