package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// takeOverWait is how long a newer binary waits for its own daemon before it uses a busy older one.
const takeOverWait = time.Second

// Ensure reaches the daemon, first starting one if none runs or the running one is older.
func Ensure(ctx context.Context, h home.Dir) (*Client, error) { return ensure(ctx, h, math.MaxInt) }

// EnsureForEditor also replaces a daemon that could not give a server this process's priority.
func EnsureForEditor(ctx context.Context, h home.Dir) (*Client, error) {
	return ensure(ctx, h, proc.Nice())
}

func ensure(ctx context.Context, h home.Dir, nice int) (*Client, error) {
	programs()
	if client, _, err := dialCurrent(h, nice); client != nil || err != nil {
		return client, err
	}
	if err := h.Create(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The daemon's own lock is what keeps it to one. This only spares ten shims ten processes.
	if turn, err := disk.WaitLock(ctx, h.State("start.lock")); err == nil {
		defer turn.Release()
	}
	client, older, err := dialCurrent(h, nice)
	if client != nil || err != nil {
		return client, err
	}
	failure, err := spawn(ctx, h)
	if err != nil {
		return nil, fmt.Errorf("cannot start the daemon: %w; reinstall mcpguard", err)
	}
	cause := "it did not listen in time; see " + h.DaemonLog()
	for began, waiting := time.Now(), true; waiting; {
		select {
		case cause = <-failure:
			waiting = false
		case <-ctx.Done():
			waiting = false
		case <-time.After(2 * time.Millisecond):
			waiting = !older || time.Since(began) < takeOverWait
		}
		client, older, err = dialCurrent(h, nice)
		if client != nil || err != nil {
			return client, err
		}
	}
	if older {
		return Dial(h)
	}
	if Leaving(h) {
		return nil, errLeaving
	}
	return nil, fmt.Errorf("the daemon did not start: %s", cause)
}

// dialCurrent reaches a daemon that need not make way for this process's own. That none runs is no error.
func dialCurrent(h home.Dir, nice int) (client *Client, older bool, err error) {
	client, err = Dial(h)
	switch {
	case errors.Is(err, ErrNotRunning):
		return nil, false, nil
	case err == nil && client.Daemon.YieldsTo(proc.Version(), nice):
		return nil, true, client.Close()
	}
	return client, false, err
}

// spawn starts the daemon by way of a process that exits at once: one editor signals every descendant
// when it quits, in whatever session. The channel gives the daemon's last words if it ends.
func spawn(ctx context.Context, h home.Dir) (<-chan string, error) {
	words, stderr, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stderr.Close() }()
	context.AfterFunc(ctx, func() { _ = words.Close() })
	between, err := StartSelf(h, stderr, "daemon", "run", "--detach")
	if err != nil {
		return nil, err
	}
	_ = between.Wait() // if it failed, it said why on stderr
	failure := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(words, 4096))
		failure <- strings.TrimSpace(strings.TrimPrefix(string(text), "mcpguard:"))
	}()
	return failure, nil
}

// Detach is all that the process in between does.
func Detach(h home.Dir) error {
	_, err := StartSelf(h, os.Stderr, "daemon", "run", "--background")
	return err
}

// StartSelf runs a command of this binary in the background, with little of this process's environment.
func StartSelf(h home.Dir, stderr *os.File, args ...string) (cmd *exec.Cmd, err error) {
	err = errors.New("cannot find the mcpguard binary")
	for _, program := range programs() {
		cmd = &exec.Cmd{Path: program, Args: slices.Concat([]string{program}, args, []string{"--home", string(h)})}
		cmd.Dir, cmd.Env, cmd.Stderr = filepath.VolumeName(string(h))+string(filepath.Separator), daemonEnv(), stderr
		if err = proc.StartDetached(cmd); err == nil {
			break
		}
	}
	return cmd, err
}

// programs is where this binary can be found, as of its start. First comes the path that it was called
// by, which after an upgrade leads to the new binary, while the resolved one may be gone.
var programs = sync.OnceValue(func() []string {
	var paths []string
	if resolved, err := os.Executable(); err == nil {
		if called, err := exec.LookPath(os.Args[0]); err == nil && sameFile(called, resolved) {
			called, err = filepath.Abs(called)
			if err == nil {
				paths = append(paths, called)
			}
		}
		paths = append(paths, resolved)
	}
	if runtime.GOOS == "linux" {
		paths = append(paths, "/proc/self/exe")
	}
	return paths
})

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// daemonEnv is the little that the daemon keeps of the environment of whoever started it: what
// finds the user's home and keychain.
func daemonEnv() []string {
	env := []string{}
	for _, name := range []string{"HOME", "DBUS_SESSION_BUS_ADDRESS", "USERPROFILE", "SystemRoot"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Presence is how a daemon can be told from none while its socket does not answer: it holds the home's lock,
// which has its pid, and from its stop to its end a second one.
type Presence struct {
	home    home.Dir
	lock    *disk.Lock
	once    sync.Once
	leaving *disk.Lock
}

// pidAt is past the byte that Windows keeps others from reading.
const pidAt = 1

func leavingLock(h home.Dir) string { return h.State("leaving.lock") }

// Announce is for the holder of the home's lock.
func Announce(h home.Dir, lock *disk.Lock) *Presence {
	if file, err := os.OpenFile(h.Lock(), os.O_WRONLY, 0); err == nil {
		_, _ = file.WriteAt(fmt.Appendf(nil, "%-20d", os.Getpid()), pidAt) // on a full disk its pid stays unknown
		_ = file.Close()
	}
	return &Presence{home: h, lock: lock}
}

// Leaving says that the daemon has begun to stop, and ends by itself.
func (p *Presence) Leaving() {
	p.once.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if p.lock.Intact() { // a home that was deleted must not come back
			p.leaving, _ = disk.WaitLock(ctx, leavingLock(p.home))
		}
	})
}

// Gone gives up the home.
func (p *Presence) Gone() {
	p.lock.Release()
	if p.leaving != nil {
		p.leaving.Release()
	}
}

// Leaving reports whether a daemon is on its way out. That takes as long as a login's refresh that is under way.
func Leaving(h home.Dir) bool { return disk.LockHeld(leavingLock(h)) }

var errLeaving = errors.New("the last daemon is still stopping, and may be saving a login, which ending it " +
	"would lose; it ends by itself, so try again in a minute")

// Silent is a daemon that is there, and cannot be reached or does not answer.
type Silent struct {
	PID   int // 0 if it is not known
	cause error
}

func silent(h home.Dir, cause error) Silent {
	text := make([]byte, 20)
	if file, err := os.Open(h.Lock()); err == nil {
		_, _ = file.ReadAt(text, pidAt)
		_ = file.Close()
	}
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return Silent{pid, cause}
}

func (s Silent) Error() string {
	return fmt.Sprintf("the daemon (pid %d) does not answer: %v. If it is paused, let it go on; if not, end it and "+
		"try again", s.PID, s.cause)
}

// AskGiven works out an origin's Given in a process of its own, since the daemon reads no editor's file.
func AskGiven(ctx context.Context, h home.Dir, origin *Origin) (given map[string][]string, err error) {
	for _, program := range programs() {
		cmd := exec.CommandContext(ctx, program, "connect", "--given", origin.Server, "--home", string(h))
		cmd.Dir, cmd.Env = string(origin.Cwd), origin.Env.Strings()
		var out []byte
		out, err = cmd.Output()
		if err == nil {
			err = json.Unmarshal(out, &given)
			return given, err
		}
	}
	return nil, err
}
