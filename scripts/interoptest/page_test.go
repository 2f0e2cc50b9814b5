//go:build interop && linux

package interoptest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"
)

// foreignHost is a name that the browser resolves to 127.0.0.1. It resolves no other.
const foreignHost = "rebound.test"

// page is node/page.js in a headless Chromium of its own.
type page struct {
	m        *machine
	origin   string
	site     *httptest.Server // where it came from, which it does not need once it is open
	attempts chan attempt
	outcomes chan outcome
}

type attempt struct {
	How     string            `json:"how"` // cors, no-cors, form or EventSource
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
	Body    string            `json:"body"`
}

// outcome is what the page can see. Status is 0 where the browser hides the response.
type outcome struct {
	Status               int
	Session, Text, Error string
}

// openPage returns once the page's script runs.
func (m *machine) openPage(host string) *page {
	m.t.Helper()
	p := &page{m: m, attempts: make(chan attempt, 1), outcomes: make(chan outcome, 1)}
	html := `<!doctype html><body><script type="module">` + m.read(filepath.Join(npmDir, "page.js")) + `</script>`
	p.site = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, html) }))
	m.t.Cleanup(p.site.Close)
	driver := httptest.NewServer(http.HandlerFunc(p.takeTurn))
	m.t.Cleanup(driver.Close)
	p.origin = fmt.Sprintf("http://%s:%d", host, p.site.Listener.Addr().(*net.TCPAddr).Port)

	m.start(m.command(context.Background(), append(m.chromiumCommand(), p.origin+"/?test="+driver.URL)...))
	p.await()
	return p
}

func (m *machine) chromiumCommand() []string {
	profile, err := os.MkdirTemp(m.root, "chromium")
	must(m.t, err)
	argv := []string{
		"chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
		"--disable-background-networking", "--disable-component-update", "--user-data-dir=" + profile,
		"--host-resolver-rules=MAP " + foreignHost + " 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		argv = append(argv, "--no-sandbox") // or it does not start
	}
	return argv
}

func (p *page) takeTurn(w http.ResponseWriter, r *http.Request) {
	var last outcome
	if err := json.NewDecoder(r.Body).Decode(&last); err != nil {
		p.m.t.Errorf("the page's report: %v", err)
	}
	p.outcomes <- last
	select {
	case next := <-p.attempts:
		w.Header().Set("Access-Control-Allow-Origin", "*")
		fmt.Fprint(w, canonical(next))
	case <-p.m.t.Context().Done():
	}
}

func (p *page) try(a attempt) outcome {
	p.m.t.Helper()
	p.attempts <- a
	return p.await()
}

func (p *page) await() (o outcome) {
	p.m.t.Helper()
	select {
	case o = <-p.outcomes:
	case <-time.After(patience):
		p.m.t.Fatalf("the page at %s does not report", p.origin)
	}
	return o
}
