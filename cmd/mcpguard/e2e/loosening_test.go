//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func (w *world) loosened() (all string) {
	for _, act := range w.status().Loosened {
		all += fmt.Sprintln(act.What, act.Refused, act.Caller)
	}
	return all
}

func TestAnAgentLoosensNothing(t *testing.T) {
	d := newDesk(t)
	d.usual()
	d.run("setup", "--yes", "--no-harden")
	d.run("revoke", "--all")
	asAgent := func(line string) (string, error) {
		cmd := d.command(strings.Fields(line)...)
		cmd.Env, cmd.Stdin = append(cmd.Env, "CLAUDECODE=1"), strings.NewReader("value\n")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	before := d.file(".mcpguard/config.toml") + d.file(cursor)
	for _, line := range []string{
		"approve call-x --for 24h --yes", "restore --all --yes", "flow clear", "setup --undo --yes", "harden --undo --yes db",
		"token new db --ttl 8760h", "token headers db --ttl 8760h", "ui --print", "secret set db-x", "secret move file", "uninstall --yes",
		"add twin --env T=" + d.token + " -- env", "allow db --host a.test --yes", "upgrade --yes", "login db",
	} {
		out, err := asAgent(line)
		if d.contains(out, "inside Claude Code", "ask them"); err == nil || strings.Contains(out, "--yes") {
			t.Errorf("%s: %v: %s", line, err, out)
		}
	}
	if status := d.status(); len(status.Revoked) != 1 || status.HTTP.Tokens != 0 {
		t.Errorf("%+v", status)
	}
	d.sameText(d.file(".mcpguard/config.toml")+d.file(cursor), before)
	d.inNoFile("T=" + d.token)
	for _, line := range []string{"revoke db", "status", "setup --undo --dry-run", "token headers db", "upgrade --check"} {
		if out, err := asAgent(line); err != nil {
			t.Errorf("%s: %v: %s", line, err, out)
		}
	}
	d.run("restore", "--all", "--yes")
	caller := fmt.Sprintf("[%d]", os.Getpid())
	d.contains(d.loosened(), "restore --all true Claude Code: ", "token new db --ttl 8760h0m0s true", "restore --all false ", caller)
	d.contains(d.run("status"), "Loosened", "restore --all")
	d.contains(d.run("log", "--json"), `"event":"loosening_refused"`, `"event":"loosened","detail":"restore --all"`, caller)
}

func TestAnAgentIsKnownByItsDescent(t *testing.T) {
	for client, refused := range map[string]bool{"claude-code": true, "Visual Studio Code": false} {
		t.Run(client, func(t *testing.T) {
			w := newWorld(t)
			w.writeConfig(inPlain("s"))
			// awk is the agent: it starts a server, and then a command with no variable of an agent's.
			const agent = `BEGIN { shim = "exec " m " connect s >out"; print hello | shim; fflush(shim)
				system("until grep -qs serverInfo out; do sleep 0.05; done; env -i HOME=$HOME " m " flow clear --yes") }`
			cmd := w.command()
			cmd.Path, _ = exec.LookPath("awk")
			cmd.Args = []string{"awk", "-v", "m=" + w.binary, "-v", "hello=" + strings.Replace(initialize, "test-editor", client, 1), agent}
			out, _ := cmd.CombinedOutput()
			w.contains(string(out), map[bool]string{true: "it started this command", false: "Cleared"}[refused])
		})
	}
}

func inPlain(name string) string {
	self, _ := os.Executable()
	return fmt.Sprintf("[servers.%s]\ncommand = %q\nargs = ['plain']\n", name, self)
}

func TestEachChangeOfTheConfigIsLogged(t *testing.T) {
	w := newWorld(t, `hide = ["a"]`, `flow = "deny"`)
	w.setSecret("token")
	w.contains(w.run("log"), "secret set token")
	if w.status().Daemon.Running {
		t.Error("a daemon was started to log that")
	}
	w.run("daemon", "start")
	w.configure(`hide = ["a", "b"]`, `flow = "deny"`)
	w.eventually("the edit is logged", func() bool { return strings.Contains(w.run("log"), "loosens nothing") })
	w.run("add", "twin", "--env", "T=${secret:token}", "--", "env")
	w.contains(w.loosened(), fmt.Sprintf("config.toml (twin: is new, and gets the secrets token) false e2e.test[%d]", os.Getpid()))

	w.run("daemon", "stop")
	w.configure(`hide = ["b"]`)
	const edit = "config.toml (s: flow, hide) false an edit of the file"
	w.contains(w.loosened(), edit)
	w.run("daemon", "start")
	if w.contains(w.run("log"), "it loosens s: flow, hide"); strings.Count(w.loosened(), edit) != 1 {
		t.Error(w.loosened())
	}
	w.run("log", "verify")
}
