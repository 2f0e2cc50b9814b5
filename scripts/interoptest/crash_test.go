//go:build interop && linux

package interoptest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

// TestSessionSurvivesKill kills a process in the middle of a call. Under npx the server proper
// is a grandchild, which outlives the kill and keeps the pipes open.
func TestSessionSurvivesKill(t *testing.T) {
	for _, victim := range []string{"server", "daemon"} {
		for launch, server := range map[string][]string{"node": everything, "npx": everythingByNpx} {
			t.Run(victim+"/"+launch, func(t *testing.T) {
				t.Parallel()
				m := newMachine(t)
				c := m.open(mcpGo, guarded(m, "everything", server))
				expect(t, c.do(ask("resources/subscribe", document)), emptyResult)
				c.requests <- slowCall(600, 6000)
				c.await("notifications/progress")

				before := m.status()
				if len(before.Sessions) != 1 || !before.Sessions[0].running() || !before.Daemon.running() {
					t.Fatalf("want a daemon and one server running, got %+v", before)
				}
				oldServer := before.Sessions[0].tree(t)
				target := before.Sessions[0]
				if victim == "daemon" {
					target = before.Daemon
				}
				must(t, syscall.Kill(target.PID, syscall.SIGKILL))

				expect(t, c.receive(), `"reason":"outcome_unknown"`)
				expect(t, c.do(call("echo", `{"message":"again"}`)), "Echo: again")
				// The server has this tool only after a handshake that offers sampling.
				expect(t, c.do(call("trigger-sampling-request", `{"prompt":"again"}`)), "sampled by the client")
				expect(t, c.do(call("toggle-subscriber-updates", `{}`)), "Started")
				c.await("notifications/resources/updated")

				if after := m.status(); (after.Daemon == before.Daemon) != (victim == "server") {
					t.Errorf("the daemon was %d and is %d", before.Daemon.PID, after.Daemon.PID)
				}
				waitFor(t, fmt.Sprint("the old server to end: ", oldServer), func() bool {
					return !slices.ContainsFunc(oldServer, process.running)
				})
			})
		}
	}
}

// tree is a process and its descendants.
func (p process) tree(t *testing.T) []process {
	t.Helper()
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	must(t, err)
	tree := []process{p}
	for _, path := range stats {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has ended
		}
		var child, parent process
		if fields := statLine.FindSubmatch(stat); fields != nil {
			child.PID, _ = strconv.Atoi(string(fields[1]))
			parent.PID, _ = strconv.Atoi(string(fields[2]))
		}
		if parent == p {
			tree = append(tree, child.tree(t)...)
		}
	}
	return tree
}

// statLine finds the ids of a process and its parent. The name between them may hold anything.
var statLine = regexp.MustCompile(`(?s)^(\d+) .*\) \S (\d+) `)
