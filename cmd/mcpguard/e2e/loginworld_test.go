//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
)

// loginWorld is a user whose server "s" takes OAuth. It needs the scope "read", and its tool "save" needs "write".
type loginWorld struct {
	*world
	far  *oauthtest.Server
	seen lockedBuffer // all that the user and the editors were shown
}

// newLoginWorld ends every test by searching for each code, token and client secret that was issued.
func newLoginWorld(t *testing.T, options oauthtest.Options, serverKeys ...string) *loginWorld {
	options.Scopes, options.ToolScopes = []string{"read"}, map[string][]string{"save": {"write"}}
	w := &loginWorld{world: newWorld(t), far: oauthtest.New(t, options)}
	w.point(w.far.URL, serverKeys...)
	must(t, os.WriteFile(w.browser(), []byte("#!/bin/sh\necho \"$@\" >> \"$HOME/tabs\"\n"), 0o700)) //nolint:gosec // it is a program
	t.Cleanup(func() {
		shown := w.run("status") + w.run("status", "--json") + w.run("log", "--json") + w.seen.String()
		_ = w.command("daemon", "stop").Run()
		for _, secret := range w.far.Secrets() {
			w.inNoFile(secret)
			if strings.Contains(shown, secret) {
				t.Errorf("a secret was shown:\n%s", shown)
			}
		}
	})
	return w
}

func (w *loginWorld) browser() string { return filepath.Join(w.user, "my browser") }

func (w *loginWorld) point(address string, serverKeys ...string) {
	w.writeConfig(fmt.Sprintf("[servers.s]\nurl = %q\n%s\n", address, strings.Join(serverKeys, "\n")))
}

func (w *loginWorld) tabs() []string {
	text, _ := os.ReadFile(filepath.Join(w.user, "tabs"))
	return strings.Fields(string(text))
}

// loginRun is a `mcpguard login` that has started.
type loginRun struct {
	w     *loginWorld
	cmd   *exec.Cmd
	stdin io.WriteCloser
	out   lockedBuffer
}

func (w *loginWorld) startLogin(flags ...string) *loginRun { return w.startLoginTo("s", flags...) }

func (w *loginWorld) startLoginTo(server string, flags ...string) *loginRun {
	r := &loginRun{w: w, cmd: w.command(append([]string{"login", server}, flags...)...)}
	r.cmd.Env = append(r.cmd.Env, "BROWSER="+w.browser())
	r.cmd.Stdout = io.MultiWriter(&r.out, &w.seen)
	r.cmd.Stderr = r.cmd.Stdout
	var err error
	r.stdin, err = r.cmd.StdinPipe()
	must(w.T, err)
	must(w.T, r.cmd.Start())
	w.Cleanup(func() { _ = r.cmd.Process.Kill() })
	return r
}

func (r *loginRun) says(text string) {
	r.w.Helper()
	r.w.eventually(text, func() bool {
		out := r.out.String()
		if !strings.Contains(out, text) && strings.Contains(out, "mcpguard: ") {
			r.w.Fatal(out)
		}
		return strings.Contains(out, text)
	})
}

func (r *loginRun) address() string {
	r.w.Helper()
	r.says("Waiting.")
	return regexp.MustCompile(`(?m)^http\S+`).FindString(r.out.String())
}

func (r *loginRun) consent() *url.URL {
	redirect, err := oauthtest.Consent(r.address())
	must(r.w.T, err)
	return redirect
}

func (r *loginRun) exits(code int) string {
	r.w.Helper()
	if _ = r.cmd.Wait(); r.cmd.ProcessState.ExitCode() != code {
		r.w.Fatalf("login ended with %v:\n%s", r.cmd.ProcessState, r.out.String())
	}
	return r.out.String()
}

func (r *loginRun) finish(code int) string {
	r.w.Helper()
	page, _ := oauthtest.Browser(r.address())
	out := r.exits(code)
	if code == 0 {
		r.w.contains(page, "you are logged in")
	}
	return out
}

// login has its standard input at an end from the start.
func (w *loginWorld) login(flags ...string) string {
	w.Helper()
	r := w.startLogin(flags...)
	must(w.T, r.stdin.Close())
	return r.finish(0)
}

func (w *loginWorld) ask(e *editor, line string) string {
	w.Helper()
	e.send(line)
	for {
		answer := e.next()
		_, _ = io.WriteString(&w.seen, answer)
		if field(answer, "id") != "" {
			return answer
		}
	}
}

func (w *loginWorld) session() *editor {
	w.Helper()
	e := w.connect()
	w.contains(w.ask(e, initialize), "oauthtest")
	e.send(initialized)
	w.contains(w.ask(e, request(`"l"`, "tools/list", "")), "whoami")
	return e
}

func (w *loginWorld) passes(e *editor, tool, scopes string) {
	w.Helper()
	w.contains(w.ask(e, call(1, tool)), `scopes=`+scopes+`"`)
}

func (w *loginWorld) refused(e *editor, tool, reason string, parts ...string) {
	w.Helper()
	answer := w.ask(e, call(1, tool))
	w.isRefusal(answer, 1, reason)
	w.contains(answer, parts...)
}

func (w *loginWorld) count(kind oauthtest.Kind, want int) {
	w.Helper()
	if got := w.far.Count(kind); got != want {
		w.Fatalf("%d requests of the kind %q arrived, not %d", got, kind, want)
	}
}

// bearer is the token of the last call that reached the server.
func (w *loginWorld) bearer() (token string) {
	for _, r := range w.far.Requests(oauthtest.MCP) {
		if strings.Contains(r.Body, "tools/call") {
			token = r.Bearer
		}
	}
	return token
}

func (w *loginWorld) live(token string) bool {
	_, live := w.far.Lookup(token)
	return live
}

func (w *loginWorld) info() logins.Info {
	if info := w.status().Servers[0].Login; info != nil {
		return *info
	}
	return logins.Info{}
}

func (w *loginWorld) events(name string) (details string) {
	for line := range strings.Lines(w.run("log", "--json")) {
		var record audit.Record
		must(w.T, json.Unmarshal([]byte(line), &record))
		if record.Event == name {
			details += record.Detail + "\n"
		}
	}
	return details
}
