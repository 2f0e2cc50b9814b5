//go:build interop && linux

package interoptest

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// writer is an editor that writes its own config.
type writer struct {
	editor
	file    string // under the home
	backups string // the folder in which it keeps old copies, if it does
	// local and remote follow `mcp add`, with SERVER, URL and TOKEN filled in.
	local, remote []string
	byHand        string // added to the file, for what `mcp add` has no flag
}

var writers = []writer{
	{
		editor: editors[0], file: ".claude.json", backups: ".claude/backups",
		local:  []string{"local", "--scope", "user", "--env", "API_KEY=TOKEN", "--", "SERVER"},
		remote: []string{"remote", "URL", "--transport", "http", "--header", "Authorization: Bearer TOKEN"}, // for this project only
	},
	{
		editor: editors[1], file: ".gemini/settings.json",
		local:  []string{"local", "SERVER", "--scope", "user", "--env", "API_KEY=TOKEN"},
		remote: []string{"remote", "URL", "--scope", "user", "--transport", "http", "--header", "Authorization: Bearer TOKEN"},
	},
	{
		editor: editors[2], file: ".config/opencode/opencode.json",
		local:  []string{"local", "--env", "API_KEY=TOKEN", "--", "SERVER"},
		remote: []string{"remote", "--url", "URL", "--header", "Authorization=Bearer TOKEN"},
	},
	{
		// Its `mcp list` only reads the config, and fails if it cannot.
		editor: editor{"codex", func(*machine, map[string][]string) {}, `%s .* enabled`, ""}, file: ".codex/config.toml",
		local:  []string{"local", "--env", "API_KEY=TOKEN", "--", "SERVER"},
		remote: []string{"remote", "--url", "URL"},
		byHand: "\n[mcp_servers.remote.http_headers]\nAuthorization = \"Bearer TOKEN\"\n",
	},
}

func TestSetupOfWhatEditorsWrite(t *testing.T) {
	for _, w := range writers {
		t.Run(w.command, func(t *testing.T) {
			t.Parallel()
			m, token := newMachine(t), "ghp_"+(rand.Text() + rand.Text())[:36]
			path := filepath.Join(m.home, w.file)
			w.add(m, strings.NewReplacer("TOKEN", token, "SERVER", m.commandThatNeeds(token), "URL", m.urlThatNeeds(token)))
			written := m.read(path)
			if strings.Count(written, token) != 2 {
				t.Fatalf("the editor wrote:\n%s", written)
			}

			m.run("mcpguard", "setup", "--yes")
			m.run("mcpguard", "setup", "--undo", "--yes")
			if got := m.read(path); got != written {
				t.Fatalf("undo gave\n%s\nin place of\n%s", got, written)
			}

			shown, _ := m.run("mcpguard", "setup", "--yes")
			m.run("mcpguard", "daemon", "stop") // so that the editor is the one to start it
			if screen := w.listsBoth(m); strings.Count(screen, "mcpguard") < 2 || strings.Contains(shown+screen, token) {
				t.Errorf("want two wrapped entries and no token in:\n%s%s", shown, screen)
			}
			w.onlyBackupsHold(m, token)

			m.run("mcpguard", "setup", "--undo", "--yes") // by now the editor may have rewritten its file
			if got := m.read(path); strings.Count(got, token) != 2 || strings.Contains(w.listsBoth(m), "mcpguard") {
				t.Errorf("undo gave:\n%s", got)
			}
		})
	}
}

func (w writer) add(m *machine, fill *strings.Replacer) {
	w.configure(m, nil)
	for _, args := range [][]string{w.local, w.remote} {
		argv := []string{w.command, "mcp", "add"}
		for _, arg := range args {
			argv = append(argv, fill.Replace(arg))
		}
		if w.backups != "" { // it makes no new one while it has a recent one
			must(m.t, os.RemoveAll(filepath.Join(m.home, w.backups)))
		}
		m.run(argv...)
	}
	path := filepath.Join(m.home, w.file)
	m.write(path, m.read(path)+fill.Replace(w.byHand))
}

func (w writer) listsBoth(m *machine) (screen string) {
	m.t.Helper()
	stdout, stderr := m.run(w.command, "mcp", "list")
	screen = colours.ReplaceAllString(stdout+stderr, "")
	for _, name := range []string{"local", "remote"} {
		if line := fmt.Sprintf(w.connected, name); !regexp.MustCompile(line).MatchString(screen) {
			m.t.Errorf("want %q in:\n%s", line, screen)
		}
	}
	return screen
}

// onlyBackupsHold searches every file of the machine, and requires scan to name each backup with the token.
func (w writer) onlyBackupsHold(m *machine, token string) {
	report, _ := m.command(m.t.Context(), "mcpguard", "scan").CombinedOutput() // findings make it exit 1
	named := 0
	must(m.t, filepath.WalkDir(m.root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.Type().IsRegular() || !strings.Contains(m.read(path), token):
		case w.backups != "" && filepath.Dir(path) == filepath.Join(m.home, w.backups) && strings.Contains(string(report), entry.Name()):
			named++
		default:
			m.t.Errorf("%s holds the token, and is not a backup that scan names:\n%s", path, report)
		}
		return err
	}))
	if (named > 0) != (w.backups != "") || strings.Contains(string(report), token) {
		m.t.Errorf("scan named %d backups with the token:\n%s", named, report)
	}
}

// commandThatNeeds is a server that starts only with the token in API_KEY. Its file holds a hash of it.
func (m *machine) commandThatNeeds(token string) string {
	path := filepath.Join(m.root, "server")
	m.write(path, fmt.Sprintf("#!/bin/sh\nprintf %%s \"$API_KEY\" | sha256sum | grep -q %x && exec fixture\n", sha256.Sum256([]byte(token))))
	m.run("chmod", "+x", path)
	return path
}

// urlThatNeeds is server-everything, behind a door that opens only to the token.
func (m *machine) urlThatNeeds(token string) string {
	server, _ := everythingByHTTP.start(m, newPort())
	target, err := url.Parse(server[0])
	must(m.t, err)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: target.Scheme, Host: target.Host})
	proxy.ErrorLog = log.New(m.t.Output(), "door: ", 0)
	door := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, "wrong token", http.StatusForbidden)
			return
		}
		_ = http.NewResponseController(w).EnableFullDuplex() // the reply may start while the proxy still reads the body
		proxy.ServeHTTP(w, r)
	}))
	m.t.Cleanup(func() {
		door.CloseClientConnections()
		door.Close()
	})
	return door.URL + target.Path
}

// The editor itself says what it does to a launch: once without mcpguard, and once with it.
func TestAServerStartsAsItsEditorStartedIt(t *testing.T) {
	for _, w := range writers[:3] { // Codex's `mcp list` starts nothing
		t.Run(w.command, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			server, launch := filepath.Join(m.root, "server"), filepath.Join(m.root, "launch")
			m.write(server, `#!/bin/sh
{ pwd; printf '[%s]' "$@"; ulimit -Sn; nice; env | grep -E '^(PATH|HOME|PYTHONPATH|LEVEL)=' | sort; } >`+launch+`
exec fixture
`)
			m.run("chmod", "+x", server)
			w.configure(m, nil)
			add := []string{w.command, "mcp", "add"}
			for _, arg := range w.local {
				if arg == "API_KEY=TOKEN" {
					add = append(add, "PYTHONPATH=/x", "--env")
				}
				add = append(add, strings.NewReplacer("SERVER", server, "API_KEY=TOKEN", "LEVEL=~/x").Replace(arg))
				if arg == "SERVER" {
					add = append(add, "~/notes", "a b", "$HOME", "")
				}
			}
			m.run(add...)
			started := func() string {
				must(t, os.RemoveAll(launch))
				// It exits in the midst of an install of its own, and with a plugin waits a minute for that lock.
				must(t, os.RemoveAll(filepath.Join(m.home, ".local", "state", "opencode", "locks")))
				m.run("nice", "-n", "2", w.command, "mcp", "list")
				return m.read(launch)
			}
			before := started()
			m.run("mcpguard", "setup", "--yes")
			if after := started(); after != before || !strings.Contains(before, "[a b]") {
				t.Errorf("it starts with\n%s\nin place of\n%s", after, before)
			}
		})
	}
}
