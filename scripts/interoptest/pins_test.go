//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func (m *machine) prints(argv []string, texts ...string) {
	m.t.Helper()
	stdout, _ := m.run(argv...)
	for _, text := range texts {
		if !strings.Contains(stdout, text) {
			m.t.Fatalf("want %q from %s:\n%s", text, argv, stdout)
		}
	}
}

func (m *machine) sessionsEnd() {
	m.t.Helper()
	waitFor(m.t, "the sessions to end", func() bool { return len(m.status().Sessions) == 0 })
}

// nothingPending lets review list arrivals: those are in use already, and wait for nobody.
func (m *machine) nothingPending() {
	m.t.Helper()
	stdout, _ := m.run("mcpguard", "review", "--json")
	type server struct{ Changes []json.RawMessage }
	var report struct {
		Servers           []server
		Waiting, Problems []json.RawMessage
	}
	must(m.t, json.Unmarshal([]byte(stdout), &report))
	changed := slices.ContainsFunc(report.Servers, func(s server) bool { return len(s.Changes) > 0 })
	if changed || len(report.Waiting)+len(report.Problems) > 0 {
		m.t.Fatalf("pending: %s", stdout)
	}
	var status struct{ Needs []struct{ Fix string } }
	stdout, _ = m.run("mcpguard", "status", "--json")
	must(m.t, json.Unmarshal([]byte(stdout), &status))
	if len(status.Needs) != 1 || status.Needs[0].Fix != "mcpguard harden" { // these servers have no sandbox
		m.t.Fatalf("status needs: %v", status.Needs)
	}
}

func TestUpgradeKeepsWorkingUntilApproved(t *testing.T) {
	// Besides this wording, the new version widens three arguments and adds annotations.
	const oldText, newText = "Only set next_thought_needed", "Only set nextThoughtNeeded"
	t.Parallel()
	m := newMachine(t)
	// The config stays as it is, as with an unpinned npx command.
	installed := filepath.Join(m.root, "installed")
	install := func(name string) {
		must(t, os.RemoveAll(installed))
		must(t, os.Symlink(filepath.Join(npmDir, "node_modules", name), installed))
	}
	server := []string{"node", filepath.Join(installed, "dist", "index.js")}
	command := guarded(m, "thinking", server)
	serves := func(c *client, text, not string) {
		t.Helper()
		list := c.do(listTools)
		if expect(t, list, text); strings.Contains(list.String(), not) {
			t.Fatalf("%q is served", not)
		}
		expect(t, c.do(call("sequentialthinking", `{"thought":"a","thoughtNumber":1,"totalThoughts":7,"nextThoughtNeeded":true}`)), `"totalThoughts":7`)
	}

	install("sequential-thinking-before")
	serves(m.open(typescript, command), oldText, newText)
	m.nothingPending()

	install("@modelcontextprotocol/server-sequential-thinking")
	serves(m.open(typescript, server), newText, oldText)
	c := m.open(typescript, command)
	serves(c, oldText, newText)
	m.prints([]string{"mcpguard", "review"}, "sequentialthinking", "next_thought_needed", "nextThoughtNeeded", "annotation")
	m.prints([]string{"mcpguard", "review", "--json"}, `"served_as_approved"`, "next_thought_needed", "nextThoughtNeeded")

	m.run("mcpguard", "approve", "thinking", "--yes")
	c.await("notifications/tools/list_changed")
	serves(c, newText, oldText)
	m.nothingPending()
}

// server-everything offers more tools to a client that has roots, sampling or elicitation.
func TestEditorsInTurnRaiseNoAlarm(t *testing.T) {
	backwards := slices.Clone(editors)
	slices.Reverse(backwards)
	for _, order := range [][]editor{editors, backwards} {
		t.Run(order[0].command+" first", func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			command := guarded(m, "working", everything)
			for _, e := range order {
				e.configure(m, map[string][]string{"working": command})
				stdout, stderr := m.run(e.command, "mcp", "list")
				if screen := colours.ReplaceAllString(stdout+stderr, ""); !regexp.MustCompile(fmt.Sprintf(e.connected, "working")).MatchString(screen) {
					t.Fatalf("%s did not connect:\n%s", e.command, screen)
				}
				m.sessionsEnd()
				m.nothingPending()
			}
			// No editor's turn has cost a later client a tool.
			if got, want := m.open(mcpGo, command).do(listTools), m.open(mcpGo, everything).do(listTools); got.String() != want.String() {
				t.Errorf("got %s\nwant %s", got, want)
			}
			m.nothingPending()
		})
	}
}

// person calls a tool once with the official client, and answers any question with the given action.
const person = `
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
const [action, params, command, ...args] = process.argv.slice(1);
const client = new Client({ name: "person", version: "1" }, { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" } });
const asked = [];
client.setRequestHandler("elicitation/create", ({ params }) => {
  asked.push(params.message);
  return action === "accept" ? { action, content: { approve: true } } : { action };
});
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.listTools();
const result = await client.callTool(JSON.parse(params));
console.log(JSON.stringify({ protocol: client.getNegotiatedProtocolVersion(), asked, result }));
await client.close();
`

func TestAskByElicitation(t *testing.T) {
	for protocol, c := range map[string]struct {
		server []string
		call   request
		shown  string
	}{
		"2025-11-25": {everything, call("echo", `{"message":"for your eyes"}`), "for your eyes"},
		"2026-07-28": {[]string{"fixture"}, call("test_simple_text", `{}`), "test_simple_text"},
	} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.write(filepath.Join(m.home, ".mcpguard", "config.toml"), "[defaults]\nask = ['*']\n")
			received := filepath.Join(m.root, "received")
			command := guarded(m, "careful", slices.Concat([]string{"sh", "-c", `tee -a "$0" | "$@"`, received}, c.server))
			for _, turn := range []struct {
				action  string
				reached int
			}{{"decline", 0}, {"accept", 1}, {"decline", 1}} {
				stdout, _ := m.run(slices.Concat([]string{"node", "--input-type=module", "-e", person, turn.action, string(c.call.Params)}, command)...)
				var got struct {
					Protocol string          `json:"protocol"`
					Asked    []string        `json:"asked"`
					Result   json.RawMessage `json:"result"`
				}
				must(t, json.Unmarshal([]byte(stdout), &got))
				if got.Protocol != protocol || len(got.Asked) != 1 || !strings.Contains(got.Asked[0], "careful") || !strings.Contains(got.Asked[0], c.shown) {
					t.Fatalf("%s: %s", turn.action, stdout)
				}
				result, declined := string(got.Result), turn.action == "decline"
				if strings.Contains(result, `"isError":true`) != declined || strings.Contains(result, `"declined"`) != declined {
					t.Errorf("%s: %s", turn.action, result)
				}
				if wire := m.read(received); strings.Count(wire, `"tools/call"`) != turn.reached || strings.Contains(wire, "requestState") {
					t.Errorf("after %s, the server has received:\n%s", turn.action, wire)
				}
			}
		})
	}
}
