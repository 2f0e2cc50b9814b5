package sandbox

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpguard/mcpguard/internal/home/config"
)

func TestSeatbeltHolds(t *testing.T) {
	if pid, err := strconv.Atoi(os.Getenv("INSPECT")); err == nil { // the test, run again by itself
		_, err := unix.SysctlRaw("kern.procargs2", pid)
		must(t, err)
		return
	}
	self, err := os.Executable()
	must(t, err)
	w := newWorld(t)
	box, filled, err := w.plan([]string{self}, config.Sandbox{Read: []string{"${cwd}"}})
	must(t, err)
	works := func(command ...string) bool {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir, cmd.Env = filled.Dir, []string{"INSPECT=" + strconv.Itoa(os.Getpid())}
		out, err := cmd.CombinedOutput()
		t.Logf("%s, %v", out, err)
		return err == nil
	}
	for _, c := range []struct {
		command []string
		want    bool
	}{
		{[]string{"/bin/cat", w.root + "/user/project/file"}, true},
		{[]string{"/bin/cat", w.root + "/user/.ssh/key"}, false},
		{[]string{self, "-test.run=^$"}, true},
		{[]string{self, "-test.run=TestSeatbeltHolds"}, false},
	} {
		confined := slices.Concat([]string{sandboxExec}, box.seatbelt(nil, false), []string{"--"}, c.command)
		if !works(c.command...) || works(confined...) != c.want {
			t.Errorf("%q must work outside the sandbox, and inside: %v", c.command, c.want)
		}
	}
}
