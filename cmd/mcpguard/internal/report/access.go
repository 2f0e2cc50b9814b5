package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/daemon"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// No report judges a tool by itself: each has the decisions of the daemon's own code.

// decided has the running daemon's decisions, or else those of one that was started now.
func decided(h home.Dir, cfg *config.Config, live *control.Live) []control.Decision {
	if live != nil && live.Access != nil {
		return live.Access
	}
	return daemon.Foresee(h, cfg)
}

func askDecisions(ctx context.Context, h home.Dir, cfg *config.Config) []control.Decision {
	request := control.Request{Op: control.OpStatus, Decide: true}
	_, reply, _ := control.Ask(ctx, h, request) // status says why it does not answer
	return decided(h, cfg, reply.Live)
}

// Tools has, for each tool of a server by name, its decisions from the loosest.
func (r *Status) Tools(server string) [][]control.Decision { return byTool(r.Access, server) }

// Decisions has those of one tool.
func (r *Status) Decisions(server, tool string) []control.Decision {
	order := func(d control.Decision, _ bool) int {
		return cmp.Or(cmp.Compare(d.Server, server), cmp.Compare(d.Tool, tool))
	}
	from, _ := slices.BinarySearchFunc(r.Access, true, order)
	to := from
	for to < len(r.Access) && order(r.Access[to], true) == 0 {
		to++
	}
	return r.Access[from:to]
}

func byTool(all []control.Decision, server string) (tools [][]control.Decision) {
	at, _ := slices.BinarySearchFunc(all, server, func(d control.Decision, server string) int {
		return cmp.Compare(d.Server, server)
	})
	for from := at; at < len(all) && all[at].Server == server; at++ {
		if next := at + 1; next == len(all) || all[next].Server != server || all[next].Tool != all[at].Tool {
			tools, from = append(tools, all[from:next]), next
		}
	}
	return tools
}

// addTools counts those on offer, and asks about those that no client can be given.
func (r *Status) addTools(s *Server, trial setup.Outcome) {
	tools := r.Tools(s.Name)
	if tools == nil && s.State != "revoked" { // no session has listed
		s.Tools = trial.Tools
	}
	var unusable []control.Decision
	for _, decisions := range tools {
		if d := decisions[0]; d.Access.Offered() {
			s.Tools++
		} else if d.Access == control.Unusable {
			unusable = append(unusable, d)
		}
	}
	for _, d := range unusable[:min(len(unusable), rowsShown)] {
		r.Needs = append(r.Needs, Need{Server: s.Name, Text: fmt.Sprintf("the tool %q is left out, because %s. Ask "+
			"the server's maker to rename it, or match it with `hide` to end this notice",
			textutil.Cut(d.Tool, 64), d.Why)})
	}
}
