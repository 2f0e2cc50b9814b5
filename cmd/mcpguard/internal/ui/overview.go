package ui

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

type needs struct {
	Waiting          []control.Ticket
	Blocked          []control.Destination
	Changed, Arrived []card
	Flows            []report.Flow // of the agents that hold all three
	Tasks            []report.Task
	Revoked          []ledger.Access // by name
	Grants           []grant
	Loosened         []ledger.Act // the newest first
	More             int          // of all but the cards, those that are not shown
	Problems         []string
}

type grant struct {
	control.Grant
	Void *control.Decision // what its agent's calls get, if that is not what the grant says
}

func grants(status *report.Status) (list []grant) {
	for _, g := range status.Grants {
		shown := grant{Grant: g}
		theirs := func(s control.Session) bool { return s.Agent == g.Agent && s.Folder == g.Folder }
		for _, d := range status.Decisions(g.Server, g.Tool) {
			if d.Sessions != nil && !slices.ContainsFunc(sessionsOf(status, d), theirs) {
				continue
			}
			if d.Access == control.Granted || d.Access == control.Allowed ||
				d.Access == control.Asks && (g.Once != nil || d.Sessions == nil) {
				break // the loosest comes first
			}
			shown.Void = &d
		}
		list = append(list, shown)
	}
	return list
}

// card is what one button approves: of one server, the changes, or else what is in use already.
type card struct {
	review.Server
	Digests []string // of exactly what the card shows
	More    int
	bytes   int
}

func (p *page) needs(ctx context.Context, status *report.Status) (n needs, err error) {
	var calls, hosts, flows, tasks, revoked, acts int
	n.Waiting, calls = first(status.Waiting, limits.PageCards)
	n.Blocked, hosts = first(status.Blocked, limits.PageCards)
	n.Flows, flows = first(slices.DeleteFunc(status.Flows, func(f report.Flow) bool {
		return !f.AllThree
	}), limits.PageCards)
	n.Tasks, tasks = first(status.Tasks, limits.PageCards)
	n.Revoked, revoked = first(slices.DeleteFunc(slices.Clone(status.Revoked), func(a ledger.Access) bool {
		return a.All
	}), limits.PageTools)
	slices.Reverse(status.Loosened)
	n.Loosened, acts = first(status.Loosened, limits.PageCards)
	n.Grants, n.More = grants(status), calls+hosts+flows+tasks+revoked+acts
	pending, err := review.Gather(ctx, p.home, "")
	if err != nil {
		return n, err
	}
	n.Problems = slices.DeleteFunc(pending.Problems, func(text string) bool {
		return slices.ContainsFunc(status.Needs, func(need report.Need) bool {
			return strings.Contains(need.Text, text)
		})
	})
	for _, s := range pending.Servers {
		changed, arrived := card{}, card{}
		changed.Name, arrived.Name = s.Name, s.Name
		changed.Changes = slices.DeleteFunc(s.Changes, func(c review.Change) bool {
			return !changed.takes(c.Digest, c.Diff)
		})
		arrived.Arrivals = slices.DeleteFunc(s.Arrivals, func(a review.Arrival) bool {
			return !arrived.takes(a.Digest, a.Diff)
		})
		arrived.Drift = slices.DeleteFunc(s.Drift, func(d review.Drift) bool { return !arrived.takes(d.Digest, nil) })
		if len(changed.Digests)+changed.More > 0 {
			n.Changed = append(n.Changed, changed)
		}
		if len(arrived.Digests)+arrived.More > 0 {
			n.Arrived = append(n.Arrived, arrived)
		}
	}
	return n, nil
}

// takes puts an item on the card whole, or leaves it off, and so unapproved.
func (c *card) takes(digest string, diff []review.Field) bool {
	bytes := c.bytes
	for _, field := range diff {
		bytes += len(field.Path)
		for _, span := range field.Spans {
			bytes += len(span.Text)
		}
	}
	if len(c.Digests) == limits.PageCards || bytes > limits.PageDiffBytes {
		c.More++
		return false
	}
	c.Digests, c.bytes = append(c.Digests, digest), bytes
	return true
}

// chores are the needs that take a terminal. The others have cards of their own.
func chores(status *report.Status) []report.Need {
	return slices.DeleteFunc(slices.Clone(status.Needs), func(need report.Need) bool {
		blocked := slices.ContainsFunc(status.Blocked, func(d control.Destination) bool {
			return d.Server == need.Server && need.Fix == d.Fix && strings.Contains(need.Text, " "+d.Host+d.Path+" ")
		})
		return blocked || slices.Contains(status.Doubts, need.Text) ||
			need.Fix == ledger.Everything.RestoreCommand() ||
			!need.Project && strings.HasPrefix(need.Fix, "mcpguard approve ") ||
			strings.HasPrefix(need.Fix, "mcpguard review ")
	})
}
