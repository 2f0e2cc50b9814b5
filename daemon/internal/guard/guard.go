// Package guard holds the decisions: a message and facts in, a verdict out, and no I/O.
package guard

import (
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Facts is what the guards know of a session.
type Facts struct {
	Guards  settings.Guards
	Listing *Listing
	Headers mirror.Lookup // of a request that came over HTTP and must repeat its body there; else nil
	Revoked []string      // tools
	Inspect bool
	Dry     bool // nobody has made the call, so a refusal need not advise

	// Of the tool or prompt that the message names.
	Checked  bool   // this process has listed it, where that matters
	Dropped  bool   // its whole list lacks it, so there is no pin or schema to judge by
	Withheld string // why its pin withholds it
	Ruling   rules.Result
	Unruled  bool // its paths have not been followed yet
	Outbound bool
	Writes   bool // and the preset is read-only
	Final    bool // it cannot be undone, and the preset is careful

	Sent     *mcp.Message // as the client sent it, if the message has been edited since
	Cargo    Cargo
	Exposure string // the calls by which the agent has read private and untrusted content, if it has read both
	Stuck    Stuck
	RateWait time.Duration
}

// Action is what happens to a message. The stricter ones come first, and the zero Action refuses.
type Action int

// The actions.
const (
	Refuse       Action = iota
	ListFirst           // judge again once the session has a tool list
	ResolveFirst        // and once its paths have been followed
	Ask                 // the user
	Allow
)

// Verdict is a guard's decision.
type Verdict struct {
	Action  Action
	Refusal refusal.Refusal
	Why     string // the user is asked
	Notes   []Note
}

// Note is for the audit log, if the message is sent.
type Note struct{ Event, Detail string }

var allow = Verdict{Action: Allow}

func refuse(r refusal.Refusal) Verdict { return Verdict{Refusal: r} }

var guards = []func(*mcp.Message, Facts) Verdict{spelling, mirrored, shown, listed, ruled, carried, flowed, budgeted}

// Judge returns the strictest verdict on a client's message.
func Judge(message *mcp.Message, facts Facts) Verdict {
	strictest := allow
	var notes []Note
	for _, guard := range guards {
		v := guard(message, facts)
		notes = append(notes, v.Notes...)
		switch {
		case v.Action < strictest.Action || v.Action == Refuse && v.Refusal.Reason.Before(strictest.Refusal.Reason):
			strictest = v
		case v.Action == Ask && strictest.Action == Ask:
			strictest.Why += "; and " + v.Why
		}
	}
	strictest.Notes = notes
	return strictest
}

// Tool returns the name that a message calls, and whether it is a call at all.
func Tool(message *mcp.Message) (name string, isCall bool) {
	if message.Method != mcp.MethodCallTool {
		return "", false
	}
	name, _ = message.Params.Get("name").Text()
	return name, true
}
