// Package consent keeps the calls that wait for the user's word, and what the user has said. It is all
// in memory, so a restart of the daemon errs toward asking again.
package consent

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Call is what the user is asked about.
type Call struct {
	control.Ticket
	Key        string // equal for the same call by the same agent
	Definition string // of the tool, and of what its server is pointed at
}

// Answer is where a call stands.
type Answer int

// The answers. The zero one lets nothing through.
const (
	Waiting Answer = iota
	Approved
	Declined
	Full // too many wait already
)

type ticket struct {
	Call
	answer    Answer
	announced bool
}

type grant struct {
	control.Grant
	definition string
}

// Desk is shared by all sessions. It never waits for one.
type Desk struct {
	Record   func(audit.Record) error
	Notify   func(title, body string)
	Answered func() // is run in a goroutine of its own, to wake whoever waits

	mu      sync.Mutex
	tickets []*ticket
	grants  []grant
}

var errNoTicket = errors.New("nothing waits under that id; it may have lapsed. `mcpguard review` shows what does")

// open locks the desk, and clears it of what has lapsed. The wall clock counts a laptop's sleep.
func (d *Desk) open() (now time.Time) {
	d.mu.Lock()
	now = time.Now().Round(0)
	d.tickets = slices.DeleteFunc(d.tickets, func(t *ticket) bool { return !now.Before(t.Until) })
	d.grants = slices.DeleteFunc(d.grants, func(g grant) bool { return !now.Before(g.Until) })
	return now
}

// Decide says whether a call may go now. An approval of that one call is used up by this. A call that
// is new gets a ticket, and later is given the recording of that, since the caller may hold a lock.
func (d *Desk) Decide(call *Call, later func(func())) (_ Answer, ticketID string) {
	now := d.open()
	defer d.mu.Unlock()
	at := slices.IndexFunc(d.tickets, func(t *ticket) bool {
		return t.Key == call.Key && t.Definition == call.Definition
	})
	granted := slices.ContainsFunc(d.grants, func(g grant) bool {
		return g.Agent == call.Agent && g.Server == call.Server && g.Tool == call.Tool &&
			g.definition == call.Definition
	})
	switch {
	case at >= 0 && d.tickets[at].answer == Declined:
		return Declined, d.tickets[at].ID
	case at >= 0 && (granted || d.tickets[at].answer == Approved):
		d.tickets = slices.Delete(d.tickets, at, at+1)
		return Approved, ""
	case granted:
		return Approved, ""
	case at >= 0:
		return Waiting, d.tickets[at].ID
	case len(d.tickets) >= 16*limits.Tickets || d.count(call.Agent) >= limits.Tickets:
		return Full, ""
	}
	t := &ticket{Call: *call}
	t.ID, t.Since, t.Until = newID("call"), now, now.Add(limits.ApprovalLife)
	d.tickets = append(d.tickets, t)
	asked := t.Ticket
	later(func() { _ = d.record(asked, "approval_asked", "") })
	return Waiting, t.ID
}

func (d *Desk) count(agent string) (n int) {
	for _, t := range d.tickets {
		if t.Agent == agent {
			n++
		}
	}
	return n
}

func newID(kind string) string { return kind + "-" + strings.ToLower(rand.Text()[:6]) }

func (d *Desk) record(t control.Ticket, event, detail string) error {
	return d.Record(audit.Record{
		Server: t.Server, Tool: t.Tool, Agent: t.Agent, Client: t.Client, Event: event,
		Detail: strings.TrimSpace(t.ID + " " + detail),
	})
}

func (d *Desk) waiting(id string) *ticket {
	at := slices.IndexFunc(d.tickets, func(t *ticket) bool { return t.ID == id && t.answer == Waiting })
	if at < 0 {
		return nil
	}
	return d.tickets[at]
}

// Waits reports whether the ticket has had no answer yet.
func (d *Desk) Waits(id string) bool {
	d.open()
	defer d.mu.Unlock()
	return d.waiting(id) != nil
}

// Announce tells the user's desktop of a ticket, once.
func (d *Desk) Announce(id string) {
	d.open()
	defer d.mu.Unlock()
	if t := d.waiting(id); t != nil && !t.announced {
		t.announced = true
		d.Notify("mcpguard: a call waits for you", fmt.Sprintf("%s on %s. Run: mcpguard review", t.Tool, t.Server))
	}
}

// Approve lets the ticket's call through once or, with a length, its tool for that long. where says
// how the user said so. What cannot be recorded is not approved.
func (d *Desk) Approve(id string, length time.Duration, where string) error {
	now := d.open()
	defer d.mu.Unlock()
	t := d.waiting(id)
	switch {
	case t == nil:
		return errNoTicket
	case length < 0 || length > limits.GrantLife:
		return fmt.Errorf("a grant lasts at most %v; to stop being asked, change `ask` in the config", limits.GrantLife)
	case length > 0:
		where += ", for " + length.String()
	}
	if err := d.record(t.Ticket, "approval_given", where); err != nil {
		return err
	}
	go d.Answered()
	if length == 0 {
		t.answer, t.Until = Approved, now.Add(limits.ApprovalLife)
		return nil
	}
	d.grants = append(d.grants, grant{
		control.Grant{ID: newID("grant"), Server: t.Server, Tool: t.Tool, Agent: t.Agent, Until: now.Add(length)},
		t.Definition,
	})
	d.tickets = slices.DeleteFunc(d.tickets, func(other *ticket) bool { return other == t })
	return nil
}

// Deny declines a ticket, also one that was approved and not used yet, or ends a grant.
func (d *Desk) Deny(id, where string) error {
	now := d.open()
	defer d.mu.Unlock()
	if at := slices.IndexFunc(d.grants, func(g grant) bool { return g.ID == id }); at >= 0 {
		g := d.grants[at]
		d.grants = slices.Delete(d.grants, at, at+1)
		_ = d.record(control.Ticket{ID: id, Server: g.Server, Tool: g.Tool, Agent: g.Agent}, "grant_ended", where)
		return nil
	}
	at := slices.IndexFunc(d.tickets, func(t *ticket) bool { return t.ID == id })
	if at < 0 {
		return errNoTicket
	}
	t := d.tickets[at]
	t.answer, t.Until = Declined, now.Add(limits.ApprovalLife)
	_ = d.record(t.Ticket, "approval_denied", where)
	go d.Answered()
	return nil
}

// Clear drops the tickets and grants of what has been revoked, so that a restore does not revive them.
func (d *Desk) Clear(revoked func(server, tool string) bool) {
	d.open()
	defer d.mu.Unlock()
	d.tickets = slices.DeleteFunc(d.tickets, func(t *ticket) bool {
		return t.answer != Declined && revoked(t.Server, t.Tool)
	})
	d.grants = slices.DeleteFunc(d.grants, func(g grant) bool { return revoked(g.Server, g.Tool) })
}

// List returns what waits and what is granted, oldest first.
func (d *Desk) List() (waiting []control.Ticket, grants []control.Grant) {
	d.open()
	defer d.mu.Unlock()
	for _, t := range d.tickets {
		if t.answer == Waiting {
			waiting = append(waiting, t.Ticket)
		}
	}
	for _, g := range d.grants {
		grants = append(grants, g.Grant)
	}
	return waiting, grants
}
