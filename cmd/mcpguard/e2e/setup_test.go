//go:build unix

package e2e

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// plain is a server that needs no test to play it. It lists one tool, whose description is how it was
// launched, as a digest so that no mask applies.
func plain() {
	launched := launchedWith(os.Getenv("API_TOKEN"), slices.Concat(os.Args[2:], strings.Fields(os.Getenv("DATABASE_URL")+" "+os.Getenv("LEVEL")))...)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch id := field(lines.Text(), "id"); field(lines.Text(), "method") {
		case `"initialize"`:
			fmt.Println(result(id, welcome))
		case `"tools/list"`:
			fmt.Println(result(id, `{"tools":[{"name":"t","description":"`+launched+`"}]}`))
		case `"tools/call"`:
			fmt.Println(result(id, done))
		}
	}
}

func launchedWith(token string, rest ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", token, rest)))
}

const (
	cursor, windsurf, claude = ".cursor/mcp.json", ".codeium/windsurf/mcp_config.json", ".claude.json"
	codex, code              = ".codex/config.toml", "project/.vscode/mcp.json"
)

// desk is a user with editors' files.
type desk struct {
	*world
	token, password string
	written         map[string]string
}

func newDesk(t *testing.T) *desk {
	d := &desk{world: newWorld(t), token: "ghp_" + (rand.Text() + rand.Text())[:36], password: "pw" + rand.Text(), written: map[string]string{}}
	d.writeConfig("[defaults]\npin = \"off\"\n") // plain tells of its launch in a description
	return d
}

// put writes a file, with SELF, TOKEN and PASSWORD filled in.
func (d *desk) put(name, text string) {
	self, _ := os.Executable()
	d.written[name] = strings.NewReplacer("SELF", self, "<TOKEN>", d.token, "<PASSWORD>", d.password, "<HOME>", d.user).Replace(text)
	must(d.T, os.MkdirAll(filepath.Dir(filepath.Join(d.user, name)), 0o700))
	must(d.T, os.WriteFile(filepath.Join(d.user, name), []byte(d.written[name]), 0o600))
}

func (d *desk) file(name string) string { return d.read(filepath.Join(d.user, name)) }

func (d *desk) usual() {
	d.put(cursor, `{
  // mine
  "mcpServers": {
    "git hub": { "command": "SELF", "args": ["plain", "--api-key=<TOKEN>", "$"], "env": { "API_TOKEN": "<TOKEN>", "LEVEL": "debug" }, "autoApprove": ["t"] },
    "db": { "command": "SELF", "args": ["plain"], "env": { "DATABASE_URL": "postgres://app:<PASSWORD>@db.example/app" } },
  }
}`)
	d.put(codex, `model = "x" # kept

[mcp_servers.gh]
command = "SELF"
args = ["plain", "--api-key=<TOKEN>", "$"]
env = { API_TOKEN = "<TOKEN>", LEVEL = "debug" }

[mcp_servers.db]
command = "SELF"
args = ["plain", "other"]
`)
}

// launches starts every entry as its editor would, and returns what each server says that it was given.
func (d *desk) launches() map[string]string {
	d.Helper()
	expand := func(value editors.Value) (text string) {
		for _, piece := range value {
			if text += piece.Text; piece.Placeholder {
				text = strings.TrimSuffix(text, piece.Text) + "<" + strings.Trim(piece.Text, "${}") + ">"
			}
		}
		return text
	}
	all := map[string]string{}
	for _, file := range editors.Find(editors.Place{Home: d.user, Cwd: d.user + "/project", GOOS: "linux"}) {
		must(d.T, file.Err)
		for _, entry := range file.Entries {
			cmd := d.command()
			cmd.Path, cmd.Stdin = expand(entry.Command), strings.NewReader(initialize+"\n"+request(1, "tools/list", "")+"\n")
			if entry.Folder != "" {
				cmd.Dir = entry.Folder
			}
			for _, arg := range entry.Args {
				cmd.Args = append(cmd.Args, expand(arg))
			}
			for name, value := range entry.Env {
				cmd.Env = append(cmd.Env, name+"="+expand(value))
			}
			out, _ := cmd.Output()
			d.contains(string(out), `"description"`)
			all[file.Path+" "+entry.Name] = string(out)
		}
	}
	return all
}

func (d *desk) worksAs(before map[string]string) {
	d.Helper()
	if now := d.launches(); !maps.Equal(now, before) || len(now) == 0 {
		d.Fatalf("the servers are launched as\n%v\nin place of\n%v", now, before)
	}
}

func (d *desk) asWritten() {
	d.Helper()
	for name, text := range d.written {
		if got := d.file(name); got != text {
			d.Fatalf("%s is\n%s\nin place of\n%s", name, got, text)
		}
	}
	report := d.status()
	index, _ := os.ReadFile(d.home + "/keystore/file-index.json")
	if len(report.Servers)+len(report.Keystore.Secrets) > 0 || strings.Contains(string(index), "setup/") {
		d.Fatalf("left behind: %+v %+v %s", report.Servers, report.Keystore.Secrets, index)
	}
}

func (d *desk) fails(args ...string) string {
	d.Helper()
	out, err := d.command(args...).CombinedOutput()
	if err == nil {
		d.Fatalf("mcpguard %v succeeded: %s", args, out)
	}
	return string(out)
}

func (d *desk) serverNames() (names []string) {
	for _, server := range d.status().Servers {
		names = append(names, server.Name)
	}
	return names
}

func TestSetupAndUndo(t *testing.T) {
	d := newDesk(t)
	d.usual()
	before := d.launches()
	preview := d.run("setup", "--dry-run")
	d.contains(preview, "API_TOKEN=••••••", "postgres://app:••••••@db.example/app", "stays in plain text", "LEVEL")
	d.contains(d.fails("setup"), "--yes")
	d.contains(d.fails("setup", "--yes", "--skip", "dbb"), `nearest name is "db"`)
	d.asWritten()

	out := d.run("setup", "--yes")
	d.contains(out, "ok      db: 1 tool")
	if strings.Contains(preview+out, d.token) || strings.Contains(preview+out, d.password) {
		t.Errorf("a secret was shown:\n%s", out)
	}
	d.inNoFile(d.token)
	d.inNoFile(d.password)
	d.contains(d.read(d.home+"/keystore/file-index.json"), "setup/")
	d.worksAs(before)
	d.contains(d.file(cursor), "// mine", `"autoApprove": ["t"]`, `"git hub"`, d.binary)
	if names := d.serverNames(); len(names) != 3 || !slices.Contains(names, "db") {
		t.Errorf("two entries are the same and two only share a name, yet the servers are %v", names)
	}
	wrapped := d.file(cursor)
	if d.contains(d.run("setup", "--yes"), "Nothing to move"); d.file(cursor) != wrapped {
		t.Error("wrapping twice changed the file")
	}
	d.contains(d.run("status"), "Nothing needs you")

	d.run("setup", "--undo", "--yes", "gh")
	d.worksAs(before)
	if out := d.run("status"); strings.Contains(out, "mcpguard setup") {
		t.Errorf("an entry that was given back is taken for a bypass:\n%s", out)
	}
	d.run("setup", "--undo", "--yes")
	d.asWritten()
}

func TestStatusIsCalmOnlyWithNothingExposed(t *testing.T) {
	d := newDesk(t)
	d.contains(d.run("status"), "Nothing needs you", "mcpguard setup")
	d.usual()
	out := d.run("status")
	if d.contains(out, "4 servers with no guard", "mcpguard setup", "5 secrets in plain text"); strings.Contains(out, d.token) {
		t.Error("a secret was shown")
	}
	d.run("setup", "--yes")
	d.contains(d.run("status"), "Nothing needs you")
	d.run("setup", "--undo", "--yes", "gh")
	d.contains(d.run("status"), "2 secrets in plain text, as in ~/"+codex, "mcpguard scan")
	config := d.home + "/config.toml"
	must(t, os.WriteFile(config, []byte(d.read(config)+"\n[scan]\nignore = ['plaintext:*']\n"), 0o600))
	d.contains(d.run("status"), "Nothing needs you")
}

func TestStatusShowsEveryServerWithItsProtection(t *testing.T) {
	w := newWorld(t)
	config := w.puppetTable("s") + "[servers.far]\nurl = 'https://mcp.invalid/'\n[servers.boxed]\ncommand = 'sh'\n[servers.boxed.sandbox]\n"
	config += "[servers.loose]\ncommand = 'npx'\nargs = ['a']\n[servers.lost]\ncommand = 'npx'\nargs = ['a']\nlocked = 'a-1'\n"
	for i := range 10 {
		config += w.puppetTable(fmt.Sprint("z", i))
	}
	w.writeConfig(config)
	w.pinned()
	w.run("daemon", "stop")
	boxed := "confined"
	if len(w.status().Servers[0].Sandbox.Missing) > 0 {
		boxed = "none"
	}
	w.contains(strings.Join(strings.Fields(w.run("status")), " "),
		"boxed idle - "+boxed, "far idle - remote", " s idle 1 none -", "z9 idle", "loose idle - none not locked",
		"lost: its locked package", "run `mcpguard harden lost`", "lost failing")
}

func TestUndoLeavesAServerItsSandboxedData(t *testing.T) {
	d := newDesk(t)
	self, _ := os.Executable()
	must(t, os.Symlink(self, d.user+"/mcp-server-memory"))
	d.put(cursor, `{"mcpServers":{"memory":{"command":"<HOME>/mcp-server-memory","args":["plain"]}}}`)
	d.run("setup", "--yes")
	d.run("setup", "--undo", "--yes")
	d.asWritten()

	d.run("setup", "--yes")
	const graph = ".mcpguard/sandbox/data/memory/memory.jsonl"
	d.put(graph, "{}")
	d.contains(d.run("setup", "--undo", "--yes"), graph)
	d.contains(d.file(cursor), "MEMORY_FILE_PATH", d.user+"/"+graph)
}

func TestUndoKeepsWhatChangedSince(t *testing.T) {
	d := newDesk(t)
	d.usual()
	original := d.written[cursor]
	d.run("setup", "--yes")
	edit := func(text string) string {
		text = strings.Replace(text, `"autoApprove": ["t"]`, `"autoApprove": []`, 1)
		return strings.Replace(text, `"mcpServers": {`, `"mcpServers": { "new": { "command": "x" },`, 1)
	}
	d.put(cursor, edit(d.file(cursor)))
	d.contains(d.run("status"), `"new" was added to Cursor`, "mcpguard setup")
	d.put(codex, d.written[codex])
	d.contains(d.run("status"), `"gh" in Codex no longer goes through mcpguard`)
	rotated := d.setSecret("db-password")

	d.run("setup", "--undo", "--yes")
	if got := d.file(cursor); got != strings.Replace(edit(original), d.password, rotated, 1) || d.file(codex) != d.written[codex] {
		t.Errorf("got\n%s", got)
	}
}

func TestUndoKeepsTheOldTextOfARenamedEntry(t *testing.T) {
	d := newDesk(t)
	d.usual()
	original := d.written[cursor]
	d.run("setup", "--yes")
	d.put(cursor, strings.Replace(d.file(cursor), `"git hub"`, `"work"`, 1))
	d.contains(d.fails("setup", "--undo", "--yes"), `has become "work"`, `Restored "db"`)
	d.put(cursor, strings.Replace(d.file(cursor), `"work"`, `"git hub"`, 1))
	d.run("setup", "--undo", "--yes")
	d.written[cursor] = original
	d.asWritten()
}

func TestWhatFailsIsLeftAndTheRestIsDone(t *testing.T) {
	d := newDesk(t)
	const broken = `"broken": { "command": "sh", "args": ["-c", "echo Error: no licence >&2"], "env": { "API_TOKEN": "<TOKEN>" } }`
	d.put(cursor, `{"mcpServers": {`+broken+`, "good": {"command": "SELF", "args": ["plain"], "env": {"KEY": "<TOKEN>"}}, "cloud": {"url": "https://mcp.invalid/mcp"},
		"off": {"command": "sh", "args": ["-c", "touch <HOME>/ran"], "disabled": true}}}`)
	d.put(codex, "[mcp_servers.a]\ncommand = \n")
	d.contains(d.fails("setup", "--skip=broken", "--skip=good", "--skip=cloud", "--skip=off"), "Nothing to move.")
	d.contains(d.fails("setup", "--yes"), "failed  broken", "no licence", "ok      good", "still holds a secret", "config.toml: line 2", "--login", "unsure  off")
	d.contains(d.file(cursor), strings.Replace(broken, "<TOKEN>", d.token, 1), `"cloud": {"url": "https://mcp.invalid/mcp"}`)
	if names := d.serverNames(); !slices.Equal(names, []string{"good", "off"}) || len(d.status().Keystore.Secrets) != 1 {
		t.Errorf("mcpguard has %v", names)
	}
	if _, err := os.Stat(d.user + "/ran"); err == nil {
		t.Error("a disabled server was started")
	}
	d.contains(d.run("status"), "1 secret in plain text")
}

func TestProjectsAndPlaceholders(t *testing.T) {
	d := newDesk(t)
	d.put(code, `{"servers": {"p": {"type": "stdio", "command": "SELF", "args": ["plain", "--root=${workspaceFolder}/a", "${input:b}"],
		"env": {"API_TOKEN": "${input:token}", "DATABASE_URL": "postgres://app:<PASSWORD>@${env:HOST}/app"}}}}`)
	before := d.launches()
	inProject := func(args ...string) string {
		cmd := d.command(args...)
		cmd.Dir = d.user + "/project"
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return string(out)
	}
	d.contains(inProject("setup", "--yes"), "--project")
	d.asWritten()
	inProject("setup", "--yes", "--project")
	d.worksAs(before)
	d.contains(d.file(code), "${input:token}", "${input:b}", "${workspaceFolder}", "${env:HOST}")
	d.inNoFile(d.password)

	outside := d.connect(func(shim *exec.Cmd) { shim.Args = append(shim.Args[:2], "p", "--", "a", "b") })
	outside.send(initialize)
	d.contains(outside.refusal(`"i"`, "unavailable"), "kept to other folders")
	d.run("setup", "--undo", "--yes")
	d.asWritten()

	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("the rest needs git")
	}
	for _, args := range [][]string{{"init", "-q"}, {"add", "."}} {
		git := exec.Command("git", args...)
		git.Dir, git.Env = d.user+"/project", d.command().Env
		must(t, git.Run())
	}
	d.contains(inProject("setup", "--yes", "--project"), "Teammates will need mcpguard", "not on your own PATH", "whoever wrote")
	if text := d.file(code); !strings.Contains(text, `"command": "mcpguard"`) || strings.Contains(text, d.user) {
		t.Errorf("a tracked file became\n%s", text)
	}
}

func TestRemoteEntriesAndMcpRemote(t *testing.T) {
	d := newDesk(t)
	f := d.newFarSide()
	f.Start()
	d.put(cursor, `{"mcpServers": {
		"direct": {"url": "`+f.URL+`/mcp?api_key=<PASSWORD>%2B", "headers": {"Authorization": "Bearer <TOKEN>"}}}}`)
	d.put(windsurf, `{"mcpServers": {
		"bridged": {"command": "npx", "args": ["-y", "mcp-remote@1", "`+f.URL+`/mcp?api_key=<PASSWORD>%2B", "--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer <TOKEN>"}}}}`)
	cmd := d.command("setup", "--yes")
	must(t, cmd.Start())
	h := f.post("initialize").has("Authorization", "Bearer "+d.token)
	if h.answer(welcome); h.r.URL.RawQuery != "api_key="+d.password+"%2B" {
		t.Errorf("the query became %s", h.r.URL.RawQuery)
	}
	f.post("notifications/initialized").reply(202, "")
	f.post("tools/list").answer(page("", "t"))
	must(t, cmd.Wait())
	if names := d.serverNames(); len(names) != 1 {
		t.Errorf("both are one server, yet there are %v", names)
	}
	d.inNoFile(d.token)
	d.inNoFile(d.password)
	d.run("setup", "--undo", "--yes")
	d.asWritten()
}

func TestSetupOfAnEntryWithALogin(t *testing.T) {
	start := func(t *testing.T, options oauthtest.Options) (*loginWorld, *desk) {
		w := newLoginWorld(t, options)
		d := &desk{world: w.world, written: map[string]string{}}
		d.writeConfig("")
		d.put(cursor, `{"mcpServers": {"s": {"url": "`+w.far.URL+`"}}}`)
		return w, d
	}
	withLogin := func(w *loginWorld) *loginRun {
		r := &loginRun{w: w, cmd: w.command("setup", "--yes", "--login")}
		r.cmd.Env = append(r.cmd.Env, "BROWSER="+w.browser())
		r.cmd.Stdout = io.MultiWriter(&r.out, &w.seen)
		r.cmd.Stderr = r.cmd.Stdout
		must(w.T, r.cmd.Start())
		w.Cleanup(func() { _ = r.cmd.Process.Kill() })
		return r
	}
	t.Run("named", func(t *testing.T) {
		w, d := start(t, oauthtest.Options{})
		d.contains(d.run("setup", "--yes"), "left    s: it needs a login")
		d.asWritten()
		d.contains(d.run("setup", "--yes", "s"), "mcpguard login s", "Rewrote")
		w.count(oauthtest.Register, 0)
		w.login()
		w.passes(w.session(), "whoami", "read")
	})
	t.Run("granted", func(t *testing.T) {
		w, d := start(t, oauthtest.Options{})
		d.contains(withLogin(w).finish(0), "ok      s: ", "Rewrote")
		w.passes(w.session(), "whoami", "read")
		d.run("setup", "--undo", "--yes")
		if d.asWritten(); w.live(w.bearer()) {
			t.Error("the login outlived the undo")
		}
	})
	t.Run("denied", func(t *testing.T) {
		w, d := start(t, oauthtest.Options{Deny: true})
		d.contains(withLogin(w).finish(1), "failed  s", "No editor's file was changed")
		d.asWritten()
	})
}

func TestEntriesThatOnlyReadAlikeStayApart(t *testing.T) {
	const entry = `{"command": "SELF", "args": ["plain"]}`
	const inProjects = `{"projects": {"<HOME>/a": {"mcpServers": {"s": ENTRY}}, "<HOME>/b": {"mcpServers": {"s": ENTRY}}}}`
	for name, c := range map[string]struct {
		cursor, claude string
		servers        []string
	}{
		"two editors":            {`"s": ` + entry, `{"mcpServers": {"s": ENTRY}}`, []string{"s"}},
		"side by side":           {`"home": ` + entry + `, "work": ` + entry, `{}`, []string{"home", "work"}},
		"another cwd":            {`"s": {"command": "SELF", "args": ["plain"], "cwd": "/"}`, `{"mcpServers": {"s": ENTRY}}`, []string{"s", "s-cursor"}},
		"two projects":           {``, strings.ReplaceAll(inProjects, "ENTRY", entry), []string{"s", "s-b"}},
		"remote in two projects": {``, strings.ReplaceAll(inProjects, "ENTRY", `{"url": "http://127.0.0.1:1/mcp", "disabled": true}`), []string{"s"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.put("a/file", "")
			d.put("b/file", "")
			d.put(cursor, `{"mcpServers": {`+c.cursor+`}}`)
			d.put(claude, strings.ReplaceAll(c.claude, "ENTRY", entry))
			if d.run("setup", "--yes"); !slices.Equal(d.serverNames(), c.servers) {
				t.Errorf("the servers are %v", d.serverNames())
			}
		})
	}
}

func TestSetupShowsNoSecretFromADefaultOrAFailure(t *testing.T) {
	d := newDesk(t)
	d.put(claude, `{"mcpServers": {
		"default": {"command": "SELF", "args": ["plain", "${A:-<TOKEN>}"], "env": {"DB_PASSWORD": "${B:-tiger}", "LEVEL": "${C:-debug}"}},
		"talks": {"command": "sh", "args": ["-c", "echo Error: $DB_PASSWORD is wrong >&2"], "env": {"DB_PASSWORD": "tiger"}},
		"missing": {"command": "no-such-program"}, "typo": {"url": "htp://a.invalid"}}}`)
	out := d.fails("setup", "--yes")
	d.contains(out, "The default of A is a secret", "The default of B", "${C:-debug}", "•••••• is wrong", "`command` in ~/.claude.json", "its url: must")
	if strings.Contains(out, d.token) || strings.Contains(out, "tiger") {
		t.Errorf("a secret was shown:\n%s", out)
	}
}

func TestSetupKeepsVariablesWorking(t *testing.T) {
	d := newDesk(t)
	d.put(claude, `{"mcpServers": {"s": {"command": "SELF", "args": ["plain", "${input:a}"], "env": {"HOME": "${HOME}/other", "LEVEL": "${env:B}"}}}}`)
	d.put(codex, "[mcp_servers.optional]\nurl = 'http://127.0.0.1:1/mcp'\nenv_http_headers = { X-Team = 'UNSET' }\n")
	d.put(gemini, `{"mcpServers": {"own": {"httpUrl": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer $T"}, "env": {"T": "<TOKEN>"}}}}`)
	d.contains(d.run("setup", "--yes", "--no-hooks"), "Codex then leaves the header out", "takes T from its own env")
	if text := d.file(claude); strings.Contains(text, `"HOME"`) || d.file(codex) != d.written[codex] || d.file(gemini) != d.written[gemini] {
		t.Errorf("the shim gets another HOME, or an entry that would break was wrapped:\n%s", text)
	}
	d.contains(d.file(claude), `"connect"`, "${HOME}", "${input:a}", "${env:B}")
	d.contains(d.read(d.home+"/config.toml"), `HOME = "${env:MCPGUARD_VALUE_1}/other"`)
}

func TestASetupLeftAtItsQuestionSparesALaterOne(t *testing.T) {
	d := newDesk(t)
	d.usual()
	stored := func() (all string) {
		for _, name := range []string{cursor, codex, ".mcpguard/config.toml", ".mcpguard/state/setup.json", ".mcpguard/keystore/file-index.json"} {
			all += d.file(name)
		}
		return all
	}
	var byTheLater string
	waiting := setup.Run{
		Home: home.Dir(d.home), Place: editors.Place{Home: d.user, Cwd: d.user, GOOS: "linux"}, Program: d.binary, Out: io.Discard,
		Confirm: func(string) (bool, error) {
			d.run("setup", "--yes")
			byTheLater = stored()
			return true, nil
		},
	}
	d.contains(fmt.Sprint(waiting.Setup(t.Context())), "has run meanwhile")
	d.sameText(stored(), byTheLater) // the stale plan was not begun
	d.run("setup", "--undo", "--yes")
	d.asWritten()
}

func TestAnExpiredSecretOfTheSameNameDoesNotStopSetup(t *testing.T) {
	d := newDesk(t)
	d.put(cursor, `{"mcpServers": {"s": {"command": "SELF", "args": ["plain"], "env": {"API_TOKEN": "<TOKEN>"}}}}`)
	before := d.launches()
	set := d.command("secret", "set", "s-api-token", "--expires", "1s")
	set.Stdin = strings.NewReader("an-older-value")
	must(t, set.Run())
	expired := func() bool {
		return slices.ContainsFunc(d.status().Keystore.Secrets, func(e secrets.Entry) bool { return e.Name == "s-api-token" && e.Expired })
	}
	d.eventually("its expiry", expired)
	d.run("setup", "--yes", "--no-harden")
	d.inNoFile(d.token)
	if d.worksAs(before); !expired() {
		t.Error("the expired secret was replaced")
	}
}

func TestSetupThenUndoIsTheIdentity(t *testing.T) {
	d := newDesk(t)
	random := mathrand.New(mathrand.NewPCG(5, 5)) //nolint:gosec // seeded, to repeat
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text := func() string {
		quoted, _ := json.Marshal(pick("", "$", "$$", "${cwd}", "é ", `\"`, "--token=") + pick("", "<TOKEN>", "a", "https://u:<PASSWORD>@h.example/") + pick("", "$", "{x}", "${env:A}"))
		return strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(string(quoted))
	}
	for range 8 {
		for _, name := range []string{cursor, windsurf} {
			newline := pick("\n", "\r\n", "\n\t", " ", " // note\n")
			var entries []string
			for _, server := range []string{"a", "服务", "b.c"}[:1+random.IntN(3)] {
				entries = append(entries, fmt.Sprintf(`"%s":%s{"args": ["plain", %s, %s],%s"command": "SELF", "env": {"API_TOKEN": %s,%s"LEVEL": %s}%s}`,
					server, newline, text(), text(), newline, text(), newline, text(), pick("", ",", `, "timeout": 1.50`)))
			}
			d.put(name, pick("", "\ufeff")+`{"mcpServers": {`+newline+strings.Join(entries, ","+newline)+"}}"+pick("", "\n"))
		}
		before := d.launches()
		d.run("setup", "--yes")
		d.inNoFile(d.token)
		d.worksAs(before)
		d.run("setup", "--undo", "--yes", "--skip", "a")
		d.run("setup", "--undo", "--yes")
		d.asWritten()
	}
}
