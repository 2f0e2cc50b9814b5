package ui

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

type server struct {
	report.Server
	Revoked bool // by name, as against by the emergency stop
	Open    []control.Session
	Used    []tool
	More    int // tools that are not shown

	Calls, Tokens, UnusedTokens int
}

type tool struct {
	report.Tool
	Revoked bool
}

func (t tool) Median() time.Duration { return time.Duration(t.MedianMS * float64(time.Millisecond)) }

// servers lists them even if their use cannot be read, since the switches must still work.
func (p *page) servers(status *report.Status) (list []server, err error) {
	use, err := report.GatherUsage(p.home, "")
	if err != nil {
		use = new(report.Usage)
	}
	for _, each := range status.Servers {
		s := server{Server: each, Revoked: slices.Contains(status.Revoked, ledger.Access{Server: each.Name})}
		for _, session := range status.Sessions {
			if session.Server == s.Name {
				s.Open = append(s.Open, session)
			}
		}
		taken := status.Revoked.Tools(s.Name)
		for _, t := range use.Tools {
			if t.Server != s.Name {
				continue
			}
			s.Used, s.Calls = append(s.Used, tool{t, slices.Contains(taken, t.Name)}), s.Calls+t.Calls
			if !t.Hidden {
				s.Tokens += t.Tokens
			}
			if t.Unused {
				s.UnusedTokens += t.Tokens
			}
		}
		s.Tools = len(s.Used)
		s.Used, s.More = first(s.Used, limits.PageTools)
		// By name, or a switch would move when its tool is called.
		slices.SortFunc(s.Used, func(a, b tool) int { return strings.Compare(a.Name, b.Name) })
		list = append(list, s)
	}
	return list, err
}
