//go:build unix

package proc

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
)

// Nice is this process's niceness: the higher, the lower its priority.
func Nice() int {
	nice, err := syscall.Getpriority(syscall.PRIO_PROCESS, 0)
	if err != nil {
		return 0
	}
	if runtime.GOOS == "linux" {
		return 20 - nice
	}
	return nice
}

// Inherited is what this process was started with. It is not for the daemon, since it lowers the limit again.
var Inherited = sync.OnceValue(func() *Resources {
	// Go raises the limit before main, and puts the old one back only for an exec. This one fails.
	_ = syscall.Exec("", nil, nil)
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return nil
	}
	return &Resources{files.Cur, files.Max, Nice()}
})

// The adjuster is this same program under another name. It takes on a child's Resources, and becomes the
// child. The daemon could not lend them as it does a umask: what it has lowered, it may not raise again.
const adjusterName = "mcpguard-start"

// An initialiser keeps to one thread, and on Linux niceness is a thread's.
func init() {
	if len(os.Args) < 4 || os.Args[0] != adjusterName {
		return
	}
	var r Resources
	var own syscall.Rlimit
	if _, err := fmt.Sscan(os.Args[1], &r.Files, &r.MostFiles, &r.Nice); err == nil {
		// Only a privileged process gets more than the daemon has. Any other gets the nearest.
		if syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: r.Files, Max: r.MostFiles}) != nil &&
			syscall.Getrlimit(syscall.RLIMIT_NOFILE, &own) == nil {
			_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(r.Files, own.Max), Max: own.Max})
		}
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, 0, r.Nice)
	}
	err := syscall.Exec(os.Args[2], os.Args[3:], os.Environ())
	fmt.Fprintf(os.Stderr, "Error: cannot run %s: %v; check that it runs in a terminal\n", os.Args[2], err)
	os.Exit(126)
}

// adjust puts the adjuster before a command that is to have other Resources than it would inherit.
func adjust(cmd *exec.Cmd, r *Resources) {
	var own syscall.Rlimit
	if r == nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &own) != nil {
		return
	}
	// Go hands a child the limit that we see only if it had no room to raise it.
	if own.Cur == own.Max && *r == (Resources{own.Cur, own.Max, Nice()}) {
		return
	}
	self := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		self, _ = os.Executable()
	}
	if _, err := os.Stat(self); err == nil { // an upgrade may have removed it
		cmd.Args = slices.Concat([]string{adjusterName, fmt.Sprint(r.Files, r.MostFiles, r.Nice), cmd.Path}, cmd.Args)
		cmd.Path = self
	}
}
