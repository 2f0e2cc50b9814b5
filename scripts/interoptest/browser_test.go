//go:build interop && linux

package interoptest

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

// A handshake needs nothing before it, so it is the message most likely to get through.
const (
	pageHandshake = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",` +
		`"capabilities":{},"clientInfo":{"name":"page","version":"1"}}}`
	pageCall = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"test_simple_text","arguments":{}%s}}`
	pageMeta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
)

func TestBrowserFromForeignOrigin(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	foreign, allowed := m.openPage("127.0.0.1"), m.openPage("127.0.0.1")
	door := m.serveToPages(fmt.Sprintf("allow_origins = [%q]", allowed.origin))

	foreign.isKeptOut(door)
	// The right origin and token do not make up for a foreign host name.
	allowed.isRefused(door.named(foreignHost).post(pageHandshake))
	allowed.isRefused(accessToken{URL: door.URL}.post(pageHandshake))

	allowed.callsInBothForms(door)
}

// The page's own name and port come to be mcpguard's, as in DNS rebinding. To the browser that is
// one origin, so it sends any header without asking first, and shows the page the answer.
func TestBrowserAfterRebinding(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	rebound, allowed := m.openPage(foreignHost), m.openPage("127.0.0.1")
	rebound.site.Close()
	door := m.serveToPages(fmt.Sprintf("listen = %q\nallow_origins = [%q]", rebound.site.Listener.Addr(), allowed.origin))

	rebound.isKeptOut(door.named(foreignHost))
	if got := rebound.isRefused(door.named(foreignHost).post(pageHandshake)); got.Status != http.StatusForbidden {
		t.Errorf("want 403, got %+v", got)
	}

	allowed.callsInBothForms(door)
}

// serveToPages puts the fixture, which speaks both protocol forms, behind the HTTP front.
func (m *machine) serveToPages(settings string) accessToken {
	m.t.Helper()
	m.write(filepath.Join(m.home, ".mcpguard", "config.toml"), "version = 1\n"+settings+"\n")
	m.write(filepath.Join(m.project, "received"), "")
	guarded(m, "fixture", []string{"sh", "-c", "tee -a received | fixture"})
	return m.tokenFor("fixture")
}

func (a accessToken) named(host string) accessToken {
	a.URL = strings.Replace(a.URL, "127.0.0.1", host, 1)
	return a
}

// post is a well-formed request, with more headers given as name, value, name, value.
func (a accessToken) post(body string, more ...string) attempt {
	headers := map[string]string{"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
	if a.Token != "" {
		headers["Authorization"] = "Bearer " + a.Token
	}
	for i := 1; i < len(more); i += 2 {
		headers[more[i-1]] = more[i]
	}
	return attempt{How: "cors", URL: a.URL, Headers: headers, Body: body}
}

// isKeptOut tries each way that a page has to send a request, without the token and with it.
func (p *page) isKeptOut(door accessToken) {
	p.m.t.Helper()
	inURL := accessToken{URL: door.URL + "?access_token=" + door.Token} // a form and an EventSource have no headers
	for _, how := range []string{"cors", "no-cors", "form", "EventSource"} {
		for _, credential := range []accessToken{{URL: door.URL}, door, inURL} {
			a := credential.post(pageHandshake)
			a.How = how
			p.isRefused(a)
		}
	}
	if counts := p.m.refusals(); counts[p.origin] == 0 {
		p.m.t.Errorf("status does not name %s among the refused: %v", p.origin, counts)
	}
}

// isRefused fails unless the attempt got as far as mcpguard, and no further.
func (p *page) isRefused(a attempt) outcome {
	p.m.t.Helper()
	total := func() (n int) {
		for _, count := range p.m.refusals() {
			n += count
		}
		return n
	}
	before := total()
	got := p.try(a)
	if received := p.m.read(filepath.Join(p.m.project, "received")); received != "" {
		p.m.t.Fatalf("%+v from %s reached the server: %s", a, p.origin, received)
	}
	if got.Status/100 == 2 || total() == before {
		p.m.t.Fatalf("mcpguard did not refuse %+v from %s; the page saw %+v", a, p.origin, got)
	}
	return got
}

func (m *machine) refusals() map[string]int {
	m.t.Helper()
	counts := map[string]int{}
	for _, each := range m.status().HTTP.Refused {
		counts[each.Origin] += each.Count
	}
	return counts
}

func (p *page) callsInBothForms(door accessToken) {
	p.m.t.Helper()
	succeeds := func(a attempt, text string) outcome {
		p.m.t.Helper()
		got := p.try(a)
		if got.Status/100 != 2 || !strings.Contains(got.Text, text) {
			p.m.t.Fatalf("want %q for %s, got %+v", text, a.Body, got)
		}
		return got
	}
	const answer = "Some text."
	opened := succeeds(door.post(pageHandshake), `"serverInfo"`)
	session := []string{"Mcp-Protocol-Version", "2025-11-25", "Mcp-Session-Id", opened.Session}
	succeeds(door.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, session...), "")
	succeeds(door.post(fmt.Sprintf(pageCall, ""), session...), answer)

	succeeds(door.post(fmt.Sprintf(pageCall, pageMeta),
		"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "test_simple_text"), answer)
	waitFor(p.m.t, "the server to get both calls", func() bool { return p.m.timesReceived(`"test_simple_text"`) == 2 })
}
