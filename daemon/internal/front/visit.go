package front

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// visit is a session as HTTP knows it. HTTP never says that a client has left, so an unused session is
// parked: its server stops, its state stays in a file, and the next request brings both back.
type visit struct {
	holder *holder
	key    string
	over   context.Context // ends its streams
	hangUp context.CancelFunc

	life    sync.Mutex // held while the session opens or ends; taken before mu
	session *session.Session
	ended   bool

	mu       sync.Mutex
	awake    *session.Session // session, for those who cannot wait for life
	users    int
	lastUsed time.Time
	greeting bool
	saved    []byte
	stderr   int
	era      era
	routes   routes
}

func (h *holder) newVisit(key string, used time.Time) *visit {
	v := &visit{holder: h, key: key, lastUsed: used}
	v.over, v.hangUp = context.WithCancel(context.Background())
	return v
}

func (v *visit) path() string { return filepath.Join(v.holder.folder, v.key+".json") }

// enter returns the session, and keeps it from being parked until leave.
func (v *visit) enter() (*session.Session, error) {
	v.life.Lock()
	defer v.life.Unlock()
	if v.ended {
		return nil, errGone
	}
	if v.session == nil {
		saved, err := v.load()
		if err == nil {
			v.session, err = v.holder.host.Open(&v.holder.origin, v, saved)
		}
		if err != nil {
			return nil, err
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.users, v.awake = v.users+1, v.session
	return v.session, nil
}

func (v *visit) leave() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.users, v.lastUsed, v.greeting = v.users-1, time.Now(), false
}

// idleSince is false while a request is open. A client that only listens counts as here just now.
func (v *visit) idleSince() (since time.Time, idle bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	since = v.lastUsed
	if v.routes.get != nil {
		since = since.Add(limits.TokenLife)
	}
	return since, len(v.routes.posts) == 0 && !v.greeting
}

// abandoned is also true of a process that was started only to find that its server is legacy. stuck
// says that a call still in flight is no longer worth waiting for.
func (v *visit) abandoned() (abandoned, stuck bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	unused := time.Since(v.lastUsed)
	return v.awake != nil && v.users == 0 &&
		(unused > limits.SessionIdle || v.era.legacy()), unused > limits.SessionStuck
}

func (v *visit) park() {
	if !v.life.TryLock() {
		return
	}
	defer v.life.Unlock()
	if abandoned, stuck := v.abandoned(); abandoned && (v.session.Pause() || stuck) {
		v.close(errors.New("the session was idle"))
	}
}

func (v *visit) close(cause error) {
	if v.session != nil {
		v.session.End(cause)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.session, v.awake = nil, nil
}

// end answers what is in flight, and returns when the server is gone.
func (v *visit) end(cause error, forGood bool) {
	defer v.hangUp()
	defer time.AfterFunc(500*time.Millisecond, v.hangUp).Stop() // whoever has not read by then will not
	v.life.Lock()
	defer v.life.Unlock()
	v.ended = true
	v.close(cause)
	if forGood {
		_ = os.Remove(v.path())
	}
}

// load fails rather than start afresh: a session with no list would be given a new one, unseen.
func (v *visit) load() ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.saved != nil {
		return v.saved, nil
	}
	saved, err := os.ReadFile(v.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return saved, err
}

// Save implements session.Client. It does not sync: a file torn by a power cut refuses calls until
// the client lists again.
func (v *visit) Save(state []byte) {
	v.mu.Lock()
	same := bytes.Equal(state, v.saved)
	v.saved = bytes.Clone(state)
	v.mu.Unlock()
	if same {
		return
	}
	temp := v.path() + ".new"
	err := errors.Join(os.MkdirAll(v.holder.folder, 0o700), os.WriteFile(temp, state, 0o600))
	if err == nil {
		err = disk.Rename(temp, v.path())
	}
	if err != nil {
		_ = os.Truncate(v.path(), 0) // an outdated list must not come back
		v.holder.host.Log.Warn("cannot save an HTTP session", "error", err)
	}
}

// Stderr implements session.Client. With no editor to show it, its start goes to the daemon's log.
func (v *visit) Stderr(text []byte) {
	const most = 16 << 10
	v.mu.Lock()
	text = text[:min(len(text), most-v.stderr)]
	v.stderr += len(text)
	v.mu.Unlock()
	if len(text) > 0 {
		v.holder.host.Log.Info("stderr", "server", v.holder.origin.Server, "token", v.holder.token.ID, "text",
			string(text))
	}
}
