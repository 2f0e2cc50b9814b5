//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// accessToken is what `token new` prints.
type accessToken struct{ URL, Token string }

func (m *machine) tokenFor(server string) (a accessToken) {
	m.t.Helper()
	stdout, _ := m.run("mcpguard", "token", "new", server, "--json")
	must(m.t, json.Unmarshal([]byte(stdout), &a))
	return a
}

// overHTTP is the route through the HTTP front. In place of a command it gives a URL and a token.
func overHTTP(m *machine, name string, server []string) []string {
	m.t.Helper()
	guarded(m, name, server)
	a := m.tokenFor(name)
	return []string{a.URL, a.Token}
}

func TestInspectorCallsOverHTTP(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	guarded(m, "everything", tapped)
	a := m.tokenFor("everything")
	stdout, _ := m.run("mcp-inspector", "--cli", a.URL, "--transport", "http", "--header", "Authorization: Bearer "+a.Token,
		"--method", "tools/call", "--tool-name", "get-sum", "--tool-args-json", `{"a":1,"b":2}`)
	if !strings.Contains(stdout, "is 3") {
		t.Fatalf("want the sum in:\n%s", stdout)
	}
	waitFor(t, "the server to get the call", func() bool { return m.timesReceived(`"get-sum"`) == 1 })
	if m.timesReceived(a.Token) != 0 {
		t.Error("the token reached the server")
	}
}

func TestClaudeConnectsWithHeadersHelper(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	guarded(m, "everything", everything)
	url := m.tokenFor("everything").URL
	m.run("mcpguard", "daemon", "stop") // the helper has to start it, on the same port
	configureClaude(m, nil)
	m.run("claude", "mcp", "add-json", "--scope", "user", "helped",
		fmt.Sprintf(`{"type":"http","url":%q,"headersHelper":"mcpguard token headers everything"}`, url))
	lists := func(line string) {
		t.Helper()
		if screen, _ := m.run("claude", "mcp", "list"); !regexp.MustCompile(line).MatchString(screen) {
			t.Errorf("want %q in:\n%s", line, screen)
		}
	}
	lists(`helped: .* Connected`)

	m.run("claude", "mcp", "add-json", "--scope", "user", "bare", fmt.Sprintf(`{"type":"http","url":%q}`, url))
	lists(`bare: .* (Failed to connect|Needs authentication)`)
}
