package logins

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/auth/oauth"
	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a home with a login to the server "s", whose issuer rotates refresh tokens.
type fixture struct {
	*testing.T
	flow
	far    *oauthtest.Server
	masks  mask.Set
	keeper *Keeper
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, far: oauthtest.New(t, oauthtest.Options{Rotate: true})}
	f.home, f.Server, f.Out, f.base = home.Dir(t.TempDir()), "s", io.Discard, new(http.Transport)
	must(t, os.WriteFile(f.home.Config(), fmt.Appendf(nil, "keystore = \"file\"\n[servers.s]\nurl = %q\n", f.far.URL), 0o600))
	f.cfg, _, _ = config.NewSource(f.home).Refresh()
	f.server = f.cfg.Servers["s"]
	g := f.consent()
	_, err := f.store(t.Context(), &login{ID: rand.Text(), Binding: keyOf(f.server).binding, Class: outbound.Private, Base: g}, g)
	must(t, err)
	f.keeper = NewKeeper(f.home, &f.masks, func(audit.Record) error { return nil })
	t.Cleanup(f.keeper.Close)
	return f
}

func (f *fixture) consent() *grant {
	const back = "http://127.0.0.1:1/callback" // never visited
	client := &http.Client{Transport: f.base}
	issuer, err := oauth.Discover(f.Context(), client, f.far.URL, oauth.Challenge{}, oauth.Trust{})
	must(f.T, err)
	g := grant{Issuer: *issuer}
	g.Client, err = issuer.Register(f.Context(), client, back)
	must(f.T, err)
	attempt := issuer.Begin(g.Client, back, nil)
	redirect, err := oauthtest.Consent(attempt.URL)
	must(f.T, err)
	token, err := attempt.Finish(f.Context(), client, redirect.Query())
	must(f.T, err)
	return g.with(token)
}

func (f *fixture) saved() login {
	l, err := readLogin(f.Context(), f.home, f.cfg, "s")
	must(f.T, err)
	return l
}

func (f *fixture) edit(change func(*login)) {
	l := f.saved()
	change(&l)
	must(f.T, writeLogin(f.Context(), f.home, "s", l, io.Discard))
	f.keeper.Changed("s")
}

func due(l *login) { l.Base.Renew = time.Now() }

func (f *fixture) credential() *Credential { return f.keeper.For(f.cfg, f.server, f.filled, f.base) }

func (f *fixture) token() string {
	f.Helper()
	token, err := f.credential().Token(f.Context())
	must(f.T, err)
	return token
}

func (f *fixture) refreshes(want int) {
	f.Helper()
	if got := f.far.Count(oauthtest.Refresh); got != want {
		f.Fatalf("%d refreshes, not %d", got, want)
	}
}

func TestEarlyRefreshThatFailsKeepsTheOldTokenAndPauses(t *testing.T) {
	f := newFixture(t)
	old := f.token()
	f.refreshes(0)
	f.edit(due)
	f.far.Fail(oauthtest.Refresh, oauthtest.HangUp)
	for range 3 {
		if f.token() != old {
			t.Fatal("the token changed")
		}
	}
	f.refreshes(1)
	f.keeper.Changed("s")
	if next := f.token(); next == old || next != f.saved().Base.Token.Access {
		t.Fatal("no new token was saved")
	}
}

func TestRefreshOutlivesItsCaller(t *testing.T) {
	f := newFixture(t)
	old := f.token()
	f.edit(due)
	ctx, cancel := context.WithCancel(t.Context())
	release := make(chan struct{})
	f.far.Set(func(o *oauthtest.Options) { o.Before = func(oauthtest.Request) { cancel(); <-release } })
	_, err := f.credential().Token(ctx)
	close(release)
	f.keeper.Close()
	if !errors.Is(err, context.Canceled) || f.saved().Base.Token.Access == old {
		t.Fatalf("the refresh was not saved; the caller got %v", err)
	}
}

func TestTokenThatCannotBeSavedIsNeitherUsedNorLost(t *testing.T) {
	f := newFixture(t)
	old := f.token()
	obstacle := filepath.Join(f.home.Keystore(), "move.lock")
	must(t, os.Remove(obstacle))
	must(t, os.Mkdir(obstacle, 0o700))
	if err := f.credential().Rejected(t.Context(), old, http.StatusUnauthorized, nil, ""); err == nil || !strings.Contains(err.Error(), "cannot save") {
		t.Fatal(err)
	}
	if token, err := f.credential().Token(t.Context()); err == nil {
		t.Fatalf("got a token; it is the old one: %v", token == old)
	}
	must(t, os.Remove(obstacle))
	if _, live := f.far.Lookup(f.token()); !live || f.saved().Base.Token.Access == old {
		t.Fatal("the new token was lost")
	}
	f.refreshes(1)
}

func TestRefreshIsSavedThroughABadConfig(t *testing.T) {
	f := newFixture(t)
	old := f.token()
	f.edit(due)
	must(t, os.WriteFile(f.home.Config(), []byte("keystore = "), 0o600))
	if next := f.token(); next == old || next != f.saved().Base.Token.Access {
		t.Fatal("no new token was saved")
	}
}

func TestServerThatRejectsEveryTokenCausesOneRefresh(t *testing.T) {
	f := newFixture(t)
	c := f.credential()
	must(t, c.Rejected(t.Context(), f.token(), http.StatusUnauthorized, nil, ""))
	if err := c.Rejected(t.Context(), f.token(), http.StatusUnauthorized, nil, ""); !errors.As(err, new(*Needed)) {
		t.Fatal(err)
	}
	f.refreshes(1)
}

func TestRefreshKeepsToTheClassOfTheServer(t *testing.T) {
	f := newFixture(t)
	f.edit(func(l *login) { l.Class = outbound.Public })
	if err := f.credential().Rejected(t.Context(), f.token(), http.StatusUnauthorized, nil, ""); !errors.Is(err, outbound.ErrForbiddenAddress) {
		t.Fatal(err)
	}
	f.refreshes(0)
}

func TestLapsedGrantIsNotUsedEvenWithoutATimerOrAnIssuer(t *testing.T) {
	f := newFixture(t)
	base, wider := f.token(), f.consent()
	f.edit(func(l *login) { l.Wider, l.Until = wider, time.Now().Add(time.Hour) })
	if f.token() != wider.Token.Access {
		t.Fatal("the wider grant is not used")
	}
	f.far.Fail(oauthtest.Revoke, oauthtest.HangUp, oauthtest.HangUp)
	f.keeper.held[keyOf(f.server)].login.Until = time.Now()
	l := f.saved()
	l.Until = time.Now()
	must(t, writeLogin(t.Context(), f.home, "s", l, io.Discard))
	if f.token() != base || f.saved().Wider != nil {
		t.Fatal("the wider grant is still there")
	}
}

func TestMasksFollowTheTokensAndStayBounded(t *testing.T) {
	f := newFixture(t)
	first := f.token()
	for range limits.MaskedTokens {
		before := f.token()
		f.edit(due)
		for _, token := range []string{before, f.token(), f.saved().Base.Token.Refresh} {
			if f.masks.Text(token) != mask.Placeholder("oauth/s") {
				t.Fatal("a recent token is not masked")
			}
		}
	}
	if f.masks.Text(first) != first || len(f.keeper.live) > limits.MaskedTokens {
		t.Fatalf("%d tokens are masked", len(f.keeper.live))
	}
}

func TestBadStateIsNamed(t *testing.T) {
	f := newFixture(t)
	for text, want := range map[string]string{`{"version":2,"logins":{}}`: "upgrade", `{"version":1,"logi`: "damaged", ``: "damaged"} {
		must(t, disk.Write(statePath(f.home), []byte(text)))
		_, reported := Status(f.home, f.cfg)
		_, refused := f.credential().Token(t.Context())
		if !strings.Contains(fmt.Sprint(reported), want) || !strings.Contains(fmt.Sprint(refused), want) {
			t.Errorf("%q gives %v and %v", text, reported, refused)
		}
	}
}

func TestPasteable(t *testing.T) {
	for _, scope := range []string{"files:write", "https://api.example.com/auth/drive.file", "User.Read"} {
		if !pasteable([]string{scope}) {
			t.Errorf("%q is refused", scope)
		}
	}
	for _, scope := range []string{"", "--for", "a;b", "$(a)", "`a`", "a'b", "%A%", "a*", "a,b", "@a", "a\n", strings.Repeat("a", limits.ScopeBytes+1)} {
		if pasteable([]string{"read", scope}) {
			t.Errorf("%q is accepted", scope)
		}
	}
	if pasteable(slices.Repeat([]string{"a"}, limits.DemandedScopes+1)) {
		t.Error("any number of scopes is accepted")
	}
}

func TestOpenable(t *testing.T) {
	for address, want := range map[string]bool{
		"https://example.com/a?b": true, "http://127.0.0.1:1/a": true, "http://localhost/a": true,
		"http://example.com/": false, "file://localhost/a": false, "javascript:1": false, "-a": false, "https://a@example.com/": false, "https:///a": false,
	} {
		if _, err := openable(address); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
	}
}

// disguised is a loopback connection that claims another far end.
type disguised struct {
	net.Conn
	as string
}

func (c disguised) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.as)} }

func TestDiscoveryKeepsToWhereTheProbeConnected(t *testing.T) {
	for peer, allowed := range map[string]bool{"203.0.113.1": false, "10.0.0.1": true} {
		f := newFixture(t)
		f.filled.URL = f.far.URL
		f.base = &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return disguised{conn, peer}, err
		}}
		f.server.OAuth.Exchange = true // not offered, which ends the login just after discovery
		before := f.far.Count(oauthtest.ResourceMetadata)
		err := f.run(t.Context())
		if asked := f.far.Count(oauthtest.ResourceMetadata) > before; asked != allowed || errors.Is(err, outbound.ErrForbiddenAddress) == allowed {
			t.Errorf("%s: metadata asked for: %v; %v", peer, asked, err)
		}
	}
}
