package logins

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/auth/oauth"
	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// Request is what a user asks of Login.
type Request struct {
	Server    string
	Scopes    []string      // to add to those held
	For       time.Duration // if set, the new grant is kept apart and lapses
	NoBrowser bool

	Cwd       string // these three fill the server's references, as a shim's would
	Env, Args []string

	Pasted <-chan string // from Lines, or nil
	Out    io.Writer
}

// flow is one run of Login.
type flow struct {
	Request
	home   home.Dir
	cfg    *config.Config
	server *config.Server
	filled config.Filled
	base   *http.Transport
	was    summary

	reached []netip.Addr // where the probes connected
}

// Login takes the user through the issuer's consent, stores the grant, and tells the daemon.
func Login(ctx context.Context, h home.Dir, r Request) error {
	cfg, err := config.Load(h.Config())
	if err != nil {
		return err
	}
	f := flow{Request: r, home: h, cfg: cfg, server: cfg.Servers[r.Server]}
	switch {
	case f.server == nil:
		return fmt.Errorf("there is no server %q; `mcpguard status` lists them", r.Server)
	case !f.server.Remote():
		return fmt.Errorf("%s is a command, and only a server with a url has a login; give it a secret with "+
			"`mcpguard secret set`", r.Server)
	case f.server.HasAuthorization():
		return fmt.Errorf("%s has an Authorization header, so it does not use OAuth; remove the header to log in",
			r.Server)
	}
	alone, err := disk.TryLock(lockPath(h, "flow-"+r.Server))
	if errors.Is(err, disk.ErrHeld) {
		return f.join(ctx)
	}
	if err != nil {
		return err
	}
	defer alone.Release()
	if err := f.prepare(ctx); err != nil {
		return err
	}
	defer f.base.CloseIdleConnections()
	return f.run(ctx)
}

func (f *flow) say(format string, args ...any) { _, _ = fmt.Fprintf(f.Out, format+"\n", args...) }

// join waits for a login that is already under way, in place of opening a second tab.
func (f *flow) join(ctx context.Context) error {
	f.say("Another login to %s is under way. Waiting for it; finish it in the browser.", f.Server)
	ctx, cancel := context.WithTimeout(ctx, limits.LoginWait)
	defer cancel()
	if ended, err := disk.WaitLock(ctx, lockPath(f.home, "flow-"+f.Server)); err == nil {
		ended.Release()
	}
	all, err := loadState(f.home)
	if err != nil {
		return err
	}
	s := all.of(keyOf(f.server))
	held, in := s.Scopes, s.Base
	if f.For > 0 && !limits.Passed(s.WiderUntil) {
		held, in = s.Wider, true
	}
	if !in || s.Wanted || len(without(f.Scopes, held)) > 0 {
		return errors.New("the other login did not grant what this one asks for; run this one again")
	}
	f.say("Logged in to %s. Scopes: %s", f.Server, spell(held))
	return nil
}

func (f *flow) prepare(ctx context.Context) error {
	all, err := loadState(f.home)
	if err != nil {
		return err
	}
	f.was = *all.of(keyOf(f.server))
	f.filled, err = f.server.Fill(config.Slots{Cwd: f.Cwd, Env: f.Env, Args: f.Args,
		Secret: func(name string) (string, error) {
			return secrets.Read(ctx, f.home, f.cfg, name, f.Env)
		}})
	if err != nil {
		return err
	}
	f.base, err = outbound.Transport(f.Env)
	return err
}

func (f *flow) run(ctx context.Context) error {
	challenge, err := f.challenge(ctx)
	if err != nil {
		return err
	}
	next := login{
		ID: rand.Text(), Binding: keyOf(f.server).binding, Class: outbound.Classify(ctx, f.base, f.filled.URL,
			f.reached),
	}
	next.Env, _ = f.server.SplitEnvironment(f.Env)
	client := next.client(f.base)
	defer client.CloseIdleConnections()
	trust := oauth.Trust{Issuer: f.server.OAuth.Issuer, PKCE: f.server.OAuth.AssumePKCE}
	issuer, err := oauth.Discover(ctx, client, f.filled.URL, challenge, trust)
	if err != nil {
		return err
	}
	if err := f.accept(issuer); err != nil {
		return err
	}
	scopes := f.scopes(issuer, challenge)
	if issuer.NoResource && len(union(f.was.Scopes, f.server.OAuth.Scopes)) == 0 {
		return fmt.Errorf("at this issuer the scopes alone say which service a token opens, so the server may not "+
			"choose them. It asks for %q; put those that are its own in oauth.scopes", strings.Join(scopes, " "))
	}
	err = f.consent(ctx, client, next, issuer, scopes)
	if errors.Is(err, errOffline) {
		f.say("The issuer refused a scope. Trying once more, without offline_access.")
		issuer.OfflineAccess = false
		err = f.consent(ctx, client, next, issuer, scopes)
	}
	return err
}

var errOffline = errors.New("the issuer refused offline_access")

// consent is one trip through the browser.
func (f *flow) consent(
	ctx context.Context, client *http.Client, next login, issuer *oauth.Issuer, scopes []string,
) error {
	back, err := listen(f.server.OAuth)
	if err != nil {
		return err
	}
	defer back.close()
	g := grant{Issuer: *issuer}
	g.Client, err = f.identify(ctx, client, issuer, back.uri)
	if err != nil {
		return err
	}
	attempt := issuer.Begin(g.Client, back.uri, scopes)
	if err := f.present(issuer, attempt.URL); err != nil {
		return err
	}
	query, err := back.await(ctx, attempt, f.Pasted, f.Out)
	if err != nil {
		return err
	}
	token, err := attempt.Finish(ctx, client, query)
	if attempt.RefusedOffline(err) {
		return errOffline
	}
	if err != nil {
		return err
	}
	if err := f.commit(ctx, next, g.with(token)); err != nil {
		return err
	}
	back.succeeded = true
	return nil
}

// accept stops before the browser opens for what could not work, and carries nothing over to a new issuer.
func (f *flow) accept(issuer *oauth.Issuer) error {
	if f.server.OAuth.Exchange && !issuer.CanExchange() {
		return fmt.Errorf("the issuer %s offers no token exchange; turn oauth.exchange off", issuer.ID)
	}
	if f.was.Issuer == "" || f.was.Issuer == issuer.ID {
		return nil
	}
	if id := f.server.OAuth.ClientID; id != "" && id == f.was.ClientID {
		return fmt.Errorf("the server now names the issuer %s, but oauth.client_id belongs to %s; set one for the "+
			"new issuer, or if it holds there too, run `mcpguard logout %s` first",
			issuer.ID, f.was.Issuer, f.Server)
	}
	f.say("The server has changed its issuer, which was %s.", textutil.Escape(f.was.Issuer))
	f.was = summary{}
	return nil
}

// identify registers anew at each login. An issuer that has forgotten a client says so only in the
// browser, where mcpguard cannot see it; and grants to different clients can be revoked apart.
func (f *flow) identify(
	ctx context.Context, client *http.Client, issuer *oauth.Issuer, redirectURI string,
) (oauth.Client, error) {
	switch settings := f.server.OAuth; {
	case settings.ClientID != "":
		return issuer.Client(settings.ClientID, f.filled.ClientSecret), nil
	case settings.ClientMetadataURL != "" && issuer.MetadataDocuments:
		return issuer.Client(settings.ClientMetadataURL, ""), nil
	case settings.Exchange:
		return issuer.RegisterActor(ctx, client, redirectURI)
	}
	return issuer.Register(ctx, client, redirectURI)
}

// scopes lets the server choose only when neither the user nor an earlier login has.
func (f *flow) scopes(issuer *oauth.Issuer, challenge oauth.Challenge) []string {
	scopes := union(f.was.Scopes, f.server.OAuth.Scopes)
	if len(scopes) == 0 {
		scopes = challenge.Scopes
	}
	if len(scopes) == 0 {
		scopes = issuer.ResourceScopes
	}
	if f.For > 0 && !limits.Passed(f.was.WiderUntil) {
		scopes = union(scopes, f.was.Wider)
	}
	return union(scopes, f.Scopes)
}

// present shows the scopes as the address asks for them.
func (f *flow) present(issuer *oauth.Issuer, address string) error {
	parsed, err := openable(address)
	if err != nil {
		return err
	}
	style := desktop.StyleFor(f.Out)
	f.say("Logging in to %s at %s", f.Server, textutil.Escape(issuer.ID))
	scopes := strings.Fields(parsed.Query().Get("scope"))
	for _, scope := range scopes {
		if slices.Contains(f.was.Scopes, scope) {
			f.say("    %s", textutil.Escape(scope))
		} else {
			f.say("  %s", style.Warn(textutil.Escape("+ "+scope+" (added"+f.demandedBy(scope)+")")))
		}
	}
	if len(scopes) == 0 {
		f.say("    No scope is named, so the issuer chooses.")
	}
	if f.For > 0 {
		f.say("What is added lapses after %s.", f.For)
	}
	f.say("\n%s\n", parsed)
	if f.NoBrowser || !desktop.Browse(parsed, f.Env) {
		f.say("Open that address in a browser.")
	}
	f.say("Waiting. If the browser is on another machine, paste here the address that it ends on.")
	return nil
}

func (f *flow) demandedBy(scope string) (text string) {
	var tools []string
	for _, d := range f.was.Demands {
		if d.Scope == scope && d.Tool != "" {
			tools = append(tools, d.Tool)
		}
	}
	if tools == nil {
		return ""
	}
	return " for tool " + strings.Join(tools, ", ")
}

// openable stands between an issuer's text and the system's opener, which runs any scheme's handler.
func openable(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err == nil && parsed.Hostname() != "" && parsed.User == nil {
		if _, local := hosts.LoopbackAddr(parsed.Hostname()); parsed.Scheme == "https" ||
			parsed.Scheme == "http" && local {
			return parsed, nil
		}
	}
	return nil, errors.New("the issuer's login page is neither https nor on loopback; tell its operator")
}
