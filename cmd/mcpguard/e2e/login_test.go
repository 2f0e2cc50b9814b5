//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

func TestFiveShimsAndTwoLoginsOpenOneTab(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	var editors []*editor
	for range 5 {
		e := w.connect(func(shim *exec.Cmd) { shim.Env = append(shim.Env, "BROWSER="+w.browser()) })
		answer := w.ask(e, initialize)
		w.isRefusal(answer, `"i"`, "login")
		w.contains(answer, "run `mcpguard login s`")
		editors = append(editors, e)
	}
	if info := w.info(); info.LoggedIn || info.Fix != "mcpguard login s" {
		t.Fatalf("status has %+v", info)
	}
	first := w.startLogin()
	address := first.address()
	second := w.startLogin()
	second.says("Another login")
	w.contains(first.finish(0), w.far.IssuerURL, "+ read (added)")
	w.contains(second.exits(0), "Logged in to s")
	w.eventually("the tab", func() bool { return len(w.tabs()) > 0 })
	for _, e := range editors {
		w.contains(w.ask(e, initialize), "oauthtest")
		e.send(initialized)
		w.passes(e, "whoami", "read")
	}
	if info := w.info(); !slices.Equal(w.tabs(), []string{address}) || !info.LoggedIn || info.Need != "" {
		t.Fatalf("the tabs are %q, and status has %+v", w.tabs(), info)
	}
}

func TestLoginTakesOnlyItsOwnRedirectAlsoPasted(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	r := w.startLogin("--no-browser")
	redirect := r.consent()
	foreign, query := *redirect, redirect.Query()
	query.Set("state", "another")
	foreign.RawQuery = query.Encode()
	response, err := http.Get(foreign.String())
	must(t, err)
	must(t, response.Body.Close())
	_, _ = fmt.Fprintln(r.stdin, &foreign)
	r.says("not this login's redirect")
	w.count(oauthtest.Code, 0)

	_, _ = fmt.Fprintf(r.stdin, " %s\r\n", redirect)
	r.exits(0)
	w.passes(w.session(), "whoami", "read")
	if response.StatusCode != http.StatusBadRequest || len(w.tabs()) > 0 {
		t.Fatalf("the callback answered %s, and the tabs are %q", response.Status, w.tabs())
	}
}

func TestFailedLoginKeepsTheOldOne(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	w.far.Set(func(o *oauthtest.Options) { o.Deny = true })
	w.contains(w.startLogin("--scope", "write").finish(1), "access_denied")
	w.far.Set(func(o *oauthtest.Options) {
		o.Deny, o.EditRedirect = false, func(query url.Values) { query.Set("iss", "https://other.example") }
	})
	w.contains(w.startLogin("--scope", "write").finish(1), "another issuer")
	w.count(oauthtest.Code, 1)
	w.passes(w.session(), "whoami", "read")
}

func TestLoginPageIsCheckedAndMeetsNoShell(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.far.Set(func(o *oauthtest.Options) {
		o.EditIssuer = func(doc map[string]any) { doc["authorization_endpoint"] = "file:///page" }
	})
	w.contains(w.startLogin().exits(1), "https")
	w.far.Set(func(o *oauthtest.Options) {
		o.EditIssuer = func(doc map[string]any) { doc["authorization_endpoint"] = w.far.IssuerURL + "/$(true);x" }
	})
	address := w.startLogin().address()
	w.contains(address, "/$(true);x?")
	w.eventually("the one tab", func() bool { return slices.Equal(w.tabs(), []string{address}) })
}

func TestTwentyCallsCauseOneRefresh(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{Rotate: true})
	w.login()
	editors := []*editor{w.session(), w.session(), w.session(), w.session()}
	w.far.Expire()
	for i := range 20 {
		editors[i%4].send(call(i, "whoami"))
	}
	for i := range 20 {
		w.contains(editors[i%4].next(), "subject=user")
	}
	w.count(oauthtest.Refresh, 1)

	w.killDaemon() // the rotated refresh token must be on disk
	w.far.Expire()
	w.passes(w.session(), "whoami", "read")
	w.count(oauthtest.Refresh, 2)
}

func TestIssuerOutageErasesNothing(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{Rotate: true})
	w.login()
	e := w.session()
	w.passes(e, "whoami", "read")
	w.far.Expire()
	w.far.Fail(oauthtest.Refresh, slices.Repeat([]http.HandlerFunc{oauthtest.HangUp, oauthtest.Status(503, "invalid_grant")}, 10)...)
	w.refused(e, "whoami", "unavailable", "cannot refresh")
	w.refused(e, "whoami", "unavailable", "cannot refresh")
	w.far.Fail(oauthtest.Refresh)
	w.passes(e, "whoami", "read")
}

func TestLoginMendsAnEndedGrantOrForgottenClientInALiveSession(t *testing.T) {
	for name, forget := range map[string]func(*oauthtest.Server){
		"grant":  (*oauthtest.Server).RevokeAll,
		"client": func(far *oauthtest.Server) { far.Expire(); far.ForgetClients() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newLoginWorld(t, oauthtest.Options{})
			w.login("--scope", "write")
			e := w.session()
			forget(w.far)
			w.refused(e, "save", "login", "run `mcpguard login s`")
			if info := w.info(); info.LoggedIn || info.Need == "" {
				t.Fatalf("status has %+v", info)
			}
			w.login()
			w.passes(e, "save", "read write")
		})
	}
}

func TestRegisteredClientWithABusyPort(t *testing.T) {
	keys := `oauth = { client_id = "ours", client_secret = "${secret:client}" }`
	w := newLoginWorld(t, oauthtest.Options{}, keys)
	secret := w.setSecret("client")
	w.far.Set(func(o *oauthtest.Options) { o.Clients = map[string]string{"ours": secret} })
	w.point(w.far.URL, keys, fmt.Sprintf("[servers.t]\nurl = %q", w.far.URL), keys)
	other := w.startLoginTo("t")
	other.address() // if the usual port was free, this has it
	w.login()
	other.finish(0)
	w.passes(w.session(), "whoami", "read")
	w.count(oauthtest.Register, 0)
	w.inNoFile(secret)
}

func TestConfiguredHeaderStartsNoOAuth(t *testing.T) {
	for _, header := range []string{"Authorization", "X-Api-Key"} {
		t.Run(header, func(t *testing.T) {
			w := newLoginWorld(t, oauthtest.Options{}, `headers = { `+header+` = "Bearer ${secret:key}" }`)
			w.setSecret("key")
			answer := w.ask(w.connect(), initialize)
			w.isRefusal(answer, `"i"`, "unavailable")
			w.contains(answer, header)
			if w.count(oauthtest.ResourceMetadata, 0); w.info().Need != "" {
				t.Fatalf("status has %+v", w.info())
			}
			if header == "Authorization" {
				w.contains(w.startLogin().exits(1), "does not use OAuth")
				return
			}
			w.login()
			w.passes(w.session(), "whoami", "read")
		})
	}
}

func TestSecretInTheURLStaysOutOfALogin(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	secret := w.setSecret("key")
	w.point(w.far.URL + "?key=${secret:key}")
	w.isRefusal(w.ask(w.connect(), initialize), `"i"`, "login")
	w.login()
	w.passes(w.session(), "whoami", "read")
	w.far.Fail(oauthtest.MCP, slices.Repeat([]http.HandlerFunc{oauthtest.HangUp}, 10)...)
	w.contains(w.startLogin().exits(1), "cannot reach")
	if w.inNoFile(secret); strings.Contains(w.seen.String(), secret) {
		t.Fatal(w.seen.String())
	}
}

func TestChangedURLInheritsNoLogin(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	w.passes(w.session(), "whoami", "read")
	token, other := w.bearer(), oauthtest.New(t, oauthtest.Options{})
	w.point(other.URL)
	w.isRefusal(w.ask(w.connect(), initialize), `"i"`, "login")
	if slices.ContainsFunc(other.Requests(oauthtest.MCP), func(r oauthtest.Request) bool { return r.Bearer != "" }) || w.info().LoggedIn {
		t.Fatal("the new url has the login")
	}
	w.contains(w.run("logout", "s"), "revoked and deleted")
	if w.live(token) {
		t.Fatal("the token was not revoked")
	}
}

func TestChangedIssuerGetsNothingOfTheOld(t *testing.T) {
	secret := "cs" + rand.Text()
	options := oauthtest.Options{Clients: map[string]string{"ours": secret}}
	w := newLoginWorld(t, options, `oauth = { client_id = "ours", client_secret = "`+secret+`" }`)
	w.login("--scope", "write")
	other := oauthtest.New(t, options)
	w.far.Set(func(o *oauthtest.Options) {
		o.EditResource = func(doc map[string]any) { doc["authorization_servers"] = []string{other.IssuerURL} }
	})
	w.contains(w.startLogin().exits(1), "oauth.client_id belongs to "+w.far.IssuerURL)
	w.point(w.far.URL)
	r := w.startLogin()
	if address := r.address(); !strings.HasPrefix(address, other.IssuerURL) || strings.Contains(address, "write") || other.Count(oauthtest.Register) != 1 {
		t.Fatal(address)
	}
	r.says("changed its issuer")
}

func TestLogoutEndsAccessBeforeTheIssuerAnswers(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	e := w.session()
	w.passes(e, "whoami", "read")
	token, release := w.bearer(), make(chan struct{})
	asked := make(chan struct{}, 2)
	w.far.Set(func(o *oauthtest.Options) {
		o.Before = func(r oauthtest.Request) {
			if r.Kind == oauthtest.Revoke {
				asked <- struct{}{}
				select {
				case <-release:
				case <-t.Context().Done():
				}
			}
		}
	})
	logout := w.command("logout", "s")
	must(t, logout.Start())
	w.eventually("the revocation", func() bool { return len(asked) > 0 })
	w.refused(e, "whoami", "login")
	close(release)
	must(t, logout.Wait())
	if w.live(token) || w.info().LoggedIn || w.events("logout") == "" {
		t.Fatalf("status has %+v, and the token is live: %v", w.info(), w.live(token))
	}
	w.contains(w.run("logout", "s"), "no login")
	w.login()
	w.passes(e, "whoami", "read")
}

func TestLogoutOfARemovedServerSaysWhatWasNotRevoked(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{NoRevocation: true})
	w.login()
	w.run("remove", "s")
	w.contains(w.run("logout", "s"), "not revoked", "offers no revocation")
	w.point(w.far.URL)
	w.isRefusal(w.ask(w.connect(), initialize), `"i"`, "login")
}

func TestClientMetadataURLIsTheClientWhereTheIssuerTakesIt(t *testing.T) {
	const document = "https://client.example/mcpguard.json" // never fetched
	for _, taken := range []bool{true, false} {
		t.Run(fmt.Sprint(taken), func(t *testing.T) {
			w := newLoginWorld(t, oauthtest.Options{ClientDocuments: taken}, `oauth = { client_metadata_url = "`+document+`" }`)
			w.login()
			w.passes(w.session(), "whoami", "read")
			if grant, _ := w.far.Lookup(w.bearer()); (grant.Client == document) != taken || (w.far.Count(oauthtest.Register) == 0) != taken {
				t.Fatalf("documents taken: %v; the server got a token for %+v", taken, grant)
			}
		})
	}
}

func TestLoginRefusalOverHTTP(t *testing.T) {
	const fix = "run `mcpguard login s`"
	w := newLoginWorld(t, oauthtest.Options{})
	c := w.newToken()
	w.contains(c.post(initialize).status(200).refusal(`"i"`, "login"), fix)
	w.contains(c.post(call(1, "whoami", modern)).status(200).refusal(1, "login"), fix, `"isError":true`)
	w.contains(c.post(request(1, "tools/list", modern)).status(400).refusal(1, "login"), fix)

	w.login()
	r := c.post(initialize).status(200)
	w.contains(r.next(), "oauthtest")
	c.session = r.head.Header.Get("Mcp-Session-Id")
	c.post(initialized).status(202)
	w.contains(c.post(call(1, "whoami")).status(200).next(), "scopes=read")
	w.contains(c.post(call(2, "save")).status(200).refusal(2, "login"), "--scope write")
}
