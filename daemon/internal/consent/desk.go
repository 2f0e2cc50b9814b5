// Package consent keeps the calls that wait for the user's word, and what the user has said. It is all
// in memory, so a restart of the daemon errs toward asking again.
package consent

import (
	"cmp"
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
	Scope
	Key string // equal for the same call by the same agent
}

// Scope is what a word about a call was given for, beside its agent, server and tool.
type Scope struct {
	Target     string // what the server is pointed at
	Definition string // of the tool
	Exposed    bool   // a word from before the agent had read both kinds of content does not count after
}

// alike reports whether two calls are of one agent, to one tool, at one target.
func (c *Call) alike(other *Call) bool {
	return c.Agent == other.Agent && c.Server == other.Server && c.Tool == other.Tool && c.Target == other.Target
}

func (c *Call) covers(other *Call) bool { return c.alike(other) && c.Scope == other.Scope }

func (c *Call) grant() control.Grant {
	return control.Grant{ID: c.ID, Server: c.Server, Tool: c.Tool, Agent: c.Agent, Folder: c.Folder, Until: c.Until}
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

// Desk is shared by all sessions. It never waits for one.
type Desk struct {
	Record   func(audit.Record) error
	Notify   func(title, body string)
	Answered func() // is run in a goroutine of its own, to wake whoever waits

	mu      sync.Mutex
	tickets []*ticket
	grants  []*Call // no two are alike, so ending one ends the access
}

var errNoTicket = errors.New("nothing waits under that id; it may have lapsed. `mcpguard review` shows what does")

// open locks the desk, and clears it of what has lapsed.
func (d *Desk) open() (now time.Time) {
	d.mu.Lock()
	now = time.Now()
	d.tickets = slices.DeleteFunc(d.tickets, func(t *ticket) bool { return limits.Passed(t.Until) })
	d.grants = slices.DeleteFunc(d.grants, func(g *Call) bool { return limits.Passed(g.Until) })
	return now
}

// Decide says whether a call may go now. An approval of that one call is used up by this. A call that
// is new gets a ticket, and later is given the recording of that, since the caller may hold a lock.
func (d *Desk) Decide(call *Call, later func(func())) (_ Answer, ticketID string) {
	now := d.open()
	defer d.mu.Unlock()
	at := slices.IndexFunc(d.tickets, func(t *ticket) bool { return t.Key == call.Key && t.Scope == call.Scope })
	granted := slices.ContainsFunc(d.grants, call.covers)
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

// Granted reports whether Decide would let such a call go, whatever its arguments. A tool whose definition is not
// known yet is taken to be as it was.
func (d *Desk) Granted(call Call) bool {
	d.open()
	defer d.mu.Unlock()
	at := slices.IndexFunc(d.grants, call.alike)
	if at < 0 {
		return false
	}
	call.Definition = cmp.Or(call.Definition, d.grants[at].Definition)
	return call.covers(d.grants[at])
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
	g := t.Call
	g.ID, g.Until, g.Arguments = newID("grant"), now.Add(length), nil
	d.grants = append(slices.DeleteFunc(d.grants, g.alike), &g)
	d.tickets = slices.DeleteFunc(d.tickets, func(other *ticket) bool {
		return other.answer != Declined && g.covers(&other.Call)
	})
	return nil
}

// Deny declines a ticket, also one that was approved and not used yet, or ends a grant.
func (d *Desk) Deny(id, where string) error {
	now := d.open()
	defer d.mu.Unlock()
	at := slices.IndexFunc(d.tickets, func(t *ticket) bool { return t.ID == id })
	if at < 0 {
		return d.end(id, where)
	}
	t := d.tickets[at]
	t.answer, t.Until = Declined, now.Add(limits.ApprovalLife)
	_ = d.record(t.Ticket, "approval_denied", where)
	go d.Answered()
	return nil
}

// End takes back a grant, or an approval that is not used yet, so that the next call asks.
func (d *Desk) End(id, where string) error {
	d.open()
	defer d.mu.Unlock()
	return d.end(id, where)
}

func (d *Desk) end(id, where string) error {
	named := func(c *Call) bool { return c.ID == id }
	ended := d.drop(named, Approved)
	if len(ended) == 0 {
		return errNoTicket
	}
	_ = d.record(ended[0].Ticket, "grant_ended", where)
	return nil
}

// drop removes the grants that match, and the tickets that do and have one of these answers.
func (d *Desk) drop(match func(*Call) bool, answers ...Answer) (dropped []*Call) {
	takes := func(c *Call) bool {
		if !match(c) {
			return false
		}
		dropped = append(dropped, c)
		return true
	}
	d.grants = slices.DeleteFunc(d.grants, takes)
	d.tickets = slices.DeleteFunc(d.tickets, func(t *ticket) bool {
		return slices.Contains(answers, t.answer) && takes(&t.Call)
	})
	return dropped
}

// Clear drops the tickets and grants of what has been revoked or has changed, so that nothing revives them.
// A call that still waits is then asked about anew.
func (d *Desk) Clear(outdated func(*Call) bool) {
	d.open()
	defer d.mu.Unlock()
	if d.drop(outdated, Waiting, Approved) != nil {
		go d.Answered()
	}
}

// List returns what waits and what is granted, oldest first.
func (d *Desk) List() (waiting []control.Ticket, grants []control.Grant) {
	d.open()
	defer d.mu.Unlock()
	for _, g := range d.grants {
		grants = append(grants, g.grant())
	}
	for _, t := range d.tickets {
		switch t.answer {
		case Waiting:
			waiting = append(waiting, t.Ticket)
		case Approved:
			once := t.grant()
			once.Once = t.Arguments
			grants = append(grants, once)
		}
	}
	return waiting, grants
}
