package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// under starts a shim as an editor with these limits and this much more niceness would.
func under(soft, hard, nice int) func(*exec.Cmd) {
	return func(shim *exec.Cmd) {
		script := fmt.Sprintf(`ulimit -Sn %d; ulimit -Hn %d; exec nice -n %d "$@"`, soft, hard, nice)
		shim.Path, shim.Args = "/bin/sh", slices.Concat([]string{"sh", "-c", script, "sh"}, shim.Args)
	}
}

func niceness(t *testing.T, pid int) int {
	inverted, err := unix.Getpriority(unix.PRIO_PROCESS, pid)
	must(t, err)
	return 20 - inverted
}

func TestAServerGetsItsOwnEditorsLimitAndPriority(t *testing.T) {
	const report = `args = ["-c", "echo $(ulimit -Sn) $(ulimit -Hn) $(nice) end >&2; cat"]`
	for name, box := range map[string]string{"plain": "", "sandboxed": "sandbox = {}"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.writeConfig("[servers.s]\ncommand = \"sh\"\nstart = \"eager\"\n" + report + "\n" + box)
			for _, editor := range [][3]int{{512, 1000, 0}, {900, 900, 3}, {64, 1000, 0}, {1000, 1000, 0}} {
				e := w.connect(under(editor[0], editor[1], editor[2]))
				e.send(initialize)
				w.eventually("its report", func() bool { return len(e.stderr.String()) > 0 })
				nice := min(niceness(t, 0)+editor[2], 19)
				w.contains(e.stderr.String(), fmt.Sprint(editor[0], editor[1], nice, " end"))
			}
		})
	}
}

func TestADaemonOfLowerPriorityMakesWay(t *testing.T) {
	w := newWorld(t)
	w.connect(under(512, 1000, 5))
	w.accept()
	first := w.status().Daemon.PID
	w.connect(under(512, 1000, 7))
	if w.accept(); w.status().Daemon.PID != first {
		t.Error("it made way for an editor of still lower priority")
	}
	if w.run("ui", "--print"); w.status().Daemon.PID != first {
		t.Error("it made way for a command that starts no server")
	}
	w.connect(under(512, 1000, 0))
	w.gone(first)
	w.eventually("a daemon of this priority", func() bool {
		pid := w.status().Daemon.PID
		return pid != 0 && niceness(t, pid) == niceness(t, 0)
	})
}
