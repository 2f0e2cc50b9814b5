package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/control"
)

// The servers differ in their keys, and each is named for them.
const (
	lazyServer   = "lazy"
	eagerServer  = "eager"
	idleServer   = "idle"
	parentServer = "parent"
	brokerServer = "brokered"
	remoteServer = "remote"
)

var servers = []string{lazyServer, eagerServer, idleServer, parentServer, brokerServer, remoteServer}

// settings is the part of the config that faults edit.
type settings struct {
	editions [6]int // by server; a new one restarts it
	hide     bool   // the tool "editable"
}

// project is where every command runs, and all that a confined server may write.
func (s *soak) project() string  { return filepath.Join(s.home, "project") }
func (s *soak) arrivals() string { return filepath.Join(s.project(), "arrivals") }

func (s *soak) configure(tail string) {
	text := fmt.Sprintf(`version = 1
[defaults]
new_tools = "allow"
hide = ["hidden", %q]
ask = ["asking"]
rules = [{ tool = "*", arg = "owner", only = ["us"] }]
`, map[bool]string{true: "editable", false: "nothing"}[s.config.hide])
	for i, name := range servers {
		text += "[servers." + name + "]\n"
		if name == remoteServer {
			text += fmt.Sprintf("url = %q\nheaders.Edition = '%d'\n", s.remote.URL, s.config.editions[i])
			continue
		}
		text += fmt.Sprintf(`command = %q
args = ["server", %q, %q]
env.%s = "${secret:soak}"
env.EDITION = "%d"
env.GOMAXPROCS = "1"
`, s.self, s.arrivals(), name, secretVariable, s.config.editions[i])
		text += map[string]string{
			eagerServer: `start = "eager"`, idleServer: `idle = "500ms"`, parentServer: `sandbox.base = "fence"`,
			brokerServer: fmt.Sprintf("env.API = %q\nenv.API_KEY = '${secret:api}'\nsandbox.write = [%q]\n"+
				"sandbox.read = [%q]\nsandbox.broker.api = [%q]", s.api.URL, s.project(), s.clockFile(), s.api.Listener.Addr()),
		}[name] + "\n"
	}
	s.must(os.WriteFile(s.path("new"), []byte(text+tail), 0o600))
	s.must(os.Rename(s.path("new"), s.path("config.toml")))
}

func (s *soak) prepare(args ...string) *exec.Cmd {
	cmd := exec.Command(s.mcpguard, args...)
	cmd.Dir = s.project()
	cmd.Env = []string{
		"HOME=" + s.home, "SSL_CERT_FILE=" + filepath.Join(s.home, "ca.pem"),
		"DBUS_SESSION_BUS_ADDRESS=" + os.Getenv("DBUS_SESSION_BUS_ADDRESS"), // the soak's own keyring
	}
	return cmd
}

// command runs one of mcpguard's, which must succeed.
func (s *soak) command(input string, args ...string) []byte {
	cmd := s.prepare(args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.Output()
	if failed := new(exec.ExitError); errors.As(err, &failed) {
		err = fmt.Errorf("mcpguard %s: %w\n%.1000s%s", strings.Join(args, " "), err, output, failed.Stderr)
	}
	s.must(err)
	return output
}

// statusReport is what the soak reads of `status --json`.
type statusReport struct {
	Daemon struct {
		PID int
		URL string
	}
	Sessions []control.Session
	Waiting  []struct {
		ID        string
		Arguments struct{ N int }
	}
}

// status also puts an edit of the config in force. It exits 1 while that is a bad one.
func (s *soak) status() (report statusReport) {
	output, _ := s.prepare("status", "--json").Output()
	s.must(json.Unmarshal(output, &report))
	if s.leaks(output) {
		s.ledger.fail("status shows a secret", "%s", output)
	}
	return report
}

// startDaemon returns its pid once both fronts listen.
func (s *soak) startDaemon() (pid int) {
	s.await("a daemon", func() bool {
		_ = s.prepare("daemon", "start").Run() // one that is dying may still greet
		daemon := s.status().Daemon
		pid = daemon.PID
		return daemon.URL != ""
	})
	return pid
}

// states lists what the servers of an editor's sessions are doing.
func (e *editor) states() (states []string) {
	for _, session := range slices.DeleteFunc(e.status().Sessions,
		func(other control.Session) bool { return other.Agent != e.name }) {
		states = append(states, session.State)
	}
	return slices.Compact(states)
}
