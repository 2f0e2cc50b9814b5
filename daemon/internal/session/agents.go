package session

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// hooked is each agent whose hook has called lately.
type hooked struct {
	mu     sync.Mutex
	agents map[string]control.Agent
}

func (h *hooked) note(agent control.Agent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.agents) >= limits.Sessions { // one that still runs is noted again before its next command
		clear(h.agents)
	}
	agent.Hooked = time.Now()
	put(&h.agents, agent.Name, agent)
}

func (s *Session) agent() control.Agent {
	return control.Agent{
		Name: s.origin.Agent, Client: s.state.Client, Folder: string(s.origin.Cwd), Walled: s.origin.Beside != nil,
	}
}

// Agents lists, by name, those that have a session or whose hook has called.
func (h *Host) Agents() []control.Agent {
	agents := map[string]control.Agent{}
	h.hooked.mu.Lock()
	maps.Copy(agents, h.hooked.agents)
	h.hooked.mu.Unlock()
	for _, s := range h.oldestFirst() {
		if !s.origin.Inspect && agents[s.origin.Agent].Client == "" {
			s.locked(func() { agents[s.origin.Agent] = s.agent() })
		}
	}
	return slices.SortedFunc(maps.Values(agents), func(a, b control.Agent) int { return cmp.Compare(a.Name, b.Name) })
}
