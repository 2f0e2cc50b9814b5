//go:build interop && linux

package interoptest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// machine is one test's developer machine: a home, a project and an environment, all throw-away.
type machine struct {
	t                   *testing.T
	root, home, project string
	env                 []string
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	root, err := os.MkdirTemp("", "interop") // t.TempDir is too long for a socket's path
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	m := &machine{t: t, root: root, home: filepath.Join(root, "home"), project: filepath.Join(root, "project")}
	m.env = []string{
		"HOME=" + m.home,
		"PATH=" + searchPath,
		"TMPDIR=" + root,
		// Unset, it would lead to the real keyring. Nothing is there until startKeyring.
		"DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(root, "bus"),
		"npm_config_offline=true",
		"npm_config_update_notifier=false",
	}
	must(t, os.Mkdir(m.home, 0o700))
	must(t, os.Mkdir(m.project, 0o700))
	// Above the project, where npx looks before it asks a registry.
	must(t, os.Symlink(filepath.Join(npmDir, "node_modules"), filepath.Join(root, "node_modules")))
	t.Cleanup(func() {
		if log, err := os.ReadFile(filepath.Join(m.home, ".mcpguard", "daemon.log")); err == nil && t.Failed() {
			t.Logf("daemon.log:\n%s", log)
		}
		if _, err := os.Stat(filepath.Join(m.home, ".mcpguard")); err == nil {
			m.run("mcpguard", "daemon", "stop")
		}
	})
	return m
}

// command prepares a program to run in the project, with the machine's environment alone.
func (m *machine) command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = m.project, m.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // no terminal to prompt on
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// run runs a program that must succeed, and returns what it printed.
func (m *machine) run(argv ...string) (stdout, stderr string) {
	m.t.Helper()
	return m.runWithInput("", argv...)
}

func (m *machine) runWithInput(input string, argv ...string) (stdout, stderr string) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var out, errOut strings.Builder
	cmd := m.command(ctx, argv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errOut
	if err := cmd.Run(); err != nil {
		m.t.Fatalf("%s: %v\n%s%s", strings.Join(argv, " "), err, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// start starts a program whose stderr is kept under the home, and shown if the test fails.
// When the test ends, so does the program's process group.
func (m *machine) start(cmd *exec.Cmd) (stderrPath string) {
	m.t.Helper()
	stderr, err := os.CreateTemp(m.home, "stderr")
	must(m.t, err)
	defer stderr.Close()
	cmd.Stderr = stderr
	must(m.t, cmd.Start())
	m.t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if m.t.Failed() {
			m.t.Logf("stderr of %s:\n%s", cmd, m.read(stderr.Name()))
		}
	})
	return stderr.Name()
}

func (m *machine) write(path, content string) {
	m.t.Helper()
	must(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(m.t, os.WriteFile(path, []byte(content), 0o600))
}

func (m *machine) read(path string) string {
	m.t.Helper()
	content, err := os.ReadFile(path)
	must(m.t, err)
	return string(content)
}

// A route turns a server's command or URL into the one that a client is given.
type route func(m *machine, name string, server []string) []string

func direct(_ *machine, _ string, server []string) []string { return server }

func guarded(m *machine, name string, server []string) []string {
	m.t.Helper()
	if strings.HasPrefix(server[0], "http://") {
		m.run("mcpguard", "add", name, "--url", server[0])
	} else {
		m.run(slices.Concat([]string{"mcpguard", "add", name, "--"}, server)...)
	}
	return []string{"mcpguard", "connect", name}
}

type process struct {
	PID int `json:"pid"`
}

// running is false for a zombie too: in a container, nothing may be there to reap it.
func (p process) running() bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

type status struct {
	Daemon   process               `json:"daemon"`
	Sessions []process             `json:"sessions"`
	Waiting  []struct{ ID string } `json:"waiting"`
	HTTP     struct {
		Refused []struct {
			Origin string `json:"origin"`
			Count  int    `json:"count"`
		} `json:"refused"`
	} `json:"http"`
}

func (m *machine) status() (s status) {
	m.t.Helper()
	stdout, _ := m.run("mcpguard", "status", "--json")
	must(m.t, json.Unmarshal([]byte(stdout), &s))
	return s
}
