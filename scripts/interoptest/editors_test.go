//go:build interop && linux

package interoptest

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"
)

type editor struct {
	command string
	// configure writes the user's config file, with the project trusted and nothing phoning home.
	configure func(m *machine, servers map[string][]string)
	// connected and failed match a server's line in `mcp list`; %s is its name.
	connected, failed string
}

var editors = []editor{
	{"claude", configureClaude, `%s: .* Connected`, `%s: .* Failed to connect`},
	{"gemini", configureGemini, `%s: .* - Connected`, `%s: .* - Disconnected`},
	{"opencode", configureOpencode, `✓ %s connected`, `✗ %s failed`},
}

func TestEditorConnects(t *testing.T) {
	for _, e := range editors {
		t.Run(e.command+"/direct", func(t *testing.T) {
			t.Parallel()
			e.list(newMachine(t), direct)
		})
		t.Run(e.command+"/guarded", func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			e.list(m, func(m *machine, name string, server []string) []string {
				defer m.run("mcpguard", "daemon", "stop") // so that the editor is the one to start it
				return guarded(m, name, server)
			})
			waitFor(t, "the editor's sessions to end", func() bool { return len(m.status().Sessions) == 0 })
			if !m.status().Daemon.running() {
				t.Error("the daemon did not outlive the editor that started it")
			}
		})
	}
}

var colours = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// list runs `EDITOR mcp list` on a server that works and one that cannot.
func (e editor) list(m *machine, via route) {
	e.configure(m, map[string][]string{
		"working": via(m, "working", everything),
		"broken":  via(m, "broken", []string{"false"}),
	})
	stdout, stderr := m.run(e.command, "mcp", "list")
	screen := colours.ReplaceAllString(stdout+stderr, "")
	for _, line := range []string{fmt.Sprintf(e.connected, "working"), fmt.Sprintf(e.failed, "broken")} {
		if !regexp.MustCompile(line).MatchString(screen) {
			m.t.Errorf("want %q in:\n%s", line, screen)
		}
	}
}

// mcpServers is the form that most editors share.
func mcpServers(servers map[string][]string) string {
	type entry struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	entries := map[string]entry{}
	for name, argv := range servers {
		entries[name] = entry{argv[0], argv[1:]}
	}
	return canonical(entries)
}

func configureClaude(m *machine, servers map[string][]string) {
	m.env = append(m.env, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1")
	m.write(filepath.Join(m.home, ".claude.json"), fmt.Sprintf(
		`{"mcpServers":%s,"projects":{%q:{"hasTrustDialogAccepted":true}}}`, mcpServers(servers), m.project))
}

func configureGemini(m *machine, servers map[string][]string) {
	m.write(filepath.Join(m.home, ".gemini", "trustedFolders.json"), fmt.Sprintf(`{%q:"TRUST_FOLDER"}`, m.project))
	m.write(filepath.Join(m.home, ".gemini", "settings.json"), fmt.Sprintf(`{"mcpServers":%s,
		"general":{"enableAutoUpdate":false},"privacy":{"usageStatisticsEnabled":false},"telemetry":{"enabled":false}}`,
		mcpServers(servers)))
}

func configureOpencode(m *machine, servers map[string][]string) {
	type entry struct {
		Type    string   `json:"type"`
		Command []string `json:"command"`
	}
	entries := map[string]entry{}
	for name, argv := range servers {
		entries[name] = entry{"local", argv}
	}
	m.env = append(m.env, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1")
	m.write(filepath.Join(m.home, ".config", "opencode", "opencode.json"), fmt.Sprintf(`{"mcp":%s}`, canonical(entries)))
}
