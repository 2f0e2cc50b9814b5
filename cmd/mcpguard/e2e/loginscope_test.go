//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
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

func TestRefreshAsksForWhatWasConsentedAndShowsAnyMore(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	w.far.Expire()
	w.far.Fail(oauthtest.Refresh, func(out http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(out, `{"access_token":%q,"scope":"read write"}`, rand.Text())
	})
	w.ask(w.connect(), initialize)
	w.contains(w.events("login"), "unasked: write")
	w.contains(w.run("status"), "read write")
	if info := w.info(); !slices.Equal(info.Unasked, []string{"write"}) {
		t.Fatalf("status has %+v", info)
	}
	w.killDaemon()
	w.passes(w.session(), "whoami", "read")
	w.count(oauthtest.Refresh, 2)
	for _, r := range w.far.Requests(oauthtest.Refresh) {
		if r.Form.Get("scope") != "read" || w.info().Unasked != nil {
			t.Fatalf("a refresh asked for %q, and status has %+v", r.Form.Get("scope"), w.info())
		}
	}
}

func TestLapseClosesTheStreamsOfTheWiderGrant(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	w.login("--scope", "write", "--for", "4s")
	e := w.connect()
	w.contains(w.ask(e, initialize), "oauthtest")
	closed := make(chan struct{}, 1)
	w.far.Set(func(o *oauthtest.Options) {
		o.StreamClosed = func(g oauthtest.Grant) {
			if slices.Contains(g.Scopes, "write") {
				closed <- struct{}{}
			}
		}
	})
	e.send(initialized)
	w.passes(e, "save", "read write")
	w.eventually("the stream's end", func() bool { return len(closed) > 0 })
	w.eventually("the lapse", func() bool { return w.events("scope_lapsed") != "" })
	w.passes(e, "whoami", "read")
}

func TestReplacedWiderGrantIsRevokedOnlyIfItsClientIsAnother(t *testing.T) {
	for keys, revoked := range map[string]bool{"": true, `oauth = { client_id = "ours" }`: false} {
		t.Run(keys, func(t *testing.T) {
			w := newLoginWorld(t, oauthtest.Options{Clients: map[string]string{"ours": ""}}, keys)
			w.login("--scope", "write", "--for", "1h")
			out := w.login()
			w.passes(w.session(), "whoami", "read")
			if asked := w.far.Count(oauthtest.Revoke) > 0; asked != revoked || strings.Contains(out, "not revoked") == revoked {
				t.Fatalf("with %q, revoked: %v\n%s", keys, asked, out)
			}
		})
	}
}

func TestExchangedTokensAreRevoked(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{Exchange: true}, "oauth = { exchange = true }")
	w.login()
	open := func() (*editor, string) {
		e := w.session()
		w.passes(e, "whoami", "read")
		return e, w.bearer()
	}
	revoked := func(token string) bool {
		return slices.ContainsFunc(w.far.Requests(oauthtest.Revoke), func(r oauthtest.Request) bool { return r.Form.Get("token") == token })
	}
	e, first := open()
	_, second := open()
	must(t, e.shim.Process.Kill())
	w.eventually("the ended session's token to end", func() bool { return !w.live(first) })
	if !w.live(second) {
		t.Fatal("the other session's token has ended")
	}
	w.run("logout", "s")
	w.eventually("the revocation at logout", func() bool { return revoked(second) })

	w.login()
	_, third := open()
	w.run("daemon", "stop")
	if w.live(third) {
		t.Fatal("the daemon stopped before it revoked")
	}
}

func TestDemandThatNoLoginCanMeet(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	for scope, want := range map[string]string{"read": "already holds", "": "names no scope"} {
		e := w.connect()
		w.far.Fail(oauthtest.MCP, func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, scope))
			out.WriteHeader(http.StatusForbidden)
		})
		w.contains(w.ask(e, initialize), want, "will not help")
	}
}
