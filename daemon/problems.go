package daemon

import (
	"maps"
	"sync"

	"github.com/mcpguard/mcpguard/internal/home/control"
)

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
