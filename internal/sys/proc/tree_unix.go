//go:build unix

package proc

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Tree is a child and everything that it starts. Saved as JSON, it finds them again after a crash.
type Tree struct {
	Root Identity `json:"root"`
	Mark uint64   `json:"mark,omitempty"` // inherited by every descendant, where the system has such a thing

	seen map[Identity]bool
}

// StartTree starts cmd as the root of a tree.
func StartTree(cmd *exec.Cmd, heritage Heritage) (*Tree, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setsid = !heritage.Terminal
	adjust(cmd, heritage.Resources)
	starting.Lock()
	defer starting.Unlock()
	defer syscall.Umask(syscall.Umask(heritage.Umask & 0o077))
	mark, unmark := markChildren()
	defer unmark()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	root, _ := inspect(cmd.Process.Pid)
	return &Tree{Root: Identity{cmd.Process.Pid, root.Started}, Mark: mark}, nil
}

// End calls ask, which should tell the tree to go. What is left after grace gets SIGTERM, and what
// is left after as long again is killed.
func (t *Tree) End(ask func(), grace time.Duration) {
	t.members() // notes descendants before their parents exit and the link is lost
	ask()
	if t.gone(grace, 0) {
		return
	}
	for _, pid := range t.members() {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
	if !t.gone(grace, 0) {
		t.gone(2*time.Second, syscall.SIGKILL)
	}
}

// gone waits for the tree to be empty, sending signal at each look so that no fork outruns it.
func (t *Tree) gone(limit time.Duration, signal syscall.Signal) bool {
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		left := t.members()
		if len(left) == 0 {
			return true
		}
		for _, pid := range left {
			_ = syscall.Kill(pid, signal)
		}
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
}

// members lists the tree's live processes. Start times keep a reused pid out.
func (t *Tree) members() []int {
	if t.seen == nil {
		t.seen = map[Identity]bool{t.Root: true}
	}
	children := map[int][]process{}
	var found []process
	belongs := t.kin()
	for _, p := range sharedProcesses() {
		if p.PID == os.Getpid() {
			continue
		}
		if t.seen[p.Identity] || belongs(p) {
			found = append(found, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	var pids []int
	for i := 0; i < len(found); i++ {
		p := found[i]
		t.seen[p.Identity] = true
		found = append(found, children[p.PID]...)
		if !p.zombie {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

var table struct {
	sync.Mutex
	began time.Time
	all   []process
}

// sharedProcesses is a table whose reading began after the call. Trees that end together share one,
// or ending n of them would read n tables of n processes.
func sharedProcesses() []process {
	asked := time.Now()
	table.Lock()
	defer table.Unlock()
	if !table.began.After(asked) {
		time.Sleep(time.Millisecond) // for the others to ask
		table.began = time.Now()
		table.all = processes()
	}
	return table.all
}

// sameSession recognises the root's session, unless its number has gone to another process.
func (t *Tree) sameSession() func(process) bool {
	now, alive := inspect(t.Root.PID)
	reused := alive && now.Identity != t.Root
	return func(p process) bool {
		session, err := unix.Getsid(p.PID)
		// Session 0 is everything that was started outside this pid namespace.
		return err == nil && session > 0 && session == t.Root.PID && !reused
	}
}
