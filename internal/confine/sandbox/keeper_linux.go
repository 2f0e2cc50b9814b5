package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keeper is the helper, where it stays as process 1 beside the program. It reaps orphans, passes signals on,
// raises a wall again whose file was replaced from outside, and links the shadow's new entries.
type keeper struct {
	view
	realHome int // a descriptor, since no path leads there any more

	mu      sync.Mutex
	mounted map[string]bool // the shadow's entries at the start
	linked  map[string]bool
}

// keep starts the program, and ends as that does.
func (p *plan) keep(realHome int) error {
	if os.Getpid() != 1 { // it is about to signal every process that it can see
		return errors.New("the keeper is not in a namespace of its own")
	}
	k := &keeper{view: p.View, realHome: realHome, mounted: map[string]bool{}, linked: map[string]bool{}}
	for _, path := range children(k.Shadow.Real) {
		k.mounted[filepath.Base(path)] = true
	}
	// It keeps its powers, so the program must not be able to look into it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGTERM, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT)
	k.watch()
	child, failed := 0, make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the restrictions are this thread's, and end with it
		err := p.restrict()
		if err == nil {
			child, err = syscall.ForkExec(p.Path, p.Args, &syscall.ProcAttr{Env: p.Env, Files: []uintptr{0, 1, 2}})
			err = p.notRun(err)
		}
		failed <- err
	}()
	if err := <-failed; err != nil {
		return err
	}
	if err := reply(replyConfined, ""); err != nil {
		return err
	}
	for _, fd := range []int{0, 1, repliesFD} {
		_ = unix.Close(fd)
	}
	go func() {
		for s := range signals {
			if s == unix.SIGTERM || s == unix.SIGHUP { // a terminal sends the others to the program itself
				_ = unix.Kill(child, s.(syscall.Signal))
			}
		}
	}()
	code := reap(child)
	_ = unix.Kill(-1, unix.SIGKILL) // all in this namespace, so that none outlasts the last look
	for err := error(nil); !errors.Is(err, unix.ECHILD); {
		_, err = unix.Wait4(-1, nil, 0, nil)
	}
	k.tend()
	syscall.Exit(code)
	return nil
}

// reap waits for the child, and returns its exit code as a shell would give it.
func reap(child int) int {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WUNTRACED, nil)
		switch {
		case pid != child:
		case status.Stopped(): // the shell outside watches our parent, which is in this group
			_ = unix.Kill(0, unix.SIGTSTP)
		case status.Signaled():
			return 128 + int(status.Signal())
		default:
			return status.ExitStatus()
		}
	}
}

// walls are those that can go, or are yet to come.
func (v view) walls() []grant {
	return slices.DeleteFunc(slices.Concat(v.Grants, v.Later), func(g grant) bool {
		return !g.Wall || g.Link || filepath.Dir(g.Path) == v.Shadow.Real
	})
}

func (k *keeper) watch() {
	const appear = unix.IN_CREATE | unix.IN_MOVED_TO
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil { // the user has used them all up
		go func() {
			for range time.Tick(time.Second) {
				k.tend()
			}
		}()
		return
	}
	names, folders := map[string]bool{}, map[string]bool{}
	for _, g := range k.walls() {
		names[filepath.Base(g.Path)], folders[filepath.Dir(g.Path)] = true, true
	}
	for folder := range folders {
		_, _ = unix.InotifyAddWatch(fd, folder, appear)
	}
	shadow, _ := unix.InotifyAddWatch(fd, k.Shadow.Real, appear|unix.IN_DELETE|unix.IN_MOVED_FROM)
	go func() {
		for events, due := make([]byte, 4096), true; ; {
			if due {
				k.tend()
			}
			n, _ := unix.Read(fd, events)
			due = false
			for rest := events[:max(n, 0)]; len(rest) >= unix.SizeofInotifyEvent; {
				watch, end := int(int32(binary.NativeEndian.Uint32(rest))), unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(rest[12:]) //nolint:gosec // it is signed
				due = due || watch < 0 || watch == shadow ||
					names[string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))]
				rest = rest[end:]
			}
		}
	}()
}

func (k *keeper) tend() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, g := range k.walls() {
		var stat unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, g.Path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat) != nil ||
			stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			continue
		}
		switch kind := stat.Mode & unix.S_IFMT; {
		case g.Never:
			_ = os.RemoveAll(g.Path)
		case !g.Hidden || kind == unix.S_IFLNK:
			if tree, err := cloneTree(unix.AT_FDCWD, grant{Path: g.Path, Link: true}); err == nil {
				_ = attach(tree, g.Path, true)
			}
		case kind == unix.S_IFDIR:
			_ = unix.Mount("tmpfs", g.Path, "tmpfs", unix.MS_RDONLY, "")
		default:
			_ = unix.Mount("/dev/null", g.Path, "", unix.MS_BIND, "")
		}
	}
	s := k.Shadow
	for name := range k.linked {
		target := make([]byte, unix.PathMax)
		if n, err := unix.Readlinkat(k.realHome, name, target); err == nil &&
			string(target[:n]) == filepath.Join(s.Private, name) && !exists(filepath.Join(s.Real, name)) {
			_ = unix.Unlinkat(k.realHome, name, 0)
			delete(k.linked, name)
		}
	}
	for _, path := range children(s.Real) {
		name := filepath.Base(path)
		if !k.mounted[name] && !k.linked[name] &&
			(slices.Contains(s.Only, name) || s.Only == nil && !matchesAny(s.Reserved, name)) {
			k.linked[name] = unix.Symlinkat(filepath.Join(s.Private, name), k.realHome, name) == nil
		}
	}
}
