package ui

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

type server struct {
	report.Server
	Builtin bool
	Open    []control.Session
	Keys    []secrets.Entry
	Rows    []tool
	Known   int                    // tools, on offer or not
	Kept    map[control.Access]int // how many tools are not simply allowed, to some session
	More    int                    // tools that are not shown

	Calls, Tokens, UnusedTokens int
}

type tool struct {
	report.Tool
	Decisions []decision
	Revoked   bool // by name
}

func (t tool) Median() time.Duration { return time.Duration(t.MedianMS * float64(time.Millisecond)) }

type decision struct {
	control.Decision
	Whose []control.Session // if other sessions get another
}

func sessionsOf(status *report.Status, d control.Decision) []control.Session {
	return slices.DeleteFunc(slices.Clone(status.Sessions), func(s control.Session) bool {
		return !slices.Contains(d.Sessions, s.ID)
	})
}

// servers lists them even if their use cannot be read, since the buttons must still work.
func servers(status *report.Status) (list []server, err error) {
	use, err := status.Usage()
	used := map[ledger.Access]report.Tool{}
	for _, t := range cmp.Or(use, new(report.Usage)).Tools {
		used[ledger.Access{Server: t.Server, Tool: t.Name}] = t
	}
	for _, each := range status.Servers {
		s := server{Server: each}
		for _, session := range status.Sessions {
			if session.Server == s.Name {
				s.Open = append(s.Open, session)
			}
		}
		for _, secret := range status.Keystore.Secrets {
			if slices.Contains(s.Secrets, secret.Name) {
				s.Keys = append(s.Keys, secret)
			}
		}
		list = append(list, s)
	}
	if slices.ContainsFunc(status.Agents, func(a report.Agent) bool { return a.Protection != "servers" }) {
		list = append(list, server{Server: report.Server{Name: status.Builtin}, Builtin: true})
	}
	for i := range list {
		list[i].addTools(status, used)
	}
	return list, err
}

func (s *server) addTools(status *report.Status, used map[ledger.Access]report.Tool) {
	s.Kept = map[control.Access]int{}
	for _, decisions := range status.Tools(s.Name) {
		access := ledger.Access{Server: s.Name, Tool: decisions[0].Tool}
		t := tool{Tool: used[access], Revoked: slices.Contains(status.Revoked, access)}
		t.Name = access.Tool
		for i, d := range decisions {
			t.Decisions = append(t.Decisions, decision{Decision: d})
			if len(decisions) > 1 {
				t.Decisions[i].Whose = sessionsOf(status, d)
			}
			if d.Access != control.Allowed && (i == 0 || decisions[i-1].Access != d.Access) {
				s.Kept[d.Access]++
			}
		}
		s.Rows, s.Calls = append(s.Rows, t), s.Calls+t.Calls
		if !t.Hidden {
			s.Tokens += t.Tokens
		}
		if t.Unused {
			s.UnusedTokens += t.Tokens
		}
	}
	s.Known = len(s.Rows)
	slices.SortStableFunc(s.Rows, func(a, b tool) int { return b.Calls - a.Calls })
	s.Rows, s.More = first(s.Rows, limits.PageTools)
	// By name, or a button would move when its tool is called.
	slices.SortFunc(s.Rows, func(a, b tool) int { return strings.Compare(a.Name, b.Name) })
}
