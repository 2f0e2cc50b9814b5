package control

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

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

var errLeaving = errors.New("the last daemon is still stopping, and may be saving a login, which ending it would lose; " +
	"it ends by itself, so try again in a minute")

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
	return fmt.Sprintf("the daemon (pid %d) does not answer: %v. If it is paused, let it go on; if not, end it and try again", s.PID, s.cause)
}
