package session

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/team"
)

// layers is the administrator's and the project's files, as they bear on one session. It needs no lock of the session's.
type layers struct {
	looking sync.Mutex
	watch   team.Watch
	hung    atomic.Bool // the first look at the project has not come back
	view    atomic.Pointer[team.View]
	last    atomic.Pointer[layered]
}

// layered is a server under a view. It is kept, since a session knows a change of its server by the pointer.
type layered struct {
	base, server *config.Server
	view         *team.View
	barred       error
}

// beginLayers does not wait long for a disk that hangs. No call passes until that has answered.
func (s *Session) beginLayers() {
	l, done := &s.layers, make(chan struct{})
	l.watch = team.Watch{Home: home.Dir(s.host.Home), Folder: string(s.origin.Cwd), Remember: true}
	l.view.Store(&team.View{{Closed: true, Problem: errHung}})
	l.hung.Store(true)
	go func() {
		view, _ := l.watch.Look()
		l.view.Store(&view)
		l.hung.Store(false)
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(limits.FolderWait):
	}
}

var errHung = errors.New("the project's folder does not answer, so its rules are not known; check the disk that it is on")

// Relook takes up an edit of those files. It comes before each request, so an edit counts for the very next.
func (s *Session) Relook() {
	l := &s.layers
	if l.hung.Load() {
		return
	}
	l.looking.Lock()
	defer l.looking.Unlock()
	if view, changed := l.watch.Look(); changed {
		l.view.Store(new(view))
		s.Reconfigure(false)
	}
}

// base is the session's server as cfg alone has it, or nil.
func (s *Session) base(cfg *config.Config) *config.Server {
	if s.origin.Builtin {
		return cfg.Builtin
	}
	return cfg.Servers[s.origin.Server]
}

// defined is that with every layer over it.
func (s *Session) defined(cfg *config.Config) *config.Server { return s.layered(cfg).server }

func (s *Session) layered(cfg *config.Config) *layered {
	base, view := s.base(cfg), s.layers.view.Load()
	last := s.layers.last.Load()
	if last != nil && last.base == base && last.view == view {
		return last
	}
	now := &layered{base: base, view: view}
	if base != nil {
		now.server, now.barred = view.Apply(base)
	}
	if base != nil && s.origin.Inspect && s.origin.Trial != nil { // which is to show that it can meet what is required
		_, now.barred = view.Apply(base.With(*s.origin.Trial))
	}
	s.layers.last.Store(now)
	return now
}
