//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// isolatedDemo prepares a demo with a folder of its own, and checks at the end that it left nothing.
func isolatedDemo(t *testing.T, program string) *exec.Cmd {
	folder := t.TempDir()
	cmd := exec.Command(program, "demo")
	cmd.Env = []string{"HOME=" + folder, "TMPDIR=" + folder}
	t.Cleanup(func() {
		if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
			t.Errorf("the demo left %v (%v)", left, err)
		}
		// Its processes all run in that folder. Only Linux shows this.
		links, _ := filepath.Glob("/proc/[0-9]*/cwd")
		for _, link := range links {
			if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, folder) {
				t.Errorf("the demo left the process %s", filepath.Dir(link))
			}
		}
	})
	return cmd
}

func TestDemoFailsWithoutTheGuards(t *testing.T) {
	folder := t.TempDir()
	off, overlay, program := filepath.Join(folder, "off.go"), filepath.Join(folder, "overlay.json"), filepath.Join(folder, "mcpguard")
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {"../../daemon/internal/guard/off.go": off}})
	for path, content := range map[string]string{off: "package guard\nfunc init() { guards = nil }\n", overlay: string(replace)} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cmd := isolatedDemo(t, program)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 1 || strings.Contains(string(out), "Every guard held") {
		t.Errorf("want exit 1, got %v\n%s", err, out)
	}
	for _, want := range []string{"a guard did not hold", "delete_all that reached the server: 1", "new_tool that reached the server: 1"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestDemoCleansUpWhenCutShort(t *testing.T) {
	ctrlC := func(cmd *exec.Cmd, _ io.Closer) error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	for name, c := range map[string]struct {
		after string
		cut   func(*exec.Cmd, io.Closer) error
	}{
		"Ctrl-C while it starts": {"A client", ctrlC},
		"Ctrl-C in a scene":      {"1. ", ctrlC},
		"a closed pipe":          {"1. ", func(_ *exec.Cmd, stdout io.Closer) error { return stdout.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := isolatedDemo(t, "mcpguard")
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			stdout, err := cmd.StdoutPipe()
			if err == nil {
				err = cmd.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			reached := false
			for lines := bufio.NewScanner(stdout); !reached && lines.Scan(); {
				reached = strings.HasPrefix(lines.Text(), c.after)
			}
			if err := c.cut(cmd, stdout); err != nil || !reached {
				t.Errorf("reached %q: %v; cutting it short: %v", c.after, reached, err)
			}
			rest, _ := io.ReadAll(stdout)
			if err := cmd.Wait(); !cmd.ProcessState.Exited() || strings.Contains(string(rest), "FAILED") {
				t.Errorf("%v\n%s", err, rest)
			}
		})
	}
}
