//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/scan"
	"github.com/mcpguard/mcpguard/internal/home/config"
)

const (
	userCode, zed    = ".config/Code/User/mcp.json", ".config/zed/settings.json"
	gemini, opencode = ".gemini/settings.json", ".config/opencode/opencode.json"
)

// recorder installs a server that writes down its folder, arguments and variables, one a line.
func (d *desk) recorder(path string) {
	self, _ := os.Executable()
	must(d.T, os.MkdirAll(filepath.Dir(filepath.Join(d.user, path)), 0o700))
	script := fmt.Sprintf("#!/bin/sh\n{ pwd; printf '[%%s]' \"$@\"; echo; env; } >%q\nexec %q plain\n",
		d.user+"/launch", self)
	must(d.T, os.WriteFile(filepath.Join(d.user, path), []byte(script), 0o700)) //nolint:gosec // a program
}

func TestSetupKeepsWhatEachEditorDoesToALaunch(t *testing.T) {
	for name, c := range map[string]struct {
		file, entry     string
		got, not, stays []string
	}{
		"VS Code expands a tilde": {
			file: userCode, entry: `"command": "~/bin/srv", "args": ["~/notes", "~", "~x", "a=~/b"], "cwd": "~/bin"`,
			got: []string{"<HOME>/bin\n[<HOME>/notes][<HOME>][~x][a=~/b]"},
		},
		"VS Code appends to PATH, and unsets a null": {
			file: userCode, entry: `"command": "srv", "env": {"PATH": "<HOME>/bin", "AMBIENT": null, "N": 1}`,
			got: []string{"PATH=/usr/bin:/bin:<HOME>/bin\n", "\nN=1"}, not: []string{"AMBIENT"},
			stays: []string{`"PATH": "<HOME>/bin"`, `"AMBIENT": null`},
		},
		"Claude Code does neither": {
			file:  claude,
			entry: `"command": "${HOME}/bin/srv", "args": ["~/notes"], "env": {"PATH": "/bin:/usr/bin"}`,
			got:   []string{"[~/notes]", "PATH=/bin:/usr/bin\n", "AMBIENT=1"},
		},
		"Cursor splits its command": {
			file: cursor, entry: `"command": "~/bin/srv -y 'a b' --token <TOKEN> ~/x", "args": ["c d"]`,
			got: []string{"[-y][a b][--token][<TOKEN>][<HOME>/x][c d]"},
		},
		"but not a program's path": {
			file: cursor, entry: `"command": "<HOME>/my bin/srv", "args": ["a"]`, got: []string{"\n[a]\n"},
		},
		"Zed gives a lone command to a shell": {
			file: zed, entry: `"command": "~/bin/srv --key=<TOKEN> ~/x"`, got: []string{"[--key=<TOKEN>][<HOME>/x]"},
		},
		"and quotes arguments": {file: zed, entry: `"command": "~/bin/srv", "args": ["~/x"]`, got: []string{"[~/x]"}},
		"Gemini CLI bars variables that load code": {
			file: gemini, entry: `"command": "~/bin/srv", "env": {"NODE_OPTIONS": "-r x", "LEVEL": "1"}`,
			got: []string{"LEVEL=1"}, not: []string{"NODE_OPTIONS"}, stays: []string{"NODE_OPTIONS"},
		},
		"opencode runs itself as Bun": {
			file:  opencode,
			entry: `"type": "local", "command": ["opencode", "x"], "environment": {"PATH": "<HOME>/bin:/usr/bin"}`,
			got:   []string{"BUN_BE_BUN=1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			for _, path := range []string{"bin/srv", "my bin/srv", "bin/opencode"} {
				d.recorder(path)
			}
			key := map[string]string{userCode: "servers", zed: "context_servers", opencode: "mcp"}[c.file]
			if key == "" {
				key = "mcpServers"
			}
			d.put(c.file, fmt.Sprintf(`{%q: {"s": {%s}}}`, key, c.entry))
			cmd := d.command("setup", "--yes")
			cmd.Env = append(cmd.Env, "AMBIENT=1")
			out, _ := cmd.CombinedOutput()
			d.contains(string(out), "ok      s")
			got := strings.NewReplacer(d.user, "<HOME>", d.token, "<TOKEN>").Replace(d.file("launch"))
			d.contains(got, c.got...)
			if slices.ContainsFunc(c.not, func(part string) bool { return strings.Contains(got, part) }) {
				t.Errorf("it got %s", got)
			}
			d.contains(strings.ReplaceAll(d.file(c.file), d.user, "<HOME>"), c.stays...)
			must(t, os.Remove(d.user+"/launch"))
			d.inNoFile(d.token)
			d.run("setup", "--undo", "--yes")
			d.asWritten()
		})
	}
}

func TestSetupFindsEveryFile(t *testing.T) {
	d := newDesk(t)
	var want []string
	for i, c := range [][2]string{
		{".config/Code - Insiders/User/mcp.json", `{"servers": %s}`},
		{"copilot/mcp-config.json", `{"mcpServers": %s}`},
		{".config/devin/config.json", `{"mcpServers": %s}`},
		{"project/.devin/mcp_config.local.json", `{"mcpServers": %s}`},
		{"project/.devin/config.json", `{"mcpServers": %s}`},
		{opencode, `{"mcp": {"timeout": {"startup": 1}, "servers": %s}}`},
		{"project/.opencode/opencode.jsonc", `{"mcp": %s}`},
		{"custom.json", `{"mcp": %s}`},
		{"custom/opencode.json", `{"mcp": %s}`},
		{"cline/data/settings/cline_mcp_settings.json", `{"mcpServers": %s}`},
	} {
		name := fmt.Sprint("s", i)
		entry := `"command": "SELF", "args": ["plain", "` + name + `", "<TOKEN>"]`
		if strings.Contains(c[1], `"mcp"`) {
			entry = `"type": "local", "command": ["SELF", "plain", "` + name + `", "<TOKEN>"]`
		}
		d.put(c[0], fmt.Sprintf(c[1], fmt.Sprintf(`{%q: {%s}}`, name, entry)))
		want = append(want, name)
	}
	cmd := d.command("setup", "--yes", "--project")
	cmd.Dir = d.user + "/project"
	cmd.Env = append(cmd.Env, "COPILOT_HOME="+d.user+"/copilot", "OPENCODE_CONFIG="+d.user+"/custom.json",
		"OPENCODE_CONFIG_DIR="+d.user+"/custom", "CLINE_DIR="+d.user+"/cline")
	out, _ := cmd.CombinedOutput()
	if !slices.Equal(d.serverNames(), want) || strings.Contains(string(out), "Left as") {
		t.Fatalf("the servers are %v:\n%s", d.serverNames(), out)
	}
	d.inNoFile(d.token)
	d.run("setup", "--undo", "--yes")
	d.asWritten()
}

func TestAReasonSpeaksOfTheEditorsFile(t *testing.T) {
	d := newDesk(t)
	d.put(claude, `{"mcpServers": {"host": {"url": "https://${HOST}/mcp"}, "blank": {"command": " "},
		"login": {"url": "https://me:${PW}@a.invalid/mcp"},
		"own": {"url": "https://a.invalid", "headers": {"Host": "b"}}}}`)
	out := d.run("setup", "--yes")
	d.contains(out, "a placeholder before its path", "command is blank", "its headers.Host")
	for _, ours := range []string{" = ", "reference", "${secret", "servers."} {
		if strings.Contains(out, ours) {
			t.Errorf("%q is of our config:\n%s", ours, out)
		}
	}
}

func TestASecondSetupReturnsToTheHardenedServer(t *testing.T) {
	const entry = `{"mcpServers": {"s": {"command": "SELF", "args": ["plain", "pkg"], "env": {"API_TOKEN": "<TOKEN>"}}}}`
	hardened := func(t *testing.T, old, with string) *desk {
		d := newDesk(t)
		d.put(cursor, entry)
		d.run("setup", "--yes")
		text := strings.Replace(d.read(d.home+"/config.toml"), old, with, 1)
		d.writeConfig(strings.TrimPrefix(text, "keystore = \"file\"\n"))
		d.contains(d.run("setup", "--undo", "--yes"), "stays in mcpguard")
		return d
	}
	servers := func(d *desk, want ...string) {
		if d.Helper(); !slices.Equal(d.serverNames(), want) {
			d.Errorf("the servers are %v", d.serverNames())
		}
	}
	for name, change := range map[string][2]string{
		"fewer variables":  {"[servers.s]\n", "[servers.s]\npass_env = []\n"},
		"an exact version": {`"pkg"`, `"pkg@1.2.3"`},
	} {
		t.Run(name, func(t *testing.T) {
			d := hardened(t, change[0], change[1])
			d.contains(d.run("setup", "--yes"), "as you have changed it")
			servers(d, "s")
			d.contains(d.read(d.home+"/config.toml"), change[1])
			d.inNoFile(d.token)
		})
	}
	t.Run("another secret is no way round", func(t *testing.T) {
		d := hardened(t, `"pkg"`, `"pkg@1.2.3"`)
		d.put(cursor, strings.Replace(entry, "TOKEN>", "PASSWORD>", 1))
		d.contains(d.run("setup", "--yes"), "mcpguard secret set")
		servers(d, "s")
	})
	t.Run("another program is another server", func(t *testing.T) {
		d := hardened(t, `"pkg"`, `"pkg@1.2.3"`)
		d.put(cursor, strings.Replace(entry, "pkg", "other", 1))
		d.run("setup", "--yes")
		servers(d, "s", "s-cursor")
	})
}

func TestSetupCarriesOAuthAndTransportOver(t *testing.T) {
	const url, secret = `"http://127.0.0.1:1/mcp"`, "${secret:s-client-secret}" //nolint:gosec // a reference
	for name, c := range map[string]struct {
		file, entry, transport string
		want                   config.OAuth
	}{
		"Claude Code": {
			claude, `"type": "http", "url": URL, "oauth": {"clientId": "id", "callbackPort": 3118, "scopes": "a b"}`,
			"http", config.OAuth{ClientID: "id", Redirect: "http://localhost:3118/callback", Scopes: []string{"a", "b"}},
		},
		"Cursor": {
			cursor, `"url": URL, "auth": {"CLIENT_ID": "id", "CLIENT_SECRET": "<PASSWORD>", "scopes": ["a"]}`, "",
			config.OAuth{
				ClientID: "id", ClientSecret: secret, Redirect: "http://localhost:8787/callback", Scopes: []string{"a"},
			},
		},
		"VS Code": {
			userCode, `"type": "http", "url": URL, "oauth": {"clientId": "id"}`, "",
			config.OAuth{ClientID: "id", Redirect: "http://127.0.0.1:33418/"},
		},
		"Gemini CLI": {
			gemini, `"type": "sse", "url": URL, "oauth": {"clientId": "id", "clientSecret": "$S",
				"redirectUri": "http://localhost:7/cb", "issuer": "https://id.test"}`, "sse",
			config.OAuth{ //nolint:gosec // a reference
				ClientID: "id", ClientSecret: "${env:S}", Redirect: "http://localhost:7/cb", Issuer: "https://id.test",
			},
		},
		"opencode": {
			opencode, `"type": "remote", "url": URL, "oauth": {"client_id": "id", "scope": "a"}`, "",
			config.OAuth{ClientID: "id", Redirect: "http://127.0.0.1:19876/mcp/oauth/callback", Scopes: []string{"a"}},
		},
		"Cline": {".cline/data/settings/cline_mcp_settings.json", `"url": URL`, "sse", config.OAuth{}},
		"a header": {
			cursor, `"url": URL, "auth": {"CLIENT_ID": "id"}, "headers": {"Authorization": "x"}`, "", config.OAuth{},
		},
		"mcp-remote": {
			windsurf, `"command": "npx", "args": ["mcp-remote", URL, "9696", "--host", "127.0.0.1",
				"--transport", "sse-only",
				"--static-oauth-client-info", "{\"client_id\":\"id\",\"client_secret\":\"<PASSWORD>\"}",
				"--static-oauth-client-metadata", "{\"scope\":\"a\"}"]`, "sse",
			config.OAuth{
				ClientID: "id", ClientSecret: secret, Scopes: []string{"a"},
				Redirect: "http://127.0.0.1:9696/oauth/callback",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			key := map[string]string{userCode: "servers", opencode: "mcp"}[c.file]
			if key == "" {
				key = "mcpServers"
			}
			entry := strings.Replace(c.entry, "URL", url, 1)
			d.put(c.file, fmt.Sprintf(`{%q: {"s": {"disabled": true, %s}}}`, key, entry))
			if strings.Contains(c.entry, "<PASSWORD>") {
				d.contains(d.fails("scan"), "plaintext")
			}
			d.run("setup", "--yes", "s")
			cfg, err := config.Load(d.home + "/config.toml")
			must(t, err)
			if got := cfg.Servers["s"].Launch; !reflect.DeepEqual(got.OAuth, c.want) || got.Transport != c.transport {
				t.Errorf("got %+v", got)
			}
			d.inNoFile(d.password)
			d.run("setup", "--undo", "--yes")
			d.asWritten()
		})
	}
	t.Run("one editor's transport makes no second server", func(t *testing.T) {
		d := newDesk(t)
		d.put(claude, `{"mcpServers": {"s": {"url": `+url+`, "disabled": true}}}`)
		d.put(codex, "[mcp_servers.s]\nenabled = false\nurl = "+url+"\n")
		d.run("setup", "--yes")
		if d.contains(d.read(d.home+"/config.toml"), `transport = "http"`); len(d.serverNames()) != 1 {
			t.Errorf("the servers are %v", d.serverNames())
		}
		d.run("setup", "--undo", "--yes")
		d.asWritten()
	})
}

func TestAWholePasswordMoves(t *testing.T) {
	d := newDesk(t)
	d.put(cursor, `{"mcpServers": {"s": {"command": "SELF", "args": ["plain", "UID=sa;PWD={a;<PASSWORD>}"],
		"env": {"DATABASE_URL": "postgresql://app:p@ss#<PASSWORD>@db.test:5432/shop"}}}}`)
	before := d.launches()
	d.run("setup", "--yes")
	d.inNoFile(d.password)
	d.worksAs(before)
	d.run("setup", "--undo", "--yes")
	d.asWritten()
}

func TestUndoOfAPasswordThatTheFirstReleaseCut(t *testing.T) {
	d := newDesk(t)
	const entry = `{"command":"SELF","args":["plain"],"env":{"DATABASE_URL":"postgres://app:p@ss#w@db/x"}}`
	d.put(cursor, `{"mcpServers":{"s":`+entry+`}}`)
	d.run("setup", "--yes")
	self, _ := os.Executable()
	d.keepAsVersion1(strings.Replace(entry, "SELF", self, 1), field(d.file(cursor), "mcpServers", "s"))
	must(t, d.keystore().Set(d.Context(), "s-password", "p"))
	text := strings.Replace(d.read(d.home+"/config.toml"), "}@db", "}@ss#w@db", 1)
	d.writeConfig(strings.TrimPrefix(text, "keystore = \"file\"\n"))
	d.run("setup", "--undo", "--yes")
	d.contains(d.file(cursor), "app:p@ss#w@db")
}

func TestScanReadsCommentsAndDefaults(t *testing.T) {
	d := newDesk(t)
	d.put(cursor, `{"mcpServers": {
		// "new": {"env": {"API_TOKEN": "${env:T}"}},
		/* "old": {"command": "x",
		"env": {"DB_PASSWORD": "tiger"}} */
	}}`)
	d.put(codex, "model = '# TOKEN=no'\n# it was <TOKEN>\n")
	d.put(claude, `{"mcpServers": {"s": {"command": "mcpguard", "args": ["connect", "s", "--", "${API_KEY:-tiger}"],
		"env": {"A": "${B:-<TOKEN>}", "DB_PASSWORD": "${C:-tiger}", "LEVEL": "${D:-debug}", "TOKEN": "${E}"}}}}`)
	d.writeConfig("# env = { API_KEY = \"tiger\" }\n")
	out := d.fails("scan", "--json")
	var report scan.Report
	must(t, json.NewDecoder(strings.NewReader(out)).Decode(&report))
	var got []string
	for _, f := range report.Findings {
		if f.Kind == "plaintext" {
			got = append(got, fmt.Sprint(filepath.Base(f.Place), ":", f.Line, " ", f.Subject))
		}
	}
	want := []string{
		".claude.json:1 s.args[3]", ".claude.json:1 s.env.A", ".claude.json:1 s.env.DB_PASSWORD",
		"config.toml:2 comment.API_KEY", "config.toml:2 comment.token", "mcp.json:4 comment.DB_PASSWORD",
	}
	if slices.Sort(got); !slices.Equal(got, want) || strings.Contains(out, d.token) || strings.Contains(out, "tiger") {
		t.Errorf("got %q", got)
	}
}
