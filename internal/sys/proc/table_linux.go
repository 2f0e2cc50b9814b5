package proc

import (
	"bytes"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// markChildren makes children started before unmark carry a unique number in RLIMIT_LOCKS, a limit
// that Linux has ignored since 2.4. Unlike a process group or a variable, it passes through setsid,
// a double fork and a cleared environment, and the server's environment stays as the editor gave it.
func markChildren() (mark uint64, unmark func()) {
	var old unix.Rlimit
	mark = 1<<62 | rand.Uint64()>>2 //nolint:gosec // unique, not secret
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &old) != nil ||
		unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: old.Max}) != nil {
		return 0, func() {}
	}
	return mark, func() { _ = unix.Setrlimit(unix.RLIMIT_LOCKS, &old) }
}

// kin recognises a member of the tree that has lost its parent.
func (t *Tree) kin() func(process) bool {
	if t.Mark == 0 {
		return t.sameSession()
	}
	return func(p process) bool {
		var limit unix.Rlimit
		return unix.Prlimit(p.PID, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Cur == t.Mark
	}
}

func processes() []process {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	names, _ := dir.Readdirnames(0)
	_ = dir.Close()
	var all []process
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, ok := inspect(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}

func inspect(pid int) (process, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if err != nil || open < 0 || end < open {
		return process{}, false
	}
	fields := strings.Fields(string(stat[end+1:]))
	if len(fields) < 20 {
		return process{}, false
	}
	parent, _ := strconv.Atoi(fields[1])
	started, _ := strconv.ParseInt(fields[19], 10, 64)
	// A process whose first thread has exited looks like a zombie while its other threads run.
	zombie := fields[0] == "Z" && fields[17] == "1"
	return process{Identity{pid, started}, parent, string(stat[open+1 : end]), zombie}, true
}

// Boot tells this run of the system from every other, since pids and start times begin again.
func Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Harden keeps this process's memory and environment from core dumps and from the user's other processes.
func Harden() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
