//go:build unix

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/oauthtest"
)

func TestMoreScopeWaitsForTheUser(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	e := w.session()
	w.refused(e, "save", "login", "run `mcpguard login s --scope write`")
	w.passes(e, "whoami", "read")
	narrow := w.bearer()
	if w.count(oauthtest.Authorize, 1); w.info().Fix != "mcpguard login s --scope write" {
		t.Fatalf("status has %+v", w.info())
	}
	w.contains(w.login("--scope", "write"), "\n    read\n", "+ write (added for tool save)")
	w.passes(e, "save", "read write")
	w.contains(w.events("login"), "write added for tool save")
	if info := w.info(); !slices.Equal(info.Scopes, []string{"read", "write"}) || info.Need != "" || w.live(narrow) {
		t.Fatalf("status has %+v, and the replaced token is live: %v", info, w.live(narrow))
	}
}

func TestPlainLoginAddsNoDemandedScope(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	e := w.session()
	w.refused(e, "save", "login")
	w.login()
	w.passes(e, "whoami", "read")
}

func TestDemandedScopeNeverReachesAShell(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.far.Set(func(o *oauthtest.Options) { o.ToolScopes = map[string][]string{"save": {"a;b"}} })
	w.login()
	w.refused(w.session(), "save", "unavailable", "not safe")
	if shown := w.seen.String() + w.run("status"); strings.Contains(shown, "a;b") {
		t.Fatal(shown)
	}
}

func TestWiderGrantLapsesAcrossARestart(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	e := w.session()
	w.contains(w.login("--scope", "write", "--for", "5s"), "lapses after 5s")
	w.passes(e, "save", "read write")
	wide := w.bearer()
	if info := w.info(); !slices.Equal(info.Scopes, []string{"read"}) || !slices.Equal(info.Wider, []string{"write"}) {
		t.Fatalf("status has %+v", info)
	}
	must(t, e.shim.Process.Kill())
	w.killDaemon()
	w.run("daemon", "start")
	w.eventually("the lapse, with no session open", func() bool { return strings.Contains(w.events("scope_lapsed"), "was revoked") })
	e = w.session()
	w.passes(e, "whoami", "read")
	w.refused(e, "save", "login", "--scope write")
	if w.count(oauthtest.Authorize, 2); w.live(wide) || len(w.info().Wider) > 0 || strings.Count(w.events("scope_lapsed"), "\n") != 1 {
		t.Fatalf("status has %+v, and the log %s", w.info(), w.events("scope_lapsed"))
	}
}

func TestEachSessionExchangesForItsOwnToken(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{Exchange: true}, "oauth = { exchange = true }")
	w.login()
	one, two := w.session(), w.session()
	w.passes(one, "whoami", "read")
	first := w.bearer()
	if grant, _ := w.far.Lookup(first); grant.Subject != "user" || grant.Actor == "" {
		t.Fatalf("the server got a token for %+v", grant)
	}
	w.passes(two, "whoami", "read")
	if w.count(oauthtest.Exchange, 2); first == w.bearer() {
		t.Fatal("the sessions share a token")
	}
	w.far.Expire() // the user's token too
	w.passes(one, "whoami", "read")

	w.far.Fail(oauthtest.Exchange, slices.Repeat([]http.HandlerFunc{oauthtest.Status(400, "unauthorized_client")}, 10)...)
	w.refused(two, "whoami", "unavailable", "token of its own")
	for _, exchange := range w.far.Requests(oauthtest.Exchange) {
		if slices.ContainsFunc(w.far.Requests(oauthtest.MCP), func(r oauthtest.Request) bool { return r.Bearer == exchange.Form.Get("subject_token") }) {
			t.Fatal("the server got the user's token")
		}
	}
}

func TestExchangeThatIsNotOfferedNeverSendsTheUsersToken(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	w.point(w.far.URL, "oauth = { exchange = true }")
	before := w.far.Count(oauthtest.MCP)
	w.isRefusal(w.ask(w.connect(), initialize), `"i"`, "unavailable")
	w.count(oauthtest.MCP, before)
	w.contains(w.startLogin().exits(1), "no token exchange")
}
