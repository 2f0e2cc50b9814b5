package e2e

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A step is a system call that changes a file.
var (
	stepsByDescriptor = []uint32{unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_FTRUNCATE}
	stepsByPath       = []uint32{unix.SYS_OPENAT, unix.SYS_MKDIRAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT, unix.SYS_UNLINKAT}
	stepsThatFill     = []uint32{unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_MKDIRAT}
)

type fault struct {
	name  string
	kills bool // or else the disk is full from then on
}

var faults = []fault{{"a kill", true}, {"a full disk", false}}

// stepper holds each step of the processes that it starts, and of theirs, so that a fault can strike at any one.
type stepper struct {
	root   string
	starts chan func()

	mu     sync.Mutex
	armed  bool
	left   int // steps before the fault
	kills  bool
	struck bool
}

// The kernel's seccomp_notif and seccomp_notif_resp.
type (
	heldCall struct {
		id        uint64
		thread, _ uint32
		number, _ uint32
		_         uint64
		arguments [6]uint64
	}
	callVerdict struct {
		id, _ uint64
		errno int32
		flags uint32
	}
)

func (w *world) newStepper() *stepper {
	if os.Geteuid() != 0 {
		w.Skip("only root can see which file the daemon writes to")
	}
	var filter []unix.SockFilter
	held := slices.Concat(stepsByDescriptor, stepsByPath)
	for i, number := range held {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: number, Jt: uint8(len(held) - i)}) //nolint:gosec // a dozen
	}
	filter = slices.Concat([]unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_ABS}}, filter, []unix.SockFilter{
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, {Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	})
	s := &stepper{root: w.user, starts: make(chan func())}
	failed := make(chan error)
	go func() {
		runtime.LockOSThread() // the filter is this thread's, and ends with it
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
			uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}))) //nolint:gosec // the kernel's interface
		if errno != 0 {
			failed <- errno
			return
		}
		go s.serve(listener)
		close(failed)
		for start := range s.starts {
			start()
		}
	}()
	if err := <-failed; err != nil {
		w.Skip("this kernel cannot hold system calls: ", err)
	}
	w.Cleanup(func() { close(s.starts) })
	return s
}

// serve ends with the last process under the filter.
func (s *stepper) serve(listener uintptr) {
	defer func() { _ = unix.Close(int(listener)) }()
	for {
		polled := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}} //nolint:gosec // a descriptor
		if _, err := unix.Poll(polled, -1); err != nil {
			continue
		} else if polled[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var call heldCall
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 { //nolint:gosec // likewise
			continue
		}
		verdict := callVerdict{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		if s.fails(call) {
			verdict = callVerdict{id: call.id, errno: -int32(unix.ENOSPC)}
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&verdict))) //nolint:gosec // likewise
	}
}

func (s *stepper) isStep(call heldCall) bool {
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	if theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", call.thread)); theirs != ours {
		return false // a sandbox's, which stores nothing of mcpguard's
	}
	if slices.Contains(stepsByDescriptor, call.number) {
		path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", call.thread, call.arguments[0]))
		return strings.HasPrefix(path, s.root)
	}
	return call.number != unix.SYS_OPENAT || call.arguments[2]&(unix.O_CREAT|unix.O_TRUNC) != 0
}

func (s *stepper) fails(call heldCall) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.armed || !s.isStep(call):
		return false
	case s.struck:
		return !s.kills && slices.Contains(stepsThatFill, call.number)
	case s.left > 0:
		s.left--
		return false
	}
	if s.struck = true; s.kills {
		_ = unix.Kill(int(call.thread), unix.SIGKILL)
	}
	return s.kills || call.number != unix.SYS_UNLINKAT
}

func (s *stepper) start(cmd *exec.Cmd) error {
	started := make(chan error)
	s.starts <- func() { started <- cmd.Start() }
	return <-started
}

func (s *stepper) run(cmd *exec.Cmd) error {
	if err := s.start(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}

// strike has a fault meet work at a step, counted from zero. It says how many came before, and whether it struck.
func (s *stepper) strike(step int, f fault, work func()) (before int, struck bool) {
	s.mu.Lock()
	s.armed, s.left, s.kills, s.struck = true, step, f.kills, false
	s.mu.Unlock()
	work()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.armed = false
	return step - s.left, s.struck
}

// atEachStep does work again and again from a fresh start, with the fault at a later step each time, and checks what
// is left. Of more steps than $MCPGUARD_TEST_STEPS, or ten, it takes so many, evenly spread.
func (s *stepper) atEachStep(t *testing.T, f fault, reset func(), work func() error, check func(step int, err error)) {
	tries, err := strconv.Atoi(cmp.Or(os.Getenv("MCPGUARD_TEST_STEPS"), "10"))
	must(t, err)
	reset()
	steps, _ := s.strike(math.MaxInt, f, func() { err = work() })
	const ofOneFile = 4 // create, write, sync, rename
	if must(t, err); steps < ofOneFile {
		t.Fatalf("it takes only %d steps", steps)
	}
	tries = min(tries, steps)
	var step, hits int
	defer func() { t.Logf("%s at step %d of %d ended in %v", f.name, step, steps, err) }()
	for try := 0; try < tries && !t.Failed(); try++ {
		step = try * steps / tries
		reset()
		if _, struck := s.strike(step, f, func() { err = work() }); struck {
			hits++
		}
		check(step, err)
	}
	if !t.Failed() && hits <= tries/2 { // a late one may miss, since the count of steps varies a little
		t.Errorf("%s struck in only %d of %d tries", f.name, hits, tries)
	}
}

// snapshot returns what puts the user's folder back as it is now, with no daemon.
func (w *world) snapshot() (rewind func()) {
	kept := filepath.Join(w.TempDir(), "user")
	mirror := func(from, to string) {
		_ = w.command("daemon", "stop").Run()
		must(w.T, os.RemoveAll(to))
		must(w.T, exec.Command("cp", "-a", from, to).Run())
	}
	mirror(w.user, kept)
	return func() { mirror(kept, w.user) }
}
