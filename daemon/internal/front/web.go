package front

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Web is the HTTP front. A request travels door.go, endpoint.go, then modern.go or legacy.go, and from
// a visit takes the same path as a shim's.
type Web struct {
	home      home.Dir
	host      *session.Host
	server    *http.Server
	strangers strangers
	refused   tally
	work      sync.WaitGroup

	binding  sync.Mutex
	open     bool
	listener net.Listener
	asked    netip.AddrPort // what the config said when listener was bound
	problem  error

	saving  sync.Mutex        // of the token file; taken after binding and before mu
	ended   map[string]string // why, by token id; no file brings these back
	mu      sync.RWMutex
	holders map[string]*holder // by the token's hash; changed under saving too
}

// NewWeb neither listens nor reads anything until Start.
func NewWeb(h home.Dir, host *session.Host) *Web {
	w := &Web{home: h, host: host, ended: map[string]string{}, holders: map[string]*holder{}}
	w.server = &http.Server{
		Handler:                      http.HandlerFunc(w.door),
		ReadHeaderTimeout:            limits.HeaderTime,
		IdleTimeout:                  2 * time.Minute,
		MaxHeaderBytes:               limits.HeaderBytes,
		ConnContext:                  w.strangers.arrive,
		ConnState:                    w.strangers.watch,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(host.Log.Handler(), slog.LevelWarn),
	}
	return w
}

// Start loads the tokens and listens. A failure of either shows in status, and stops nothing else.
func (w *Web) Start() {
	w.removeStraySessions()
	w.binding.Lock()
	w.open = true
	w.binding.Unlock()
	w.Rebind()
}

// Run looks after the front until ctx ends, then ends its sessions, which the next daemon can resume.
func (w *Web) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
			w.sweep()
		}
		w.Rebind() // also on the way out: it is the last chance to save a revocation
	}
	w.binding.Lock()
	w.open = false
	w.unbind()
	w.binding.Unlock()
	for _, h := range w.allHolders() {
		w.work.Go(func() { h.end(context.Cause(ctx), false) })
	}
	w.work.Wait()
	grace, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = w.server.Shutdown(grace)
	_ = w.server.Close()
}

func (w *Web) allHolders() []*holder {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return slices.Collect(maps.Values(w.holders))
}

// sweep stops the servers of abandoned sessions.
func (w *Web) sweep() {
	for _, h := range w.allHolders() {
		for _, v := range h.allVisits() {
			if abandoned, _ := v.abandoned(); abandoned {
				w.work.Go(v.park)
			}
		}
	}
}

// Status describes the front.
func (w *Web) Status() control.HTTP {
	status := control.HTTP{Tokens: len(w.allHolders()), Refused: w.refused.all()}
	var err error
	if status.URL, err = w.url(); err != nil {
		status.Problem = err.Error()
	}
	return status
}
