// Package ui serves the page of `mcpguard ui`, from a process of its own. It reads and acts as the commands do,
// through the control socket, and so holds no secret's value.
package ui

import (
	"bufio"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// page is one run of `mcpguard ui`: a port of its own, one link, and the one session that the link opens.
type page struct {
	home   home.Dir
	record func(audit.Record) error
	link   string // the hash of its secret
	made   time.Time

	mu      sync.Mutex
	session string // the hash of its credential, once the link is used
	seen    time.Time
	ended   string // why, if it has
}

// Start runs Serve in the background, and returns its link.
func Start(ctx context.Context, h home.Dir) (link string, err error) {
	daemon, err := control.Ensure(ctx, h) // from here, where the environment is the user's
	if err != nil {
		return "", err
	}
	_ = daemon.Close()
	words, stderr, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer words.Close()
	_, err = control.StartSelf(h, stderr, "ui", "--serve")
	_ = stderr.Close()
	if err != nil {
		return "", fmt.Errorf("cannot start the page: %w", err)
	}
	line, _ := bufio.NewReader(words).ReadString('\n')
	line = strings.TrimSpace(strings.TrimPrefix(line, "mcpguard:"))
	if !strings.HasPrefix(line, "http://") {
		return "", fmt.Errorf("the page did not start: %s", line)
	}
	return line, nil
}

// Serve listens on a free loopback port, and writes the link to out, with its secret in the fragment, which a browser
// sends to nobody. Once the page's session has ended it stays a while to say so. It ends with the daemon.
func Serve(ctx context.Context, h home.Dir, out io.Writer) error {
	open, release, err := hold(ctx, h, control.OpPage)
	if err != nil {
		return err
	}
	defer release()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("cannot listen on loopback: %w", err)
	}
	p, secret := newPage(h, func(event audit.Record) error {
		about := ledger.Access{Server: event.Server, Tool: event.Tool}
		request := control.Request{Op: control.OpPageEvent, Name: event.Event, Access: about, Via: event.Detail}
		_, _, err := control.Ask(ctx, h, request)
		return err
	})
	server := &http.Server{
		Handler: p.handler(), DisableGeneralOptionsHandler: true, ErrorLog: log.New(io.Discard, "", 0),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 5 * time.Second,
		WriteTimeout: time.Minute, IdleTimeout: 30 * time.Second,
	}
	go func() { _ = server.Serve(netutil.LimitListener(listener, limits.PageConnections)) }()
	fmt.Fprintf(out, "http://%s/#%s\n", listener.Addr(), secret)
	for open.Err() == nil && p.alive() {
		select {
		case <-open.Done():
		case <-time.After(time.Second):
		}
	}
	if open.Err() == nil {
		release()
		if closed, leave, err := hold(ctx, h, control.OpClosedPage); err == nil {
			defer time.AfterFunc(limits.PageClosed, leave).Stop()
			<-closed.Done()
		}
	}
	// An emergency stop may be under way, which replaces a daemon that does not answer.
	last, cancel := context.WithTimeout(ctx, server.WriteTimeout)
	defer cancel()
	_ = server.Shutdown(last)
	return server.Close()
}

// hold has the daemon count this page, until release is called or the daemon ends. Either ends the context.
func hold(ctx context.Context, h home.Dir, as control.Op) (_ context.Context, release func(), err error) {
	daemon, err := control.Dial(h)
	if err != nil {
		return nil, nil, err
	}
	release = func() { _ = daemon.Close() }
	if _, err := daemon.Do(ctx, control.Request{Op: as}); err != nil {
		release()
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	go func() {
		_, _ = daemon.Read()
		stop()
	}()
	return ctx, release, nil
}

func newPage(h home.Dir, record func(audit.Record) error) (_ *page, secret string) {
	secret, hash := auth.NewToken()
	return &page{home: h, record: record, link: hash, made: now()}, secret
}

var now = time.Now

func (p *page) alive() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lasts()
}

// lasts ends a page whose time is up.
func (p *page) lasts() bool {
	age := limits.Elapsed(p.made, now())
	if p.session == "" && age >= limits.PageLink || p.session != "" && (age >= limits.PageLife ||
		limits.Elapsed(p.seen, now()) >= limits.PageIdle) {
		p.end("it expired")
	}
	return p.ended == ""
}

func (p *page) end(why string) {
	if p.ended == "" && p.session != "" {
		p.note(audit.Record{Event: "ui_closed", Detail: why})
	}
	p.ended = cmp.Or(p.ended, why)
}

// note records an event. Neither a full disk nor a daemon that does not answer may keep the user from signing out,
// or from the emergency stop. What loosens has a record of its own.
func (p *page) note(event audit.Record) {
	done := make(chan struct{})
	go func() { _ = p.record(event); close(done) }()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// signIn trades the link for the session's credential. If the link comes twice, someone else may
// have been first, so the session ends.
func (p *page) signIn(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case auth.BearerHash(r) != p.link:
		http.Error(w, "This link is wrong.", http.StatusUnauthorized)
	case !p.lasts():
		http.Error(w, "This link has been used, or has expired.", http.StatusUnauthorized)
	case p.session != "":
		p.end("its link was used a second time")
		http.Error(w, "This link was used before, so the page that it opened has been closed. If that was not you, "+
			"check `mcpguard log`.", http.StatusUnauthorized)
	default:
		p.note(audit.Record{Event: "ui_opened"})
		var credential string
		credential, p.session = auth.NewToken()
		p.seen = now()
		fmt.Fprint(w, credential)
	}
}

func (p *page) signOut(http.ResponseWriter, *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end("signed out")
}

// refuses says why, or is empty. It looks only at the Authorization header, which no browser sends by itself.
func (p *page) refuses(r *http.Request) (why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.session == "" || auth.BearerHash(r) != p.session:
		return "This tab is not signed in."
	case !p.lasts():
		return "Its session has ended: " + p.ended + "."
	}
	p.seen = now()
	return ""
}

//go:embed assets
var assets embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// handler is the whole door. Without the session's credential there is only the shell, which holds no data.
func (p *page) handler() http.Handler {
	mux := http.NewServeMux()
	asset := func(pattern, name, kind string) {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, _ *http.Request) {
			content, _ := assets.ReadFile("assets/" + name)
			w.Header().Set("Content-Type", kind+"; charset=utf-8")
			_, _ = w.Write(content)
		})
	}
	asset("/{$}", "shell.html", "text/html")
	asset("/page.css", "page.css", "text/css")
	asset("/page.js", "page.js", "text/javascript")
	asset("/icon.svg", "icon.svg", "image/svg+xml")
	mux.HandleFunc("POST /sign-in", p.signIn)
	guarded := func(pattern string, serve http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if why := p.refuses(r); why == "" {
				serve(w, r)
			} else {
				http.Error(w, why, http.StatusUnauthorized)
			}
		})
	}
	guarded("POST /sign-out", p.signOut)
	guarded("GET /alive", func(http.ResponseWriter, *http.Request) {})
	guarded("GET /view/{name}", p.show)
	guarded("POST /do/{name}", p.act)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
			"Referrer-Policy": "same-origin", "Cache-Control": "no-store", "Content-Type": "text/plain; charset=utf-8",
		} {
			w.Header().Set(name, value)
		}
		// The browser comes from the file that `mcpguard ui` gave it, which counts as another site.
		arriving := r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
		if err := auth.CheckOrigin(r, nil); err == nil || arriving && errors.Is(err, auth.ErrForeignOrigin) {
			mux.ServeHTTP(w, r)
		} else {
			http.Error(w, "Only mcpguard's own page may ask this.", http.StatusForbidden)
		}
	})
}
