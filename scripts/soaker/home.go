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
)

var servers = []string{lazyServer, eagerServer, idleServer, parentServer}

// settings is the part of the config that faults edit.
type settings struct {
	editions [4]int // by server; a new one restarts it
	hide     bool   // the tool "editable"
}

func (s *soak) arrivals() string { return filepath.Join(s.home, "arrivals") }

func (s *soak) configure(tail string) {
	text := fmt.Sprintf("version = 1\nkeystore = \"file\"\n[defaults]\nnew_tools = \"allow\"\n"+
		"hide = [\"hidden\", %q]\n",
		map[bool]string{true: "editable", false: "nothing"}[s.config.hide])
	for i, name := range servers {
		text += fmt.Sprintf(`[servers.%s]
command = %q
args = ["server", %q, %[1]q]
env = { %[4]s = "${secret:soak}", EDITION = "%[5]d", GOMAXPROCS = "1" }
rules = [{ tool = "*", arg = "owner", only = ["us"] }]
`, name, s.self, s.arrivals(), secretVariable, s.config.editions[i])
		text += map[string]string{eagerServer: `start = "eager"`, idleServer: `idle = "500ms"`}[name] + "\n"
	}
	s.must(os.WriteFile(s.path("new"), []byte(text+tail), 0o600))
	s.must(os.Rename(s.path("new"), s.path("config.toml")))
}

func (s *soak) prepare(args ...string) *exec.Cmd {
	cmd := exec.Command(s.mcpguard, args...)
	cmd.Dir = s.home
	cmd.Env = []string{"HOME=" + s.home, "DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(s.home, "no-bus")}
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
}

// status also puts an edit of the config in force. It exits 1 while that is a bad one.
func (s *soak) status() (report statusReport) {
	output, _ := s.prepare("status", "--json").Output()
	s.must(json.Unmarshal(output, &report))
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
