//go:build interop && linux

package interoptest

import (
	"path/filepath"
	"strings"
	"testing"
)

// tapped is server-everything, with all that it is sent appended to the project's file "received".
var tapped = []string{"sh", "-c", "tee -a received | mcp-server-everything"}

func (m *machine) timesReceived(text string) int {
	m.t.Helper()
	return strings.Count(m.read(filepath.Join(m.project, "received")), text)
}

func TestUnlistedToolIsRefused(t *testing.T) {
	for name, lib := range libraries {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			misspelt := call("get-summ", `{"a":1,"b":2}`)

			m := newMachine(t)
			m.open(lib, tapped).do(misspelt)
			waitFor(t, "the unguarded server to get the call", func() bool { return m.timesReceived(`"get-summ"`) == 1 })

			m = newMachine(t)
			c := m.open(lib, guarded(m, "everything", tapped))
			expect(t, c.do(misspelt), `"code":-32602`, `"reason":"unlisted"`, "mcpguard:")
			expect(t, c.do(call("get-sum", `{"a":1,"b":2}`)), "is 3")
			waitFor(t, "the server to get the listed call", func() bool { return m.timesReceived(`"get-sum"`) == 1 })
			if m.timesReceived("get-summ") != 0 {
				t.Error("the unlisted call reached the server")
			}
			if log, _ := m.run("mcpguard", "log", "--json"); !strings.Contains(log, `"unlisted"`) {
				t.Errorf("the refusal is not in the log:\n%s", log)
			}
		})
	}
}
