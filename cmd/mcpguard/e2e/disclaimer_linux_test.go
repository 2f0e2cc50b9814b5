package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

// Claude Desktop starts each server through a process of that name, which waits for it.
func TestServersBehindDisclaimersAreOneAgent(t *testing.T) {
	for name, want := range map[string]int{"disclaimer": 1, "editor": 2} {
		t.Run(name, func(t *testing.T) {
			w := newLoginWorld(t, oauthtest.Options{})
			w.login()
			between := filepath.Join(w.user, name)
			must(t, os.Symlink("/bin/sh", between))
			for range 2 {
				e := w.connect(func(shim *exec.Cmd) {
					shim.Path, shim.Args = between, append([]string{name, "-c", `"$@"; exit`, "-"}, shim.Args...)
					shim.WaitDelay = 1 // the shim outlives its killed parent until its input ends
				})
				w.ask(e, initialize)
				e.send(initialized)
				w.passes(e, "whoami", "read")
			}
			agents := map[string]bool{}
			for line := range strings.Lines(w.run("log", "--json")) {
				var record audit.Record
				if must(t, json.Unmarshal([]byte(line), &record)); record.Tool != "" {
					agents[record.Agent] = true
				}
			}
			if len(agents) != want {
				t.Errorf("the agents are %v", agents)
			}
		})
	}
}
