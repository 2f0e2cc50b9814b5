package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// A change is something that a user does, and that mcpguard stores.
type change struct {
	name    string
	prepare func(w *world, files map[string]string)
	do      func(*world, *stepper) error
	cold    bool // it starts the daemon itself
	// It may succeed without storing: what it keeps is found again, or held in memory until there is room.
	loose bool
}

func commandChange(line string) change {
	return change{name: line, do: func(w *world, s *stepper) error {
		var out bytes.Buffer
		cmd := w.command(strings.Fields(line)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("a-new-value"), &out, &out
		if err := s.run(cmd); err != nil {
			return fmt.Errorf("%w: %s", err, &out)
		}
		return nil
	}}
}

const configFile = ".mcpguard/config.toml"

var changes = []change{
	commandChange("secret set word"),
	commandChange("secret set other"),
	commandChange("add more -- more-server"),
	commandChange("remove s"),
	commandChange("revoke s job"),
	commandChange("restore s gone --yes"),
	commandChange("approve s --yes"),
	commandChange("flow clear --yes"),
	commandChange("token new s"),
	commandChange("token revoke 3rb7gl3s"),
	commandChange("setup --undo --yes"),
	{name: "a project", do: commandChange("approve .mcpguard.toml --yes").do, prepare: func(w *world, files map[string]string) {
		files[".mcpguard.toml"] = fmt.Sprintf("[servers.ours]\nurl = %q\n", oauthtest.New(w.T, oauthtest.Options{}).URL)
	}},
	{name: "login", do: logIn, prepare: func(w *world, files map[string]string) {
		files[configFile] += fmt.Sprintf("[servers.near]\nurl = %q\n", oauthtest.New(w.T, oauthtest.Options{}).URL)
	}},
	{name: "a first session", do: holdSession, cold: true, loose: true, prepare: func(w *world, files map[string]string) {
		files[configFile] += fmt.Sprintf("[servers.new]\ncommand = %q\nargs = [\"plain\"]\nprivate = [\"t\"]\n", w.pathsAndNames()[2])
		for _, name := range []string{"port.json", "mask-key.json", "last-good-config.json"} {
			delete(files, ".mcpguard/state/"+name)
		}
	}},
}

func logIn(w *world, s *stepper) error {
	cmd := w.command("login", "near", "--no-browser")
	out, err := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	must(w.T, errors.Join(err, s.start(cmd)))
	var said string
	for lines := bufio.NewScanner(out); lines.Scan(); said += lines.Text() + "\n" {
		if strings.HasPrefix(lines.Text(), "http") {
			_, _ = oauthtest.Browser(lines.Text())
		}
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}

func holdSession(w *world, s *stepper) error {
	cmd := w.command("connect", "new", "--agent", "writer")
	in, inErr := cmd.StdinPipe()
	out, err := cmd.StdoutPipe()
	must(w.T, errors.Join(inErr, err, s.start(cmd)))
	answers := bufio.NewScanner(out)
	for _, line := range []string{initialize, request(1, "tools/list", ""), call(2, "t")} {
		_, _ = io.WriteString(in, line+"\n")
		if !answers.Scan() || strings.Contains(answers.Text(), `"reason"`) {
			err = fmt.Errorf("%s got %s", line, answers.Text())
		}
	}
	return errors.Join(err, in.Close(), cmd.Wait())
}

// stored reads all that is kept, with no daemon. Each part is one value that is written as a whole.
func (w *world) stored() map[string]string {
	h := home.Dir(w.home)
	cfg, err := config.Load(h.Config())
	must(w.T, err)
	status := w.status()
	parts := map[string]string{
		"config": w.read(h.Config()), "editor": w.read(filepath.Join(w.user, cursor)), "revoked": fmt.Sprint(status.Revoked),
		"tokens": fmt.Sprint(status.HTTP.Tokens), "tasks": fmt.Sprint(len(status.Tasks)), "projects": fmt.Sprint(status.Projects),
	}
	for _, name := range []string{"word", "other"} {
		value, err := secrets.Read(w.Context(), h, cfg, name, nil)
		parts["secret "+name] = fmt.Sprint(value, err != nil)
	}
	for _, flow := range status.Flows {
		parts["flow "+flow.Agent] = "marked"
	}
	for _, server := range status.Servers {
		parts["pins "+server.Name] = strings.TrimPrefix(fmt.Sprint(server.Tools, server.Changed), "0 0")
		if server.Login != nil && server.Login.LoggedIn {
			_, err := secrets.Read(w.Context(), h, cfg, "oauth/"+server.Name, nil)
			parts["login "+server.Name] = fmt.Sprint(err)
		}
	}
	for _, command := range []string{"status", "review", "log verify"} {
		out, err := w.command(strings.Fields(command)...).CombinedOutput()
		parts[command] = strings.Join(regexp.MustCompile(`.*(damaged|cannot).*`).FindAllString(string(out), -1), "\n")
		if command == "log verify" && err != nil {
			parts[command] = string(out)
		}
	}
	maps.DeleteFunc(parts, func(_, value string) bool { return value == "" })
	return parts
}

// After a fault at any step, each stored value is the old or the new, and the change can still be made.
func TestEveryWriteSurvivesAFaultAtEachStep(t *testing.T) {
	skipUnderRace(t, "each step is slow there, and none is about threads")
	for _, c := range changes {
		t.Run(c.name, func(t *testing.T) {
			w, old := inherit(t, firstHome)
			s := w.newStepper()
			if c.prepare != nil {
				c.prepare(w, old.Files)
			}
			stop := func() { _ = w.command("daemon", "stop").Run() }
			reset := func() {
				must(t, os.RemoveAll(w.home))
				w.writeFiles(old.Files)
				if !c.cold {
					must(t, s.run(w.command("daemon", "start")))
				}
			}
			reset()
			stop()
			before := w.stored()
			reset()
			must(t, c.do(w, s))
			stop()
			after := w.stored()
			if maps.Equal(before, after) {
				t.Fatal("it changed nothing")
			}
			for _, f := range faults {
				s.atEachStep(t, f, func() { stop(); reset() }, func() error { return c.do(w, s) }, func(step int, err error) {
					stop()
					now := w.stored()
					for _, parts := range []map[string]string{before, now, after} {
						for part := range parts {
							if now[part] != after[part] && (now[part] != before[part] || err == nil && !c.loose) {
								t.Errorf("%s at step %d ended in %v, and left %s as %q, between %q and %q", f.name, step, err, part,
									now[part], before[part], after[part])
							}
						}
					}
					if !maps.Equal(now, after) {
						must(t, s.run(w.command("daemon", "start"))) // which ends the tokens of a server that is gone
						err = c.do(w, s)
						if stop(); !maps.Equal(w.stored(), after) {
							t.Errorf("after %s at step %d, a second try ended in %v, with\n%q and not\n%q", f.name, step, err, w.stored(), after)
						}
					}
				})
			}
		})
	}
}
