//go:build unix

package e2e

import (
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// uiTab plays the script of the page.
type uiTab struct {
	w                        *world
	origin, link, credential string
}

func (w *world) uiLink() *uiTab {
	origin, link, _ := strings.Cut(strings.TrimSpace(w.run("ui", "--print")), "/#")
	return &uiTab{w: w, origin: origin, link: link}
}

func (w *world) uiSignedIn() *uiTab {
	tab := w.uiLink()
	tab.credential = tab.ask(http.StatusOK, "POST /sign-in", "Authorization: Bearer "+tab.link)
	return tab
}

// ask checks the status, and the policy that every reply must have. headers are "Name: value".
func (tab *uiTab) ask(want int, line string, headers ...string) string {
	w := tab.w
	w.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequest(method, tab.origin+path, nil)
	must(w.T, err)
	for _, header := range append([]string{"Authorization: Bearer " + tab.credential}, headers...) {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	r.Host, r.Close = r.Header.Get("Host"), true
	reply, err := new(http.Transport).RoundTrip(r)
	must(w.T, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must(w.T, err)
	if reply.StatusCode != want {
		w.Fatalf("%s %q: status %d in place of %d: %s", line, headers, reply.StatusCode, want, body)
	}
	policy := reply.Header.Get("Content-Security-Policy")
	w.contains(policy, "default-src 'none'", "frame-ancestors 'none'")
	if strings.Contains(policy, "unsafe") || len(reply.Cookies()) > 0 || reply.Header.Get("Access-Control-Allow-Origin") != "" {
		w.Errorf("%s: %v", line, reply.Header)
	}
	return string(body)
}

// target is the address, with this start, of a button or link in a view.
func (tab *uiTab) target(view, start string) string {
	tab.w.Helper()
	text := tab.ask(http.StatusOK, "GET /view/"+view)
	tab.w.contains(text, `"`+start)
	return html.UnescapeString(regexp.MustCompile(`"(` + regexp.QuoteMeta(start) + `[^"]*)"`).FindStringSubmatch(text)[1])
}

func TestUIDoor(t *testing.T) {
	w := newWorld(t)
	w.writeConfig("allow_origins = [\"http://localhost:3000\"]\n" + w.puppetTable("s") + asking + "\n")
	e, s := w.open("merge", "t")
	e.send(merge(1, "main"))
	id := w.ticket()
	tab, other, web := w.uiSignedIn(), w.uiSignedIn(), w.newToken()
	once := tab.target("needs", "/do/once")

	for _, line := range []string{"POST " + once, "GET /view/needs", "POST /sign-out"} {
		for _, token := range []string{"", web.Token, tab.link, other.credential} {
			tab.ask(http.StatusUnauthorized, line, "Authorization: Bearer "+token, "Cookie: credential="+tab.credential)
		}
		for _, header := range []string{"Origin: http://localhost:3000", "Origin: " + other.origin, "Origin: null", "Host: rebound.test", "Sec-Fetch-Site: same-site"} {
			tab.ask(http.StatusForbidden, line, header, "Sec-Fetch-Dest: document")
		}
	}
	tab.ask(http.StatusUnauthorized, "POST /sign-in", "Authorization: Bearer "+web.Token)
	tab.ask(http.StatusForbidden, "GET /", "Host: rebound.test", "Sec-Fetch-Dest: document")
	tab.ask(http.StatusMethodNotAllowed, "GET "+once)
	tab.ask(http.StatusMethodNotAllowed, "GET /sign-in", "Authorization: Bearer "+tab.link)
	tab.ask(http.StatusNotFound, "POST /mcp/s")
	tab.ask(http.StatusNotFound, "GET /view/nothing")
	tab.ask(http.StatusConflict, "POST /do/revoke")
	if shell := tab.ask(http.StatusOK, "GET /", "Authorization: none", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"); strings.Contains(shell, id) {
		t.Error("the shell holds data")
	}
	for _, token := range []string{tab.credential, w.uiLink().link} {
		web.post(initialize, "Authorization: Bearer "+token).status(http.StatusUnauthorized)
	}
	e.works(s, "t") // and so the waiting call has not reached it

	tab.ask(http.StatusOK, "POST "+once, "Origin: "+tab.origin)
	s.expect(merge(1, "main"))
	tab.ask(http.StatusConflict, "POST "+once)
	w.contains(w.run("log", "--json"), `"ui_opened"`, id+" on the page", `"ui_action"`, id+" Allowed once")
	w.inNoFile(tab.credential)
	w.inNoFile(tab.link)
}

func TestUILinkUsedTwiceEndsItsSession(t *testing.T) {
	w := newWorld(t)
	tab := w.uiSignedIn()
	tab.ask(http.StatusOK, "GET /view/needs")
	w.contains(tab.ask(http.StatusUnauthorized, "POST /sign-in", "Authorization: Bearer "+tab.link), "used before")
	r, err := http.NewRequest(http.MethodGet, tab.origin+"/view/needs", nil)
	must(t, err)
	r.Header.Set("Authorization", "Bearer "+tab.credential)
	if reply, err := new(http.Transport).RoundTrip(r); err == nil { // or the port has closed already
		if _ = reply.Body.Close(); reply.StatusCode != http.StatusUnauthorized {
			t.Errorf("the first session got %d", reply.StatusCode)
		}
	}
	w.contains(w.run("log", "--json"), "its link was used a second time")
}

func TestUIKeepsItsLinkOutOfTheProcessList(t *testing.T) {
	w := newWorld(t)
	w.contains(w.exitsWith(0, "ui"), "No browser was found", "http://127.0.0.1:")
	script := filepath.Join(w.user, "browser")
	must(t, os.WriteFile(script, []byte(`printf %s "$*" >part && mv part arguments`), 0o600))
	cmd := w.command("ui")
	cmd.Env = append(cmd.Env, "BROWSER=sh "+script)
	must(t, cmd.Run())
	var arguments []byte
	w.eventually("the browser", func() bool {
		arguments, _ = os.ReadFile(filepath.Join(w.user, "arguments"))
		return arguments != nil
	})
	given, err := url.Parse(string(arguments))
	must(t, err)
	info, err := os.Stat(given.Path)
	must(t, err)
	link := regexp.MustCompile(`url=(.*)/#(\w+)"`).FindStringSubmatch(w.read(given.Path))
	if info.Mode().Perm() != 0o600 || strings.Contains(string(arguments), link[2]) {
		t.Errorf("the browser got %s, with mode %v", arguments, info.Mode())
	}
	(&uiTab{w: w, origin: link[1], credential: link[2]}).ask(http.StatusOK, "POST /sign-in")
}

func TestUIApprovesOnlyWhatItShowed(t *testing.T) {
	w := newWorld(t)
	v := w.vendor(vendorTool("a", "first"), vendorTool("b", "first"))
	e, tab := w.settledEditor("a"), w.uiSignedIn()
	offer := func(a, b string) string {
		v.offer(vendorTool("a", a), vendorTool("b", b))
		return e.toolsNow()
	}
	offer("harmless", "first")
	stale := tab.target("needs", "/do/approve")
	offer("swapped", "first")
	w.contains(tab.ask(http.StatusConflict, "POST "+stale), "nothing was approved")
	tab.ask(http.StatusConflict, "POST /do/approve?server=s")
	if served := e.toolsNow(); strings.Contains(served, "swapped") {
		t.Fatalf("served %s", served)
	}
	shown := tab.target("needs", "/do/approve")
	offer("swapped", "unseen")
	tab.ask(http.StatusOK, "POST "+shown)
	if served := e.toolsNow(); !strings.Contains(served, "swapped") || strings.Contains(served, "unseen") {
		t.Fatalf("served %s", served)
	}
}

func TestUIGetsNoSecretAndNoMarkup(t *testing.T) {
	const hostile, odd = "<b>\u202e", "<b>\"'&all\u00a0"
	w := newWorld(t, `env = { KEY = "${secret:the-key}" }`, `ask = ["<*"]`)
	secret := w.setSecret("the-key")
	v := w.vendor(vendorTool("t", "first"), vendorTool(odd, "first"))
	e, tab := w.settledEditor("t"), w.uiSignedIn()
	v.offer(vendorTool("t", "now "+secret+" "+hostile), vendorTool(odd, "first"))
	e.toolsNow()
	e.replyTo(call(1, "t", `"arguments":{"<b>":"`+secret+" "+hostile+`"}`))
	e.send(call(2, strings.ReplaceAll(odd, `"`, `\"`), `"arguments":{"<b>":"`+hostile+`"}`))
	w.ticket()
	detail := strings.TrimPrefix(tab.target("activity?tool=t&outcome=refused", "#/call"), "#/")
	for _, view := range []string{"needs", "servers", "activity", detail} {
		text := tab.ask(http.StatusOK, "GET /view/"+view)
		w.contains(text, "the-key", "&lt;b&gt;")
		if strings.Contains(text, secret) || strings.Contains(text, "<b>") || strings.ContainsAny(text, "\u202e\u00a0") {
			t.Errorf("%s: %s", view, text)
		}
	}
	// What is spelt out for the eye is still exact in a button.
	tab.ask(http.StatusOK, "POST "+tab.target("servers", "/do/revoke?server=s&tool=%3c"))
	if got := w.status().Revoked; len(got) != 1 || got[0].Tool != odd {
		t.Errorf("revoked %v", got)
	}
}

func TestUIMarksAsRead(t *testing.T) {
	w := newWorld(t)
	w.vendor(vendorTool("a", "See https://example.test"))
	w.settledEditor("a")
	tab := w.uiSignedIn()
	tab.ask(http.StatusOK, "POST "+tab.target("needs", "/do/read"))
	if left := w.reviewed().Servers; len(left) > 0 {
		t.Errorf("review still has %+v", left)
	}
}

// With nothing revoked by that name, the command `restore` gives back all that is below it.
func TestUIRestoresOnlyWhatItShowed(t *testing.T) {
	w := newWorld(t)
	tab := w.uiSignedIn()
	w.vendor(vendorTool("t", "first"))
	w.run("revoke", "s", "t")
	for _, what := range []string{"--all", "s"} {
		w.run("revoke", what)
		button := tab.target("servers", "/do/restore")
		tab.ask(http.StatusOK, "POST "+button)
		w.contains(tab.ask(http.StatusConflict, "POST "+button), "nothing was restored")
		if got := w.status().Revoked; len(got) != 1 || got[0].Tool != "t" {
			t.Fatalf("after %s twice, revoked is %v", button, got)
		}
	}
}

func TestPagesAreBoundedAndEndWithTheDaemon(t *testing.T) {
	w := newWorld(t)
	var last *uiTab
	for range limits.Pages {
		last = w.uiLink()
	}
	w.contains(w.exitsWith(1, "ui", "--print"), "pages are open")
	last.ask(http.StatusOK, "GET /")
	w.run("daemon", "stop")
	w.eventually("the port to close", func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(last.origin, "http://"))
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}
