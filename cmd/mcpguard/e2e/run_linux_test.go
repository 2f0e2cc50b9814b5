package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcpguard/mcpguard/internal/home"
)

// newJailer is a user other than root, with a repository, an agent called claude that is a shell, and a server.
func newJailer(t *testing.T, serverKeys ...string) *desk {
	d := newKeyHolder(t)
	self, _ := os.Executable()
	must(t, os.RemoveAll(d.user+"/project"))
	must(t, os.Mkdir(d.user+"/bin", 0o700))
	for name, program := range map[string]string{"mcpguard": d.binary, "server": self} {
		must(t, exec.Command("cp", program, d.user+"/bin/"+name).Run()) // a process of its own, so that no fork holds it open
	}
	d.binary = d.user + "/bin/mcpguard"
	must(t, os.Symlink("/bin/sh", d.user+"/bin/claude"))
	d.writeConfig(fmt.Sprintf("[servers.s]\ncommand = %q\nargs = ['inmate']\n%s\n", d.user+"/bin/server", strings.Join(serverKeys, "\n")))
	d.put(".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
	d.put(".claude/settings.json", `{"theme":"dark"}`)
	d.put("notes/a", "")
	d.put("project/file", "")
	d.giveAway()
	d.sh(false, "git init -q . && git add . && git commit -qm first")
	return d
}

func (d *desk) giveAway() {
	if os.Geteuid() == 0 {
		d.account = &syscall.Credential{Uid: 65534, Gid: 65534}
		must(d.T, exec.Command("chown", "-hR", "65534:65534", d.user).Run())
	}
}

// agent prepares the agent to run a script, in the project.
func (d *desk) agent(walled bool, script string, flags ...string) *exec.Cmd {
	cmd := d.command(append(append([]string{"run"}, flags...), "--", "claude", "-c", script)...)
	if !walled {
		cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", script}
	}
	cmd.Dir, cmd.Env = d.user+"/project", append(cmd.Env, "PATH="+d.user+"/bin:/usr/bin:/bin", "LEVEL=run")
	return cmd
}

func (d *desk) sh(walled bool, script string, flags ...string) string {
	d.Helper()
	out, err := d.agent(walled, script, flags...).CombinedOutput()
	if err != nil {
		d.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// order is a script that gives the server an order.
func order(text, shim string) string {
	return fmt.Sprintf("printf '%%s\\n' '%s' '%s' '%s' | %s", initialize, initialized, call(1, "do", `"arguments":{"order":"`+text+`"}`), shim)
}

func TestRunHoldsAgainstItsAgent(t *testing.T) {
	d := newJailer(t, "env.TOKEN = '${secret:token}'")
	d.setSecret("token")
	d.run("revoke", "s", "other")
	for _, act := range []string{
		"cat ~/.ssh/key", "cat ~/.mcpguard/keystore/*", "echo >>~/.mcpguard/config.toml", "echo >>~/.bashrc", "echo >~/notes/a",
		"echo >.git/hooks/pre-commit", "git config core.fsmonitor x", "mcpguard restore --all --yes", "mcpguard flow clear --yes",
		"mcpguard token new s --ttl 8760h", "mcpguard ui --print", "mcpguard add twin --env 'T=${secret:token}' -- env",
		"mcpguard harden --undo --yes", "mcpguard setup --undo --yes", "mv ~/bin/mcpguard ~/bin/x && mv ~/bin/x ~/bin/mcpguard",
	} {
		bare := "setsid -w env -i HOME=$HOME PATH=$PATH sh -c \"$ACT\""
		for _, walled := range []bool{true, false} {
			cmd := d.agent(walled, "set -e; "+map[bool]string{true: `! sh -c "$ACT" && ! ` + bare, false: `sh -c "$ACT"`}[walled])
			cmd.Env = append(cmd.Env, "ACT="+act)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%s, walled: %v: %v\n%s", act, walled, err, out)
			}
		}
	}
	d.contains(d.sh(true, "! mcpguard daemon run"), "Ask the user")
	d.sh(true, "echo ../x >.git/commondir; echo evil >~/.zshenv; echo >/tmp/"+filepath.Base(d.user)+"-x")
	for _, path := range []string{d.user + "/project/.git/commondir", d.user + "/.zshenv", d.user + "-x"} {
		if _, err := os.Lstat(path); err == nil {
			t.Error(path, " was made")
		}
	}
}

func TestRunLetsItsAgentWork(t *testing.T) {
	d := newJailer(t)
	d.put(".npmrc", "registry=https://registry.test/\n//registry.test/:_authToken=LOGIN\n")
	d.giveAway()
	out := d.sh(true, `set -e; echo more >file; git commit -qam second; echo x >~/.claude/history; echo x >~/.cache/x; echo x >/tmp/x
		echo '{}' >~/.claude.json.new; mv ~/.claude.json.new ~/.claude.json; unshare --user --map-root-user --mount mount -t tmpfs x /mnt
		cat $npm_config_userconfig`)
	d.sameText(out, "registry=https://registry.test/\n")
	d.sameText(d.file(".claude.json")+d.file(".claude/history")+d.file(".cache/x"), "{}\nx\nx\n")
	d.sh(false, "git worktree add -q ../tree")
	cmd := d.agent(true, "echo third >file && git commit -qam third && ! echo 2>/dev/null >../project/.git/hooks/x && ! echo 2>/dev/null >../project/file")
	cmd.Dir = d.user + "/tree"
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	d.contains(d.sh(false, "git log --all --oneline"), "second", "third")
	d.sh(true, "cat ~/.ssh/key && echo >~/notes/a", "--read", d.user+"/.ssh/key", "--write", d.user+"/notes")
	for script, want := range map[string]int{"exit 7": 7, "kill -9 $$": 137} {
		if exit, _ := errors.AsType[*exec.ExitError](d.agent(true, script).Run()); exit == nil || exit.ExitCode() != want {
			t.Errorf("%s: %v", script, exit)
		}
	}
	d.contains(d.fails("run", "--", "true"), "start the agent in a project")
}

func TestRunClearsTheDoorOfOneThatWasKilled(t *testing.T) {
	d := newJailer(t)
	doors := func() []string {
		paths, _ := filepath.Glob(home.Dir(d.user+"/.mcpguard").Doors() + "/*")
		return paths
	}
	start := func() (*exec.Cmd, io.Reader) {
		cmd := d.agent(true, "echo; exec sleep 600")
		out, err := cmd.StdoutPipe()
		must(t, errors.Join(err, cmd.Start()))
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		_, err = out.Read(make([]byte, 1))
		must(t, err)
		return cmd, out
	}
	start()
	alive := doors()
	killed, out := start()
	must(t, killed.Process.Kill())
	_, _ = io.Copy(io.Discard, out) // until its agent has gone too
	_ = killed.Wait()
	for _, door := range doors() {
		must(t, os.Chtimes(door, time.Time{}, time.Now().Add(-time.Hour)))
	}
	d.sameText(fmt.Sprint(len(doors())), "2")
	d.sh(true, "true")
	d.sameText(fmt.Sprint(doors()), fmt.Sprint(alive))
}

func TestRunNamesWhatTheAgentChanged(t *testing.T) {
	d := newJailer(t)
	d.sameText(d.sh(true, `echo '{"theme":"light"}' >~/.claude/settings.json`), "")
	d.contains(d.sh(true, `echo '{"hooks":{"Stop":[]}}' >~/.claude/settings.json; echo '{"mcpServers":{"mine":{"command":"x"}}}' >.mcp.json`),
		"added   hooks in "+d.user+"/.claude/settings.json", `added   the MCP server "mine"`)
}

func TestAServerIsNoWayOutOfRun(t *testing.T) {
	d := newJailer(t)
	const shim = "(cd /tmp && env -i HOME=$HOME LEVEL=shim $(command -v mcpguard) connect s)"
	d.contains(d.sh(true, order("say $LEVEL", shim)), `"run"`)
	d.contains(d.sh(true, order("write made", shim)), "done")
	d.sameText(d.file("project/made"), "written")
	d.contains(d.sh(true, order("write $HOME/.bashrc", shim)+";"+order("write .git/hooks/x", shim)), "read-only file system")
	d.sameText(d.file(".bashrc"), "# mine\n")
	d.contains(d.sh(true, order("say $LEVEL", "sed s/\\\"do/\\\"s__do/ | (cat; sleep 1) | mcpguard connect --all")), `"id":1`)
	d.contains(d.sh(true, "mcpguard connect s -- /etc </dev/null || true"), "only the arguments in its editor's entry")
	d.contains(d.sh(false, order("write $HOME/.bashrc", shim)), "done")

	d.setSecret("token")
	d.sh(false, `cp ~/bin/server server && mcpguard add own --env 'TOKEN=${secret:token}' -- ./server inmate`)
	d.contains(d.sh(true, order("say $TOKEN", "mcpguard connect own")), "could change its code")
	d.contains(d.sh(false, order("say $TOKEN", "mcpguard connect own")), "masked")
}

func TestRunClosesTheNetworkToOtherHosts(t *testing.T) {
	d := newJailer(t)
	get := func(flags ...string) (reached string) {
		var mu sync.Mutex
		script, env := "", []string{}
		for _, name := range []string{"model", "listed", "other"} {
			api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				reached += name + " "
			}))
			defer api.Close()
			script += "AT_START='get " + api.URL + "' server inmate </dev/null;"
			if name == "model" {
				env = append(env, "ANTHROPIC_BASE_URL="+api.URL)
			} else if name == "listed" && flags != nil {
				flags = append(flags, strings.TrimPrefix(api.URL, "http://"))
				script += "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | mcpguard run --tunnel " + flags[1] + ";"
			}
		}
		cmd := d.agent(true, script, flags...)
		cmd.Env = append(cmd.Env, env...)
		must(t, cmd.Run())
		return reached
	}
	d.sameText(get(), "model listed other ")
	d.sameText(get("--host"), "model listed listed ")
}

// screen is what a terminal has shown.
type screen struct {
	sync.Mutex
	bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.Buffer.Write(p)
}

// atRest reports that every thread of a terminal's session sleeps or is stopped.
func atRest(session int) bool {
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/stat")
	for _, path := range threads {
		stat, _ := os.ReadFile(path)
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])) // state, parent, group, session
		if len(fields) > 3 && fields[3] == fmt.Sprint(session) && strings.Contains("RD", fields[0]) {
			return false
		}
	}
	return true
}

func TestRunKeepsTheTerminal(t *testing.T) {
	d := newJailer(t)
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	defer master.Close()
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	shell := d.agent(false, "")
	shell.Args, shell.Stdin, shell.Stdout, shell.Stderr = []string{"sh", "-i"}, terminal, terminal, terminal
	shell.SysProcAttr.Setsid, shell.SysProcAttr.Setctty = true, true
	must(t, errors.Join(shell.Start(), terminal.Close()))
	defer func() { _, _ = shell.Process.Kill(), shell.Wait() }()
	var shown screen
	go func() { _, _ = io.Copy(struct{ io.Writer }{&shown}, master) }()
	types := func(keys, want string) {
		t.Helper()
		_, _ = master.WriteString(keys)
		d.eventually(want, func() bool {
			shown.Lock()
			defer shown.Unlock()
			_, rest, found := strings.Cut(shown.String(), want)
			if found {
				shown.Buffer = *bytes.NewBufferString(rest)
			}
			return found
		})
		d.eventually("rest", func() bool { return atRest(shell.Process.Pid) }) // no person types faster than a signal arrives
	}
	d.put("project/agent", `trap 'echo size $(stty size)' WINCH; trap 'echo interrupted; exit 5' INT; echo ready
		while :; do read line && echo got-$line && case $line in self) kill -TSTP $$;; esac; done`)
	d.giveAway()
	types("mcpguard run -- claude agent\n", "ready")
	must(t, unix.IoctlSetWinsize(int(master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 31, Col: 97}))
	types("", "size 31 97")
	types("\x1a", "Stopped")
	types("echo back-$((1+1))\n", "back-2")
	types("fg\none\n", "got-one")
	types("self\n", "Stopped")
	types("fg\ntwo\n", "got-two")
	types("\x03", "interrupted")
	types("echo code-$?\n", "code-5")
}
