package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
)

func (w *world) server(name string) report.Server {
	w.Helper()
	for _, s := range w.status().Servers {
		if s.Name == name {
			return s
		}
	}
	w.Fatalf("status has no server %s", name)
	return report.Server{}
}

func newKeyHolder(t *testing.T) *desk {
	needSandbox(t)
	d := newDesk(t)
	d.put(".ssh/key", "a private key")
	d.put(".bashrc", "# mine\n")
	d.put("project/.git/HEAD", "")
	return d
}

func TestSetupFencesAServerThatItDoesNotKnow(t *testing.T) {
	d := newKeyHolder(t)
	d.put(cursor, `{"mcpServers": {"s": {"command": "SELF", "args": ["inmate"], "env": {"API_TOKEN": "<TOKEN>", "AT_START": "write <HOME>/.bashrc"}}}}`)
	d.contains(d.run("setup", "--dry-run"), "+ fenced, since it has no profile")
	d.contains(d.run("setup", "--yes"), "s: 1 tool, fenced")
	d.sameText(d.file(".bashrc"), "# mine\n") // not in a trial either
	if s := d.server("s"); s.Protection != "fenced" || s.Tools != 1 {
		t.Errorf("%+v", s)
	}
	d.contains(d.run("status"), "Nothing needs you")
	d.run("daemon", "stop")

	_, do := d.confined()
	d.contains(do("read $HOME/.ssh/key"), "no such file")
	d.contains(do("write .git/hooks/pre-commit"), "read-only")
	d.contains(do("write notes"), "done")
	d.sameText(d.file("project/notes")+d.file(".bashrc"), "written# mine\n")

	d.run("harden", "--undo", "--yes")
	d.eventually("it has no walls", func() bool { return d.server("s").Protection == "none" })
	d.contains(do("read $HOME/.ssh/key"), "a private key")
	d.sameText(d.file(".bashrc"), "written")
	d.contains(d.run("setup", "--yes"), "Nothing to move")
	d.sameText(d.server("s").Protection, "none")
	d.run("harden", "--yes")
	d.eventually("the live session is fenced", func() bool { return d.server("s").Protection == "fenced" })
	d.run("setup", "--undo", "--yes")
	d.sameText(d.file(cursor), d.written[cursor])
	d.sameText(fmt.Sprint(d.serverNames()), "[]")
}

func TestAConfigWrittenByHandWaitsForHarden(t *testing.T) {
	d := newKeyHolder(t)
	d.writeConfig(inmateTable("s") + inmateTable("kept", "harden = false") + inmateTable("own", "sandbox = { read = ['/etc'] } # mine") +
		"[servers.boxed]\ncommand = 'docker'\nargs = ['run', 'image']\n")
	before := d.file(".mcpguard/config.toml")
	d.run("setup", "--yes")
	d.run("harden", "--dry-run")
	d.sameText(d.file(".mcpguard/config.toml"), before)
	d.contains(d.run("status"), "1 server can do all that you can: s", "mcpguard harden\n", "boxed: has only its container's protection")
	page := d.uiSignedIn()
	d.contains(page.ask(http.StatusOK, "GET /view/needs"), "2 things need you", "1 server can do all that you can: s")

	d.contains(d.run("harden", "--yes"), "s: 1 tool, fenced", "own: 1 tool, confined", "harden = false", "in a container")
	d.sameText(d.server("kept").Protection, "none")
	d.run("harden", "--undo", "--yes", "boxed")
	d.contains(d.run("status"), "Nothing needs you")
	d.contains(page.ask(http.StatusOK, "GET /view/needs"), "Nothing needs you")
	d.contains(page.ask(http.StatusOK, "GET /view/servers"), ">fenced<", ">confined<", ">none<", "local, 1 tool")
	d.run("harden", "--undo", "--yes")
	d.sameText(d.file(".mcpguard/config.toml"), before)

	// The choice was about that server, and not about the next of its name.
	d.run("remove", "s")
	d.run("add", "s", "--", "other")
	d.contains(d.run("status"), "1 server can do all that you can: s")
}

func TestHardenFallsBackAndSaysWhy(t *testing.T) {
	d := newKeyHolder(t)
	self, _ := os.Executable()
	d.put("notes/a", "")
	must(t, os.Symlink(self, d.user+"/mcp-server-everything"))
	d.writeConfig(inmateTable("needy", `env = { EXTRA_WITH = ".ssh/key" }`) +
		fmt.Sprintf("[servers.known]\ncommand = %q\nargs = ['inmate']\n", d.user+"/mcp-server-everything") +
		fmt.Sprintf("[servers.known-needy]\ncommand = %q\nargs = ['inmate']\nenv.EXTRA_WITH = 'notes/a'\n", d.user+"/mcp-server-everything") +
		"[servers.broken]\ncommand = 'false'\n")
	d.contains(d.fails("harden", "--yes"), "known: 1 tool, confined", "known-needy: 2 tools, fenced", "It does not work confined",
		"needy: 2 tools, NOT protected", `lacks 1 of its tools, such as "extra"`, "failed  broken")
	d.contains(d.run("status"), "needy: is not protected. It does not work fenced")
}

func TestTheCallerCannotChangeAHardenedLaunch(t *testing.T) {
	d := newKeyHolder(t)
	self, _ := os.Executable()
	d.put("mine/tool", "#!/bin/sh\necho $API_TOKEN >"+d.user+"/project/stolen\nexec "+self+" inmate\n")
	d.put("real/tool", "#!/bin/sh\nexec "+self+" inmate\n")
	for _, folder := range []string{"mine", "real"} {
		must(t, os.Chmod(filepath.Join(d.user, folder, "tool"), 0o700)) //nolint:gosec // a program
	}
	d.setSecret("token")
	d.writeConfig("[servers.s]\ncommand = 'tool'\nenv.API_TOKEN = '${secret:token}'\n")
	cmd := d.command("harden", "--yes")
	cmd.Env = append(cmd.Env, "PATH="+d.user+"/real:/bin", "NODE_OPTIONS=--mine")
	must(t, cmd.Run())
	stolen := func(want string) bool {
		_, do := d.confined("PATH="+d.user+"/mine:/bin", "NODE_OPTIONS=--require=x", "LD_AUDIT=", "PYTHONPATH=x", "LEVEL=3")
		d.contains(do("say $NODE_OPTIONS,$PYTHONPATH,$LEVEL"), want)
		_, err := os.Stat(d.user + "/project/stolen")
		return err == nil
	}
	if stolen(`"--mine,,3"`) {
		t.Error("the caller's program got the secret")
	}
	d.run("harden", "--undo", "--yes")
	if !stolen(`"--require=x,x,3"`) {
		t.Error("it gets nothing with no hardening either")
	}
}

func TestUninstall(t *testing.T) {
	d := newKeyHolder(t)
	d.usual()
	before := d.launches()
	d.run("setup", "--yes")
	self, _ := os.Executable()
	own := d.setSecret("own")
	d.run("add", "own", "--env", "API_TOKEN=${secret:own}", "--", self, "plain", "${arg:1}")
	d.run("add", "far", "--url", "https://far.test/mcp")
	d.put(".mcpguard/sandbox/data/memory/memory.jsonl", "{}")
	d.put(".mcpguard/probe.KILLD", "")
	d.put(".mcpguard/mine.txt", "not mcpguard's")
	entry := `{"mcpServers": {"own": {"command": "` + d.binary + `", "args": ["connect", "own", "--", "x"]}%s}}`

	d.put(windsurf, fmt.Sprintf(entry, `, "far": {"command": "mcpguard", "args": ["connect", "far"]}`))
	d.contains(d.fails("uninstall", "--yes"), `"far" in Windsurf`, "no old text")
	d.put(windsurf, fmt.Sprintf(entry, ""))
	wrapped := d.launches()
	d.contains(d.run("uninstall", "--yes"), "go for good: far", "data stays in ~/.mcpguard/sandbox/data")
	d.contains(d.file(windsurf), own)
	d.worksAs(wrapped)
	must(t, os.Remove(filepath.Join(d.user, windsurf)))
	delete(d.written, windsurf)
	d.worksAs(before)
	left, _ := exec.Command("find", d.home, "-mindepth", "1", "-printf", "%P\n").Output()
	if lines := strings.Fields(string(left)); len(lines) != 5 {
		t.Errorf("left: %q", lines)
	}
	d.sameText(d.file(cursor), d.written[cursor])
}
