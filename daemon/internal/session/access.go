package session

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Status, tools and the page say what a call would get. They have it from here, where one is put to the guards.

// Decisions has each session's for each tool. A server with no session has those of the next one.
func (h *Host) Decisions() (all []control.Decision) {
	cfg, open := h.Config(), map[string][]*Session{}
	for _, s := range h.oldestFirst() {
		if !s.origin.Inspect && !s.origin.Builtin {
			open[s.origin.Server] = append(open[s.origin.Server], s)
		}
	}
	admin := team.Here(home.Dir(h.Home), "")
	for _, server := range append(slices.Collect(maps.Values(cfg.Servers)), cfg.Builtin) {
		sessions, tools := open[server.Name], h.knownTools(server)
		if sessions == nil {
			sessions = []*Session{h.next(server, &admin)}
		}
		for _, s := range sessions {
			all = append(all, s.decisions(tools)...)
		}
	}
	slices.SortStableFunc(all, control.Decision.Compare)
	var merged []control.Decision
	for _, d := range all {
		if last := len(merged) - 1; last >= 0 && merged[last].Compare(d) == 0 {
			merged[last].Sessions = append(merged[last].Sessions, d.Sessions...)
		} else {
			merged = append(merged, d)
		}
	}
	return merged
}

// knownTools is every name that is listed, pinned, pending or revoked.
func (h *Host) knownTools(server *config.Server) ledger.Tools {
	tools, last := ledger.Tools{}, ledger.ReadTools(home.Dir(h.Home), server.Name)
	for _, name := range h.Revoked().Tools(server.Name) {
		tools[name] = false
	}
	if server.Builtin {
		for _, tool := range config.BuiltinTools {
			tools[tool[0]] = true
		}
		return tools
	}
	for _, name := range h.Pins.Names(server.Name, pins.Tool) {
		tools[name] = last == nil
	}
	maps.Copy(tools, last)
	return tools
}

// next stands for a session that has yet to come, from a folder that the server serves and that has no project's file.
// It gets no message.
func (h *Host) next(server *config.Server, admin *team.View) *Session {
	s := &Session{host: h, origin: &control.Origin{Server: server.Name, Builtin: server.Builtin}}
	s.folders = &folderCheck{folders: server.Folders}
	s.folders.serves.Store(true)
	s.layers.view.Store(admin)
	return s
}

// decisions takes the lock for each tool, so that a long list holds up no call.
func (s *Session) decisions(last ledger.Tools) (all []control.Decision) {
	tools := ledger.Tools{}
	s.locked(func() {
		for name := range s.state.Listing.Names() {
			tools[name] = true
		}
		maps.Copy(tools, last)
		if p := s.realProcess(); p != nil && p.walked {
			for name := range tools {
				tools[name] = false
			}
			for name := range p.listed.Names() {
				tools[name] = true
			}
		}
	})
	for name, listed := range tools {
		s.locked(func() {
			d := s.decision(name, listed)
			if d.Server, d.Tool = s.origin.Server, name; s.client != nil {
				d.Sessions = []string{s.state.ID}
			}
			all = append(all, d)
		})
	}
	return all
}

// decision is judge and askUser, for a call whose arguments break no rule. listed is whether the server last
// listed the tool.
func (s *Session) decision(tool string, listed bool) control.Decision {
	server, err := s.server(s.host.Config())
	if errors.As(err, new(refusal.Final)) {
		return control.Decision{Access: control.Revoked, Why: err.Error()}
	} else if err != nil {
		return control.Decision{Access: control.Barred, Why: err.Error()}
	}
	params := fmt.Appendf(nil, `{"name":%s}`, wire.Quote(tool))
	call, err := mcp.Parse(wire.Request([]byte("0"), mcp.MethodCallTool, params))
	if err != nil {
		return control.Decision{Access: control.Unusable, Why: err.Error()}
	}
	live, _ := s.visit().Definition(tool)
	usable := guard.Visible(params) != nil && (live == nil || guard.Visible(live) != nil)
	definition := mcp.Value{Raw: live}.Object()
	if pinned := s.host.Pins.Approved(server.Name, tool); pinned != nil {
		definition = mcp.Value{Raw: pinned}.Object()
	}

	facts, labels := s.facts(server), s.labels(server, tool)
	facts.Dry, facts.Outbound = true, labels.Outbound
	facts.RateWait = s.host.Rates.Wait(server.Name, server.Rate)
	s.addToolFacts(&facts, server, tool)
	if !facts.Listing.Known() || !facts.Checked { // the call would wait for a list, which is taken to be as the last
		facts.Checked, facts.Dropped = true, !listed || !usable
		facts.Withheld = s.visit().Withheld(pins.Tool, tool, policy(server))
	}
	if !facts.Listing.Known() {
		facts.Listing = &guard.Listing{Pages: []guard.Page{{Tools: []string{tool}}}, Fetched: s.client != nil}
	}
	facts.Writes, facts.Final = known.Preset(s.knownAs, &server.Guards, tool, definition.Get("annotations"))
	var implied []string
	implied, facts.Ruling = known.Demands(s.knownAs, &server.Guards, tool, definition.Get("inputSchema"))
	verdict := guard.Judge(call, facts)

	d := control.Decision{Why: verdict.Why, Labels: labels.Names()}
	switch reason := verdict.Refusal.Reason; {
	case verdict.Action == guard.Allow:
		d.Access = control.Allowed
	case verdict.Action == guard.Ask && s.granted(tool, verdict):
		d.Access = control.Granted
	case verdict.Action == guard.Ask:
		d.Access = control.Asks
	case reason == refusal.Revoked:
		d.Access, d.Why = control.Revoked, "the user has revoked the tool"
	case reason == refusal.Rate:
		d.Access, d.Why = control.NotNow, "the server's `rate` is used up for now"
	case reason == refusal.Flow:
		d.Access, d.Why = control.NotNow, "it sends data out, and the agent has read "+facts.Exposure
	case !server.Shows(tool):
		d.Access, d.Why = control.Hidden, "`allow` or `hide` leaves it out"
	case facts.Writes && listed:
		d.Access, d.Why = control.Hidden, "the preset is read-only, and it may change something"
	case !listed:
		d.Access, d.Why = control.Dropped, "the server lists it no more"
	case !usable:
		d.Access, d.Why = control.Unusable, "its name or a key of it has a character that is not drawn"
	case reason == refusal.Changed:
		d.Access, d.Why = control.Withheld, facts.Withheld
	default:
		d.Access, d.Why = control.Unlisted, "the editor has yet to list the tools again"
	}
	if d.Access.Offered() {
		d.Bounds = append(implied, bounds(server, tool)...)
	}
	return d
}

func (s *Session) granted(tool string, verdict guard.Verdict) bool {
	call := consent.Call{Ticket: control.Ticket{Agent: s.origin.Agent, Server: s.origin.Server, Tool: tool}}
	p := s.realProcess()
	if p == nil {
		p = &process{config: s.host.Config(), visit: s.visit()}
	}
	call.Scope = s.scope(p, tool, verdict)
	return s.host.Desk.Granted(call)
}

// bounds words what else a call must keep to.
func bounds(server *config.Server, tool string) (all []string) {
	for _, rule := range server.Rules {
		if textutil.Glob(rule.Tool, tool) {
			text := fmt.Sprintf("%q must %s", rule.Arg, rules.Demand(rule))
			if rule.Else == "ask" {
				text += ", or it asks"
			}
			all = append(all, text)
		}
	}
	if rate := server.Rate; rate.Calls > 0 {
		all = append(all, fmt.Sprintf("at most %s in %v", textutil.Count(rate.Calls, "call"), span(rate.Per)))
	}
	if server.Timeout > 0 {
		all = append(all, "cancelled after "+span(time.Duration(server.Timeout)))
	}
	if slices.ContainsFunc(server.Serial, func(pattern string) bool { return textutil.Glob(pattern, tool) }) {
		all = append(all, "one at a time")
	}
	return all
}

// span is a time as the config would have it.
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
