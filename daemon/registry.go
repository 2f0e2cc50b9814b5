package daemon

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
)

var errClosing = errors.New("the daemon is stopping")

// registry is the live sessions.
type registry struct {
	mu      sync.Mutex
	live    map[*session.Session]bool
	closing bool
	left    sync.WaitGroup
}

func (r *registry) open(start func() *session.Session) (*session.Session, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closing:
		return nil, errClosing
	case len(r.live) >= limits.Sessions:
		return nil, fmt.Errorf("the daemon is at its limit of %d sessions; close an editor, and see `mcpguard status`", limits.Sessions)
	case r.live == nil:
		r.live = map[*session.Session]bool{}
	}
	s := start()
	r.live[s] = true
	r.left.Add(1)
	return s, nil
}

func (r *registry) remove(s *session.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.live, s)
	r.left.Done()
}

func (r *registry) all() []*session.Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.live))
}

// pause stops every session from taking messages, or none if any has a request in flight.
func (r *registry) pause() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.live {
		if !s.Pause() {
			for s := range r.live {
				s.Resume()
			}
			return false
		}
	}
	r.closing = true
	return true
}

// close admits no more sessions, and waits for the rest to end.
func (r *registry) close() {
	r.mu.Lock()
	r.closing = true
	r.mu.Unlock()
	r.left.Wait()
}

// problems is each server's last failure. It outlives the session that met it, for status to show.
type problems struct {
	mu   sync.Mutex
	last map[string]control.Problem
}

func (p *problems) set(server string, problem *control.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case problem == nil:
		delete(p.last, server)
	case p.last == nil:
		p.last = map[string]control.Problem{server: *problem}
	default:
		p.last[server] = *problem
	}
}

func (p *problems) forget(changed func(server string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.last, func(server string, _ control.Problem) bool { return changed(server) })
}

func (p *problems) all() map[string]control.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.last)
}
