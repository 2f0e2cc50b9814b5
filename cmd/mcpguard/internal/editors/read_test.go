package editors

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestFixturesReadAlikeHoweverSaved(t *testing.T) {
	for _, ed := range all {
		clean := must(draftOf(ed, fixture(ed))).file.Entries
		github := clean[slices.IndexFunc(clean, func(e *Entry) bool { return e.Name == "github" })]
		if github.Command.Raw() != "npx" || len(github.Args) != 2 || github.Env["GITHUB_TOKEN"].Raw() != secret ||
			!strings.Contains(strings.Split(fixture(ed), "\n")[github.Line-1], "github") {
			t.Errorf("%s: %+v", ed.name, github)
		}
		if docs := clean[len(clean)-1]; ed != claudeDesktop &&
			(docs.URL.Raw() != "https://docs.example/mcp" || docs.Headers["Authorization"].Raw() != "Bearer "+secret || docs.OAuth != (ed == cursor)) {
			t.Errorf("%s: %+v", ed.name, docs)
		}
		for how, text := range savings(ed, fixture(ed)) {
			if got := must(draftOf(ed, text)).file.Entries; !reflect.DeepEqual(got, clean) {
				t.Errorf("%s, %s: reads differently", ed.name, how)
			}
		}
		for how, text := range savings(ed, "") {
			if f := open(t, ed, text); f.Err != nil || f.Entries != nil {
				t.Errorf("%s, empty, %s: %v", ed.name, how, f.Err)
			}
		}
	}
}

func TestBadFilesAreNamedNotQuoted(t *testing.T) {
	for _, c := range []struct {
		ed         *editor
		text, want string
	}{
		{cursor, "{\n\"mcpServers\": " + secret[4:] + "}", "line 2: not valid JSON"},
		{cursor, "{\"mcpServers\": {\n\"" + secret, "line 2: not valid JSON"},
		{cursor, "{\"mcpServers\": {},\n\"mcpServers\": {}}", "line 2: this key is there twice"},
		{cursor, "{\"mcpServers\": {\"a\": {},\n\"\\u0061\": {}}}", "line 2: this key is there twice"},
		{cursor, `{"mcpServers": []}`, "line 1: an object"},
		{cursor, strings.Repeat("[", 1<<20), "nested more than"},
		{cursor, "{\n\"\xff\": 1}", "line 2: not UTF-8"},
		{codex, "\na = " + secret, "line 2: not valid TOML"},
		{codex, "mcp_servers = 1", "line 1: a table"},
		{codex, strings.Repeat("\n", 1<<20+1), "larger than 1 MiB"},
	} {
		f := open(t, c.ed, c.text)
		if got := fmt.Sprint(f.Err); !strings.Contains(got, c.want) || !strings.Contains(got, f.Path) || strings.Contains(got, secret[4:]) {
			t.Errorf("got %q, want %q", got, c.want)
		}
		if f.Edit(t.Context(), func(*Draft) error { return nil }) == nil || read(f.Path) != c.text {
			t.Errorf("%s: the file was edited", c.want)
		}
	}
}

func TestUnfitEntriesAreNotWrapped(t *testing.T) {
	for _, c := range []struct {
		ed         *editor
		text, want string
	}{
		{zed, `{"settings": {}}`, "extension"},
		{claudeCode, `{"url": "u", "headersHelper": "h"}`, "headersHelper"},
		{claudeCode, `{"url": "u", "type": "ws"}`, "its type"},
		{cursor, `{"command": "a", "env": {"A": "1", "A": "2"}}`, "twice"},
		{cursor, `{"command": "a", "url": "u"}`, "both"},
		{cursor, `{"command": "a", "args": "b"}`, "not a list"},
		{cursor, `{"command": "a\u0000"}`, "NUL"},
		{cursor, `"a"`, "neither"},
		{codex, "[mcp_servers.a]\nurl = 'u'\n[b]\n[mcp_servers.a.http_headers]\nA = 'b'", "together"},
	} {
		if c.ed != codex {
			c.text = fmt.Sprintf(`{%q: {"a": %s}}`, c.ed.key, c.text)
		}
		d := must(draftOf(c.ed, c.text))
		e := d.Entry("", "a")
		if _, err := d.Wrap(e, connect("a")); !strings.Contains(e.Unfit, c.want) || err == nil || d.text() != c.text {
			t.Errorf("%s: Unfit %q, %v", c.text, e.Unfit, err)
		}
	}
}

func TestPlaceholders(t *testing.T) {
	for _, c := range []struct {
		ed                      *editor
		text, blanked, resolved string
	}{
		{claudeCode, "a${X}${Y:-d}$X", "a\x00\x00$X", "a1d$X"},
		{claudeCode, "${Y}", "\x00", "unknown"},
		{gemini, "$X/${X}${Y:-}", "\x00/\x00\x00", "1/1"},
		{cursor, "${env:X}${workspaceFolder}${/}${userHome}", "\x00\x00\x00\x00", "1P/H"},
		{vsCode, "${input:x}", "\x00", "unknown"},
		{opencode, "{env:X}${X}", "\x00${X}", "1${X}"},
		{opencode, "{file:x}", "\x00", "unknown"},
		{windsurf, "${env:X}${X}", "\x00${X}", "1${X}"},
		{cline, "${env:X}", "\x00", "1"},
		{codex, "${X}", "${X}", "${X}"},
	} {
		v := (&File{editor: c.ed, Project: "P", place: Place{Home: "H", Env: []string{"X=1"}}}).split(c.text)
		resolved, known := v.Resolved()
		if !known {
			resolved = "unknown"
		}
		if _, literal := v.Literal(); v.Raw() != c.text || v.Blanked() != c.blanked || resolved != c.resolved || literal != (c.text == c.blanked) {
			t.Errorf("%s %s: %+v", c.ed.name, c.text, v)
		}
	}
	short := must(draftOf(codex, fixture(codex))).Entry("", "short")
	if header := short.Headers["Authorization"]; header.Blanked() != "Bearer \x00" || header[1].Variable != "SHORT" || !short.Disabled {
		t.Errorf("%+v", short)
	}
	if f := open(t, cursor, fixture(cursor)); f.Entries[0].EnvFile != filepath.Join(f.place.Home, ".env") {
		t.Errorf("EnvFile = %q", f.Entries[0].EnvFile)
	}
}

func TestLaunched(t *testing.T) {
	for _, c := range []struct {
		ed         *editor
		text, want string
	}{
		{cursor, `{"command": " a  'b c'\"'\" '' ${env:X}d", "args": ["e"]}`, "a|b c'||\x00d|e"},
		{claudeCode, `{"command": "a b"}`, "a b"},
		{zed, `{"command": "a && b"}`, "a && b"},
		{cline, `{"command": "a", "args": ["%APPDATA%/b", "5%"]}`, "a|\x00/b|5%"},
		{gemini, `{"command": "a", "args": ["%TEMP%"], "env": {"A": "%TEMP%/b"}}`, "a|%TEMP%|\x00/b"},
	} {
		f := &File{editor: c.ed, place: Place{GOOS: "windows"}}
		e := must(f.draft(fmt.Appendf(nil, `{%q: {"a": %s}}`, c.ed.key, c.text))).Entry("", "a").Launched()
		got := e.Command.Blanked()
		for _, value := range slices.AppendSeq(e.Args, maps.Values(e.Env)) {
			got += "|" + value.Blanked()
		}
		if got != c.want {
			t.Errorf("%s: got %q", c.text, got)
		}
	}
	e := must(draftOf(codex, "[mcp_servers.a]\ncommand = 'a'\nenv_vars = ['A', { name = 'B' }]")).Entry("", "a")
	if e.Unfit != "" || !slices.Equal(e.PassVariables, []string{"A", "B"}) {
		t.Errorf("%+v", e)
	}
}

func TestConnects(t *testing.T) {
	for line, want := range map[string]string{
		"/bin/mcpguard connect a": "a true", `C:\b\McpGuard.exe --home connect connect a -- b`: "a true",
		"mcpguard connect --home=h --agent x a": "a true", "mcpguard connect --all": " true",
		"mcpguard demo": " false", "mcpguard connect": " false", "/mcpguard/ssh connect a": " false",
	} {
		words := strings.Fields(line)
		e := Entry{Command: plain(words[0])}
		for _, word := range words[1:] {
			e.Args = append(e.Args, plain(word))
		}
		if server, ok := e.Connects(); fmt.Sprint(server, " ", ok) != want {
			t.Errorf("%s: %q, %v", line, server, ok)
		}
	}
}

func paths(files []*File) (found []string) {
	for _, f := range files {
		found = append(found, f.Path)
	}
	return slices.Sorted(slices.Values(found))
}

func TestFindOnEachSystem(t *testing.T) {
	for goos, names := range map[string][]string{
		"linux": {
			".config/Claude/claude_desktop_config.json", ".config/Code/User/profiles/x/mcp.json",
			".config/zed/settings.json",
		},
		"darwin": {"Library/Application Support/Code/User/mcp.json", ".config/zed/settings.json"},
		"windows": {
			"AppData/Roaming/Zed/settings.json", "AppData/Roaming/devin/mcp_config.json",
			"AppData/Local/Packages/Claude_x/LocalCache/Roaming/Claude/claude_desktop_config.json",
		},
	} {
		p := place(t)
		p.GOOS, p.Cwd, p.Env = goos, p.Home, []string{"CODEX_HOME=" + filepath.Join(p.Home, "elsewhere")}
		var want []string
		for _, name := range append(names, ".claude.json", ".cursor/mcp.json", ".gemini/settings.json", "elsewhere/config.toml",
			".codeium/windsurf/mcp_config.json", ".config/opencode/opencode.jsonc", ".cline/data/settings/cline_mcp_settings.json") {
			want = append(want, write(filepath.Join(p.Home, name), ""))
		}
		files := Find(p)
		if slices.Sort(want); !slices.Equal(paths(files), want) || slices.ContainsFunc(files, func(f *File) bool { return f.Project != "" }) {
			t.Errorf("%s: found %q", goos, paths(files))
		}
	}
}

func TestFindProjectsAndCautions(t *testing.T) {
	p := place(t)
	root, other, trusted := p.Cwd, p.Cwd+"2", p.Cwd+"3"
	p.Cwd, p.System = filepath.Join(root, "sub"), t.TempDir()
	write(filepath.Join(root, ".git/HEAD"), "")
	want := []string{
		write(filepath.Join(p.Home, ".claude.json"), fmt.Sprintf(`{"projects": {%q: {}}}`, other)),
		write(filepath.Join(p.Home, ".codex/config.toml"), fmt.Sprintf("mcp_servers.merged.url = 'u'\nmcp_servers.alone.url = 'u'\n[projects.%q]", trusted)),
		write(filepath.Join(trusted, ".codex/config.toml"), "mcp_servers.merged.enabled = false"),
		write(filepath.Join(other, ".mcp.json"), `{"mcpServers": {"listed": {"url": "u"}}}`),
		write(filepath.Join(root, ".vscode/mcp.json"), `{"servers": {"boxed": {"command": "c", "sandboxEnabled": true}}}`),
		write(filepath.Join(p.Cwd, "opencode.json"), ""),
	}
	check(os.Symlink(want[5], filepath.Join(root, "opencode.json")))
	if slices.Sort(want); !slices.Equal(paths(Find(p)), want) {
		t.Errorf("found %q", paths(Find(p)))
	}
	cautioned := func() (names string) {
		for _, f := range Find(p) {
			for _, e := range f.Entries {
				if e.Caution != "" {
					names += e.Name + " "
				}
			}
		}
		return names
	}
	if got := cautioned(); got != "merged boxed merged " {
		t.Error(got)
	}
	write(filepath.Join(p.System, "etc/claude-code/managed-settings.json"), `{"allowedMcpServers": [{"serverUrl": "u"}]}`)
	if got := cautioned(); got != "merged boxed listed merged " {
		t.Error(got)
	}
	policy := filepath.Join(p.System, "etc/claude-code/managed-settings")
	check(os.Rename(policy+".json", write(policy+".d/a.txt", "")))
	if got := cautioned(); got != "merged boxed merged " {
		t.Error(got)
	}
	check(os.Rename(policy+".d/a.txt", policy+".d/a.json"))
	if got := cautioned(); got != "merged boxed listed merged " {
		t.Error(got)
	}
}

func TestBackups(t *testing.T) {
	f := open(t, claudeCode, "{}")
	var want []string
	for _, name := range []string{".claude.json.backup", ".claude.json~", ".claude.old.json", ".claude/backups/.claude.json.backup.17"} {
		want = append(want, write(filepath.Join(f.place.Home, name), fixture(claudeCode)))
	}
	write(f.Path+".lock", "")
	if got := f.Backups(); !slices.Equal(paths(got), want) || len(got[0].Entries) != 2 {
		t.Errorf("found %q", paths(got))
	}
}

func TestTrackedRunsNothingOfTheRepository(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	p := place(t)
	p.Env = []string{"PATH=" + os.Getenv("PATH")}
	git := func(args ...string) {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = p.Cwd, append(p.Env, "HOME="+p.Home)
		check(cmd.Run())
	}
	tracked, untracked := write(filepath.Join(p.Cwd, ".cursor/mcp.json"), ""), write(filepath.Join(p.Cwd, ".mcp.json"), "")
	outside, link := write(filepath.Join(p.Home, "file"), ""), filepath.Join(p.Home, "link")
	check(os.Symlink(tracked, link))
	git("init")
	git("add", ".cursor")
	git("config", "core.fsmonitor", "echo >ran; false")
	for path, want := range map[string]bool{tracked: true, link: true, untracked: false, outside: false} {
		if Open(p, cursor.name, path, "").Tracked() != want {
			t.Errorf("%s: want %v", path, want)
		}
	}
	ran := func() bool { _, err := os.Stat(filepath.Join(p.Cwd, "ran")); return err == nil }
	if ran() {
		t.Error("the repository's monitor ran")
	}
	if git("ls-files"); !ran() {
		t.Skip("this git runs no monitor in any case")
	}
}
