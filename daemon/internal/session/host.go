package session

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/lazy"
	"github.com/mcpguard/mcpguard/daemon/internal/retry"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// ErrClosing means that the daemon admits no more sessions.
var ErrClosing = errors.New("the daemon is stopping")

// Host is what the daemon provides to its sessions, and the list of them.
type Host struct {
	Home          string // mcpguard's
	Config        func() *config.Config
	ConfigProblem func() error // why the file on disk is not what is in force
	Start         func(ctx context.Context, cfg *config.Config, origin *control.Origin, stderr io.Writer) (mcp.Conn, error)
	Learn         func(*config.Config, *control.Origin) // masks the credentials that a session brings; may be nil
	Record        func(audit.Record) error
	Report        func(server string, problem *control.Problem) // nil says that the server works
	Keep          func(what string, save func() error) error    // tries again until it works
	Revoked       func() ledger.Revoked
	Scopes        func(server string) []string      // of its login
	Resolve       func(path string) (string, error) // realpath.Resolve
	Pins          *pins.Shelf
	Desk          *consent.Desk
	Secrets       *mask.Set
	SlowSecrets   atomic.Pointer[chan struct{}] // is closed once a slow keychain has given them, or has failed
	Records       *lazy.Shelf
	Flows         *ledger.Flows
	Tasks         *ledger.Tasks
	Journal       *retry.Journal
	Spool         *results.Spool
	Drift         *results.DriftWatcher
	Traces        *telemetry.Exporter
	Log           *slog.Logger
	Rates         guard.Rates
	Lanes         guard.Lanes

	hooked  hooked
	mu      sync.Mutex
	live    map[*Session]bool
	closing bool
	left    sync.WaitGroup
}

// Open starts a session, or goes on with one from its saved state. It does not wait for the client.
func (h *Host) Open(origin *control.Origin, client Client, saved []byte) (*Session, error) {
	cfg := h.Config()
	if h.Learn != nil {
		h.Learn(cfg, origin)
	}
	s := &Session{host: h, origin: origin, client: client, started: time.Now(), questions: questions{}, unsaved: true}
	if saved == nil {
		s.state.ID, s.supervisor.wanted = strings.ToLower(rand.Text()[:8]), true
	} else {
		s.restore(saved)
	}
	if origin.Builtin {
		s.beginBuiltin(cfg)
	}
	s.beginLayers()
	s.retries, s.shown = retry.Memory{Journal: h.Journal, Session: s.state.ID}, s.shownNow()
	s.beginAtRest(cfg) // before anyone else can reach the session, since it looks at the user's disk
	if err := h.add(s); err != nil {
		return nil, err
	}
	s.locked(func() {
		if saved != nil {
			s.retries.Resume()
		}
		s.supervise(true)
	})
	return s, nil
}

func (h *Host) add(s *Session) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closing:
		return ErrClosing
	case len(h.live) >= limits.Sessions:
		return fmt.Errorf("the daemon is at its limit of %d sessions; close an editor, and see `mcpguard status`",
			limits.Sessions)
	}
	put(&h.live, s, true)
	h.left.Add(1)
	return nil
}

func (h *Host) remove(s *Session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.live[s] {
		delete(h.live, s)
		h.left.Done()
	}
}

// Sessions lists those that have not ended.
func (h *Host) Sessions() []*Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.live))
}

func (h *Host) oldestFirst() []*Session {
	sessions := h.Sessions()
	slices.SortFunc(sessions, func(a, b *Session) int { return a.started.Compare(b.started) })
	return sessions
}

// PauseAll stops every session from taking messages, or none if any has a request in flight.
func (h *Host) PauseAll() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.live {
		if !s.Pause() {
			for s := range h.live {
				s.Resume()
			}
			return false
		}
	}
	h.closing = true
	return true
}

// Close admits no more sessions, and waits for the fronts to end the rest.
func (h *Host) Close() {
	h.mu.Lock()
	h.closing = true
	h.mu.Unlock()
	h.left.Wait()
}
