// Package pins keeps a server's tools, prompts and instructions as they were approved, and decides
// what a client is given when the server says something else. docs/pins.md has the rules.
package pins

import (
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Kind is what a definition defines.
type Kind string

// The kinds. Instructions is one item, named "", whose JSON is a string.
const (
	Tool         Kind = "tool"
	Prompt       Kind = "prompt"
	Instructions Kind = "instructions"
)

// Policy is a server's pin and new_tools settings. The zero Policy is the default one.
type Policy struct{ Pin, NewTools string }

func (p Policy) off() bool { return p.Pin == "off" }

func (p Policy) admitsNew(kind Kind) bool { return p.NewTools == "allow" && kind != Instructions }

// Facts are what can honestly make a server list other things.
type Facts struct {
	Definition           string // digest of the server's launch config
	Scopes, Capabilities []string
	Revision             string
}

// Book is what is stored of one server, in order of kind and name.
type Book struct {
	Pinned  []Pin
	Pending []Change
}

// Pin is an approved definition.
type Pin struct {
	Kind       Kind
	Name       string
	Definition []byte
	Since      time.Time
	Via        string // one of the constants, or in words why the window had opened again
}

// How a definition came to be pinned.
const (
	ViaFirst    = "first"
	ViaApproved = "approved"
	ViaNewTools = "new_tools"
)

// Change is a definition that waits for approval.
type Change struct {
	Kind         Kind
	Name, Digest string
	Old, New     []byte   // Old is nil for a new name
	Breaking     []string // each reason in words
	Since        time.Time
}

// Withheld reports whether clients go without the item until the change is approved.
func (c Change) Withheld(policy Policy) bool { return c.why(policy) != "" }

// why completes "it is withheld because". Models read it, so it has none of the server's words.
func (c Change) why(policy Policy) string {
	switch {
	case policy.off(), c.Old == nil && policy.admitsNew(c.Kind):
		return ""
	case c.Old == nil:
		return "it is new and has not been approved"
	case len(c.Breaking) > 0:
		return "its input has changed in a way that breaks the approved definition"
	case policy.Pin == "hold" && c.Kind != Instructions:
		return "it has changed since it was approved"
	}
	return ""
}

type key struct {
	kind Kind
	name string
}

func quoted(text string) string { return fmt.Sprintf("%q", textutil.Cut(text, 120)) }
