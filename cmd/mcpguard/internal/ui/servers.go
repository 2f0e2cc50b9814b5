package ui

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/revoked"
	"github.com/mcpguard/mcpguard/internal/status"
	"github.com/mcpguard/mcpguard/internal/usage"
)

type server struct {
	status.Server
	Revoked bool // by name, as against by the emergency stop
	Open    []control.Session
	Used    []tool
	More    int // tools that are not shown

	Calls, Tokens, UnusedTokens int
}

type tool struct {
	usage.Tool
	Revoked bool
}

func (t tool) Median() time.Duration { return time.Duration(t.MedianMS * float64(time.Millisecond)) }

// servers lists them even if their use cannot be read, since the switches must still work.
func (p *page) servers(report *status.Report) (list []server, err error) {
	use, err := usage.Gather(p.home, "")
	if err != nil {
		use = new(usage.Report)
	}
	for _, each := range report.Servers {
		s := server{Server: each, Revoked: slices.Contains(report.Revoked, revoked.Access{Server: each.Name})}
		for _, session := range report.Sessions {
			if session.Server == s.Name {
				s.Open = append(s.Open, session)
			}
		}
		taken := report.Revoked.Tools(s.Name)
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
