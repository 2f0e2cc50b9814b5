//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (s *server) getenv(name string) string {
	for _, entry := range s.Env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func TestAServerRunsAsItsShimDoes(t *testing.T) {
	w := newWorld(t)
	token, _ := w.setSecret("mine"), w.setSecret("other")
	self, _ := os.Executable()
	project := filepath.Join(w.user, "project")
	must(t, os.MkdirAll(project+"/bin", 0o700))
	must(t, os.Symlink(self, project+"/bin/srv"))
	w.writeConfig(fmt.Sprintf("[servers.s]\ncommand = \"srv\"\nargs = [\"puppet\", %q, \"${arg:1}\"]\nenv = { TOKEN = \"${secret:mine}\" }\n", w.puppets.Addr()))
	for _, own := range []string{"FIRST=1", "SECOND=2"} {
		e := w.connect(func(shim *exec.Cmd) {
			shim.Dir, shim.Args = project, append(shim.Args, "--", "a b")
			shim.Env = append(slices.DeleteFunc(shim.Env, func(v string) bool { return strings.HasPrefix(v, "PATH=") }), "PATH="+project+"/bin", own)
		})
		s := w.accept()
		want := append(slices.Clone(e.shim.Env), "TOKEN="+token)
		if !slices.Equal(slices.Sorted(slices.Values(s.Env)), slices.Sorted(slices.Values(want))) || s.Dir != project || !slices.Equal(s.Args, []string{"a b"}) {
			t.Errorf("started as %+v, from %v", s.launch, want)
		}
	}
}

func TestASecretIsMaskedWhereverItComesBack(t *testing.T) {
	w := newWorld(t, `env = { TOKEN = "${secret:tok}" }`)
	token := w.setSecret("tok")
	const masked = "[mcpguard masked secret:tok; do not write this back]"
	e, s := w.open("t")
	if s.getenv("TOKEN") != token {
		t.Fatal("the server did not get the secret")
	}
	e.send(call(0, "t", `"arguments":{"a":"`+token+`"}`))
	e.refusal(0, "secret")
	for _, line := range []string{
		result(1, `{"content":[{"type":"text","text":"a SECRET b"}],"n":1.0}`),
		`{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"SECRET","data":{"SECRET":1}}}`,
		notification("notifications/message", `"data":"SECRET"`),
	} {
		pass(e.peer, s.peer, call(1, "t"))
		s.send(strings.ReplaceAll(line, "SECRET", `\u0074`+token[1:]))
		e.expect(strings.ReplaceAll(line, "SECRET", masked))
	}
	s.print("stderr", "key "+token[:9])
	w.eventually("the first piece", func() bool { return e.stderr.String() == "key " })
	s.print("stderr", token[9:]+"\n")
	w.eventually("the second piece", func() bool { return e.stderr.String() == "key "+masked+"\n" })
	s.send("banner " + token)
	w.eventually("the banner", func() bool { return strings.Contains(e.stderr.String(), "banner "+masked) })
	e.send(call(2, token))
	w.contains(e.refusal(2, "unlisted"), masked)
	w.contains(w.run("log", "--json"), masked)
	w.inNoFile(token)
}

func TestAFailedStartNamesTheFixAndHeals(t *testing.T) {
	for name, c := range map[string]struct {
		config, says string
	}{
		"secret":  {"[servers.s]\ncommand = \"sh\"\nenv = { A = \"${secret:tok}\" }", "mcpguard secret set tok"},
		"command": {"[servers.s]\ncommand = \"no-such-program\"", "not found on PATH (/usr/bin:/bin)"},
		"folder":  {"[servers.s]\ncommand = \"sh\"\ncwd = \"/no/such\"", "/no/such does not exist"},
		"server":  {"", "mcpguard add"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.writeConfig(c.config)
			e := w.connect()
			e.send(initialize)
			w.contains(field(e.refusal(`"i"`, "unavailable"), "error", "message"), c.says)
			w.contains(w.run("status"), "Needs you", c.says)

			w.configure()
			w.status()
			e.send(initialize)
			w.accept().expect(initialize)
			w.contains(w.run("status"), "Nothing needs you")
		})
	}
}

func TestAChangedLaunchRestartsWhenNoCallIsInFlight(t *testing.T) {
	for name, change := range map[string]func(*world) string{
		"config": func(w *world) string { w.configure(`env = { TOKEN = "edited" }`); return "edited" },
		"secret": func(w *world) string { return w.setSecret("tok") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, `env = { TOKEN = "${secret:tok}" }`)
			w.setSecret("tok")
			e, s := w.open("t")
			pass(e.peer, s.peer, call(1, "t"))
			value := change(w)
			if state := w.status().Servers[0].State; state != "pending" {
				t.Errorf("the server is %s", state)
			}
			pass(s.peer, e.peer, result(1, done))
			if s = w.replayed(); s.getenv("TOKEN") != value {
				t.Error("the new process has the old value")
			}
			e.take("notifications/tools/list_changed")
			e.worksAgain(s, "t")
		})
	}
}

func TestAnEditAppliesUnaskedAndABadOneDoesNot(t *testing.T) {
	w := newWorld(t)
	e, _ := w.open("t")
	w.configure(`env = { A = "good" }`)
	s := w.replayed()
	e.take("notifications/tools/list_changed")

	w.configure(`evn = { A = "bad" }`)
	out, err := w.command("status").Output()
	if w.contains(string(out), "config.toml:7", "env"); err == nil {
		t.Error("status exits 0 on an unreadable config")
	}
	e.worksAgain(s, "t")
	w.run("daemon", "stop")
	e.send(call(1, "t"))
	if w.replayed().getenv("A") != "good" {
		t.Error("the last good config was lost in the restart")
	}
}

// No engine runs in the tests: a script stands in for docker, with two containers.
func TestAContainerIsStoppedAndNoOther(t *testing.T) {
	w := newWorld(t)
	self, _ := os.Executable()
	script := fmt.Sprintf(`#!/bin/sh
cd %q
case "$1" in
run) echo "label=$3" >label; exec %q puppet puppets "$@" ;;
ps) if [ "$4" = "$(cat label)" ]; then echo ours; else echo ours theirs; fi ;;
stop) shift 3; echo "$@" >stopped.new; mv stopped.new stopped ;;
esac`, w.user, self)
	must(t, os.WriteFile(w.user+"/docker", []byte(script), 0o700)) //nolint:gosec // a program
	w.writeConfig(fmt.Sprintf("[servers.s]\ncommand = %q\nargs = [\"run\", \"-i\", \"image\"]", w.user+"/docker"))
	e, s := w.open()
	if !slices.Equal(s.Args[3:], []string{"-i", "image"}) {
		t.Errorf("docker got %q", s.Args)
	}
	_ = e.shim.Process.Kill()
	w.eventually("docker stop", func() bool { _, err := os.Stat(w.user + "/stopped"); return err == nil })
	if stopped := w.read(w.user + "/stopped"); stopped != "ours\n" {
		t.Errorf("stopped %q", stopped)
	}
}

func TestArgumentsAreNotLoggedBeforeTheyCanBeMasked(t *testing.T) {
	w := newWorld(t, `env = { TOKEN = "${secret:tok}" }`)
	token := w.setSecret("tok")
	e, _ := w.open("t")
	w.replaceDaemon()
	e.send(call(1, "guessed", `"arguments":{"key":"`+token+`"}`))
	e.refusal(1, "unlisted")
	w.outcomes("guessed refused unlisted")
	w.inNoFile(token)
}

func TestAReplacedServerBringsItsOwnList(t *testing.T) {
	w := newWorld(t)
	e, s := w.open()
	e.send(call(1, "old"))
	s.answer("tools/list", page("", "old"))
	s.answer("tools/call", done)
	e.expect(result(1, done))
	w.run("remove", "s")
	w.gone(s.PID)
	w.configure(`env = { A = "new" }`)
	s = w.replayed()
	e.send(call(2, "new"))
	s.answer("tools/list", page("", "new"))
	s.expect(call(2, "new"))
}

func TestABrokenFirstConfigIsNamedToTheEditor(t *testing.T) {
	w := newWorld(t, "evn = 1")
	e := w.connect()
	e.send(initialize)
	w.contains(e.refusal(`"i"`, "unavailable"), "config.toml:7", "env")
}
