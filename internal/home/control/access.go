package control

import (
	"cmp"
	"slices"
	"time"
)

// Access is what a call to a tool gets, before its arguments are looked at.
type Access string

// The kinds of access.
const (
	Allowed  Access = "allowed"
	Granted  Access = "granted"  // it would ask, but for a grant
	Asks     Access = "asks"     // the user
	NotNow   Access = "refused"  // by a rate or a flow
	Unlisted Access = "unlisted" // until its client lists the tools again
	Withheld Access = "withheld" // by its pin
	Hidden   Access = "hidden"
	Unusable Access = "unusable" // no client can be given it
	Dropped  Access = "dropped"  // by its server
	Barred   Access = "barred"   // its server is not served there
	Revoked  Access = "revoked"
)

var fromLoosest = []Access{
	Allowed, Granted, Asks, NotNow, Unlisted, Withheld, Hidden, Unusable, Dropped, Barred, Revoked,
}

func (a Access) rank() int { return slices.Index(fromLoosest, a) }

// Offered reports whether a client that lists the tools is given this one.
func (a Access) Offered() bool { return a != "" && a.rank() <= Unlisted.rank() }

// Decision is the access to one tool, of the sessions that have the same.
type Decision struct {
	Server string   `json:"server"`
	Tool   string   `json:"tool"`
	Access Access   `json:"access"`
	Why    string   `json:"why,omitempty"`
	Bounds []string `json:"bounds,omitempty"` // the rules, rates and times that a call must also keep to
	Labels []string `json:"labels,omitempty"` // private, untrusted and outbound
	// Sessions is empty where the server has none. The decision is then for the next.
	Sessions []string `json:"sessions,omitempty"`
}

// Compare orders by server and tool, and puts the loosest first.
func (d Decision) Compare(other Decision) int {
	return cmp.Or(cmp.Compare(d.Server, other.Server), cmp.Compare(d.Tool, other.Tool),
		d.Access.rank()-other.Access.rank(), slices.Compare(d.Bounds, other.Bounds), cmp.Compare(d.Why, other.Why),
		slices.Compare(d.Labels, other.Labels))
}

// Agent is one that has a session, or whose hook has called.
type Agent struct {
	Name   string    `json:"agent"`
	Client string    `json:"client"`
	Folder string    `json:"folder"`
	Walled bool      `json:"walled"`          // it is behind `run`
	Hooked time.Time `json:"hooked,omitzero"` // its hook's last call
}
