package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, root string, files map[string]string) {
	for name, text := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
}

func homeWith(t *testing.T, files map[string]string, env ...string) editors.Place {
	home := t.TempDir()
	write(t, home, files)
	return editors.Place{Home: home, Cwd: filepath.Join(home, "app"), GOOS: "linux", Env: append(env, "PATH="+os.Getenv("PATH"))}
}

func noProcesses() ([]process, error) { return nil, nil }

// expect checks the ids in order, and that no form of the report holds a value: each has "hunter" in it.
func expect(t *testing.T, place editors.Place, processes func() ([]process, error), want ...string) Report {
	t.Helper()
	report := run(place, filepath.Join(place.Home, "config.toml"), processes)
	var ids []string
	for _, f := range report.Findings {
		if ids = append(ids, f.ID); f.Fix == "" {
			t.Errorf("%s has no fix", f.ID)
		}
	}
	var out bytes.Buffer
	report.Print(&out, desktop.Style{})
	t.Log("\n" + out.String())
	must(t, json.NewEncoder(&out).Encode(report))
	if !slices.Equal(ids, want) || strings.Contains(out.String(), "hunter") {
		t.Fatalf("got\n%s\nwant these, and no value:\n%s", strings.Join(ids, "\n"), strings.Join(want, "\n"))
	}
	return report
}

func TestEditorFiles(t *testing.T) {
	place := homeWith(t, map[string]string{
		".cursor/mcp.json": `{"mcpServers": {
			"a": {"command": "npx", "args": ["a", "--token", "${env:X}", "${env:A_KEY}", "${env:DIR}"], "envFile": "${userHome}/a.env"},
			"b": {"url": "https://h/?key=hunter1", "headers": {"Authorization": "Bearer hunter2", "X-Key": "${env:K}"}},
			"off": {"command": "npx", "args": ["x"], "disabled": true, "env": {"TOKEN": "hunter3"}},
			"wrapped": {"command": "/bin/mcpguard", "args": ["connect", "wrapped"], "env": {"TOKEN": "${env:T}"}}}}`,
		".cursor/mcp.json.bak":  `{"mcpServers": {"a": {"command": "npx", "args": ["a"], "env": {"TOKEN": "hunter4"}}}}`,
		".gemini/settings.json": `{"mcpServers": hunter5`,
		"a.env":                 "\ufeffTOKEN=hunter6\r\nPORT=1 # TOKEN=x\r\nEMPTY_KEY= # none\r\nexport B_KEY=\"hunter\r\nC_KEY=7\"\r\n# OLD_KEY=hunter8\r\n",
	}, "A_TOKEN=hunter9", "DB=pg://u:"+"hunter@h", "EMPTY_TOKEN=", "SSH_AUTH_SOCK=/tmp/a", "NONCE="+strings.Repeat("a1", 16))
	report := expect(t, place, noProcesses,
		"plaintext:~/a.env:TOKEN", "plaintext:~/a.env:B_KEY", "plaintext:~/a.env:OLD_KEY",
		"plaintext:~/.cursor/mcp.json:b.url", "plaintext:~/.cursor/mcp.json:b.headers.Authorization", "plaintext:~/.cursor/mcp.json:off.env.TOKEN",
		"backup:~/.cursor/mcp.json.bak:a.env.TOKEN", "argument:~/.cursor/mcp.json:a.args[2]", "argument:~/.cursor/mcp.json:a.args[3]",
		"unreadable:~/.gemini/settings.json", "bypass:~/.cursor/mcp.json:a", "bypass:~/.cursor/mcp.json:b", "unpinned:~/.cursor/mcp.json:a",
		"inherited:environment:A_TOKEN", "inherited:environment:DB")
	if got := [2]int{report.Findings[2].Line, report.Findings[3].Line}; got != [2]int{6, 3} {
		t.Errorf("lines %v, want 6 and 3", got)
	}
}

func TestEnvFileWithAnyLineEnding(t *testing.T) {
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		report := expect(t, homeWith(t, map[string]string{
			".cursor/mcp.json": `{"mcpServers": {"a": {"command": "a", "envFile": "${userHome}/a.env"}}}`,
			"a.env":            "# a note" + ending + "EMPTY_KEY=" + ending + "TOKEN=hunter1" + ending,
		}), noProcesses, "plaintext:~/a.env:TOKEN", "bypass:~/.cursor/mcp.json:a")
		if line := report.Findings[0].Line; line != 3 {
			t.Errorf("%q: line %d, want 3", ending, line)
		}
	}
}

func TestOwnConfig(t *testing.T) {
	expect(t, homeWith(t, map[string]string{"config.toml": `
		scan.ignore = ["unpinned:*:b"]
		secrets.v.command = ["vault", "--token", "hunter1"]
		servers.a = {command = "uvx", args = ["a", "${secret:x}", "${cwd}"], env = {A_KEY = "hunter2", B_KEY = "${secret:x}"}, pass_env = []}
		servers.b = {command = "uvx", args = ["b"], pass_env = ["A_TOKEN"]}
		servers.c = {url = "https://h/", oauth = {client_id = "c", client_secret = "${secret:x}"}}`,
	}, "A_TOKEN=hunter3"), noProcesses,
		"plaintext:~/config.toml:a.env.A_KEY", "plaintext:~/config.toml:secrets.v.command", "argument:~/config.toml:a.args[1]", "unpinned:~/config.toml:a")
}

func TestWhoInherits(t *testing.T) {
	expect(t, homeWith(t, map[string]string{"config.toml": `servers.a = {command = "a", sandbox = {}}`}, "A_TOKEN=hunter"), noProcesses)
	expect(t, homeWith(t, map[string]string{"config.toml": `servers.a.command = "a"`}, "A_TOKEN=hunter"), noProcesses, "inherited:environment:A_TOKEN")
	expect(t, homeWith(t, map[string]string{
		".codex/config.toml": "[mcp_servers.a]\ncommand = \"a\"", ".gemini/settings.json": `{"mcpServers": {"a": {"command": "a"}}}`,
	}, "A_TOKEN=hunter"), noProcesses, "bypass:~/.codex/config.toml:a", "bypass:~/.gemini/settings.json:a")
}

func TestWhatCannotBeCheckedIsAFinding(t *testing.T) {
	expect(t, homeWith(t, map[string]string{"config.toml": "token = hunter"}), func() ([]process, error) { return nil, errors.New("denied") },
		"unreadable:~/config.toml", "unreadable:sockets")
}

func TestTracked(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	place := homeWith(t, map[string]string{"app/.mcp.json": `{"mcpServers": {"a": {"command": "a", "env": {"TOKEN": "hunter"}}}}`})
	git := func(args ...string) {
		cmd := exec.CommandContext(t.Context(), "git", args...)
		cmd.Dir, cmd.Env = place.Cwd, []string{"HOME=" + place.Home}
		must(t, cmd.Run())
	}
	git("init")
	expect(t, place, noProcesses, "plaintext:~/app/.mcp.json:a.env.TOKEN", "bypass:~/app/.mcp.json:a")
	git("add", ".mcp.json")
	report := expect(t, place, noProcesses, "tracked:~/app/.mcp.json:a.env.TOKEN", "bypass:~/app/.mcp.json:a")
	if fix := report.Findings[0].Fix; fix != fixRotate+"Run `mcpguard setup --project`." {
		t.Error(fix)
	}
}
