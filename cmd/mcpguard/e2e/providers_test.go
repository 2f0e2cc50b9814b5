//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

// newProviderWorld has a client that was registered with one redirect, which it returns.
func newProviderWorld(t *testing.T, provider oauthtest.Provider, keys string) (*loginWorld, string) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer free.Close() // last, so that no mock takes it
	redirect := fmt.Sprintf("http://localhost:%d/oauth/back", free.Addr().(*net.TCPAddr).Port)
	options := oauthtest.Options{Provider: provider, Clients: map[string]string{"ours": ""}, Redirects: []string{redirect}}
	return newLoginWorld(t, options, fmt.Sprintf("[servers.s.oauth]\nclient_id = 'ours'\nredirect = %q", redirect), keys), redirect
}

func (w *loginWorld) outlastsItsToken(scopes string) {
	w.Helper()
	e := w.session()
	w.far.Expire()
	w.passes(e, "whoami", scopes)
	w.count(oauthtest.Refresh, 1)
}

func TestProviders(t *testing.T) {
	for name, c := range map[string]struct {
		provider     oauthtest.Provider
		keys, scopes string
	}{
		"Entra":   {oauthtest.Entra, "assume_pkce = true\nscopes = ['read']", "read offline_access"},
		"Cognito": {oauthtest.Cognito, "assume_pkce = true", "read"},
		"Okta":    {oauthtest.Okta, "", "read offline_access"},
		"Auth0":   {oauthtest.Auth0, "", "read offline_access"},
		"Google":  {oauthtest.Google, `scopes = ["read", "offline_access"]`, "read"},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := newProviderWorld(t, c.provider, c.keys)
			w.login()
			w.outlastsItsToken(c.scopes)
		})
	}
}

func TestProviderThatRefusesOfflineAccessIsAskedWithout(t *testing.T) {
	w, _ := newProviderWorld(t, oauthtest.Keycloak, "")
	r := w.startLogin()
	_, _ = oauthtest.Browser(r.address())
	w.eventually("a second tab", func() bool { return len(w.tabs()) == 2 })
	_, err := oauthtest.Browser(w.tabs()[1])
	must(t, err)
	w.contains(r.exits(0), "without offline_access")
	w.outlastsItsToken("read")
}

func TestProviderSilentOnPKCENamesTheKey(t *testing.T) {
	w, _ := newProviderWorld(t, oauthtest.Cognito, "")
	w.contains(w.startLogin().exits(1), "oauth.assume_pkce = true")
	w.count(oauthtest.Authorize, 0)
}

func TestProviderThatTakesNoResourceGetsOnlyTheUsersScopes(t *testing.T) {
	w, _ := newProviderWorld(t, oauthtest.Entra, "assume_pkce = true")
	w.contains(w.startLogin().exits(1), "oauth.scopes", `"read"`)
	w.count(oauthtest.Authorize, 0)
}

func TestProviderThatRegistersNoStrangerNamesTheKey(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{Provider: oauthtest.Okta})
	w.far.Fail(oauthtest.Register, oauthtest.Status(http.StatusForbidden, ""))
	w.contains(w.startLogin().exits(1), "oauth.client_id")
}

func TestProviderRedirectThatIsBusyOpensNoTab(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			w, redirect := newProviderWorld(t, oauthtest.Okta, "")
			address, _ := url.Parse(redirect)
			other, err := net.Listen("tcp", net.JoinHostPort(host, address.Port()))
			if err == nil { // or else this machine has no IPv6
				w.contains(w.startLogin().exits(1), "oauth.redirect", address.Port())
				must(t, other.Close())
			}
			w.login()
			w.count(oauthtest.Authorize, 1)
		})
	}
}

func TestProviderUnderAnotherNameNeedsTheUsersWord(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	name := w.far.IssuerURL + "/inner"
	w.far.Set(func(o *oauthtest.Options) {
		o.EditIssuer = func(doc map[string]any) { doc["issuer"] = name }
		o.EditRedirect = func(query url.Values) { query.Set("iss", name) }
	})
	w.contains(w.startLogin().exits(1), "oauth.issuer", name)
	w.point(w.far.URL, fmt.Sprintf("oauth.issuer = %q", name+"most"))
	w.startLogin().exits(1)
	w.count(oauthtest.Register, 0)
	w.point(w.far.URL, fmt.Sprintf("oauth.issuer = %q", name))
	w.login()
	w.outlastsItsToken("read")
}
