package session

import (
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/pins"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// judge asks the guards, with the config, the pins and the list as they are at this moment.
func (s *Session) judge(r *request) guard.Verdict {
	server, err := s.server(s.host.Config())
	if err != nil {
		return guard.Verdict{Refusal: refusal.NotSent(err)}
	}
	facts := s.facts(server)
	if r.source != "" {
		r.labels = s.labels(server, r.source)
	}
	if r.line != nil {
		if err := s.inspect(r, server); err != nil {
			return guard.Verdict{Refusal: refusal.Unreadable(err)}
		}
		facts.Headers, facts.Sent, facts.Cargo, facts.Outbound = r.line.Headers, r.sent, r.cargo, r.labels.Outbound
	}
	switch {
	case r.isCall():
		s.addToolFacts(&facts, server, r.tool)
		if facts.Outbound {
			facts.Exposure = s.exposure()
		}
		if server.Loop > 0 {
			facts.Stuck = s.loops.Check(r.key)
		}
		if !r.paid && !r.committed {
			facts.RateWait = s.host.Rates.Wait(server.Name, server.Rate)
		}
	case r.message.Method == mcp.MethodGetPrompt:
		name, _ := r.message.Params.Get("name").Text()
		facts.Withheld = s.visit().Withheld(pins.Prompt, name, policy(server))
	}
	if r.call != 0 {
		facts.Checked = facts.Checked || !r.isCall()
		facts.Ruling, facts.Unruled = s.rule(r, server)
	}
	return guard.Judge(r.message, facts)
}

func (s *Session) facts(server *config.Server) guard.Facts {
	return guard.Facts{Guards: server.Guards, Listing: &s.state.Listing, Revoked: s.host.Revoked().Tools(server.Name), Inspect: s.origin.Inspect}
}

func (s *Session) addToolFacts(facts *guard.Facts, server *config.Server, tool string) {
	visit, list := s.visit(), facts.Listing
	seen, walked := visit.Saw(pins.Tool, tool), s.process != nil && s.process.walked
	// While new names may be pinned, the first call ends that, so the whole list is read before it.
	unguarded := server.Pin == "off" && len(server.Rules)+len(server.Ask)+len(server.DropFields) == 0 && server.MaxResult == 0
	facts.Checked = walked || seen && !visit.Open(pins.Tool) || unguarded
	facts.Dropped = walked && !seen && !unguarded
	// What is pending may come from another version, so it counts only for a call that cannot pass anyway.
	if seen || list.Known() && !list.Has(tool) {
		facts.Withheld = visit.Withheld(pins.Tool, tool, policy(server))
	}
}

// visit is what the present process has listed: nothing, if there is none.
func (s *Session) visit() *pins.Visit {
	if s.process == nil {
		return s.host.Pins.Visit(s.origin.Server)
	}
	return s.process.visit
}
