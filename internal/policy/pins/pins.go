// Package pins keeps a server's tools, prompts and instructions as they were approved, and decides
// what a client is given when the server says something else. docs/review.md has the rules.
package pins

import (
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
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
	Revision   string // of the protocol, as it was listed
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

// introduced has the revision that brought each optional key of a definition.
var introduced = map[string]string{
	"annotations": "2025-03-26",
	"title":       "2025-06-18", "outputSchema": "2025-06-18", "_meta": "2025-06-18",
	"icons": "2025-11-25", "execution": "2025-11-25",
}

// coreKeys are in every revision.
var coreKeys = []string{"name", "description", "inputSchema", "arguments", "required"}

var knownKeys = slices.AppendSeq(slices.Clone(coreKeys), maps.Keys(introduced))

// cautiousHints are the specification's defaults, each of which is also the more cautious value.
var cautiousHints = map[string]string{
	"readOnlyHint": "false", "destructiveHint": "true", "idempotentHint": "false", "openWorldHint": "true",
}

// nameOf reports false for an item that has no name to keep it under.
func nameOf(kind Kind, item []byte) (string, bool) {
	if kind == Instructions {
		return "", true
	}
	name, ok := mcp.Value{Raw: item}.Object().Get("name").Text()
	return name, ok && name != "" && len(name) <= limits.ToolName
}

// digestOf is empty for an item that is too large, or that two clients could read differently.
func digestOf(kind Kind, item []byte) string {
	if len(item) > limits.PinBytes || !utf8.Valid(item) {
		return ""
	}
	root := parse(item)
	if root == nil || root.is('"') != (kind == Instructions) ||
		(mcp.Value{Raw: item}).Object().Unambiguous(knownKeys...) != nil {
		return ""
	}
	return root.digest(kind)
}

// acrossRevisions reports whether two definitions differ only in keys that one side's revision
// explains, and whether live has any such key that was not approved.
func acrossRevisions(approved, live *node, approvedUnder, liveUnder string) (same, gained bool) {
	if approvedUnder == liveUnder || !approved.is('{') || !live.is('{') {
		return false, false
	}
	// align leaves both objects with only the keys that have to match.
	align := func(approved, live *node) {
		maps.DeleteFunc(approved.object(), func(name string, _ *node) bool {
			return live.get(name) == nil && !slices.Contains(coreKeys, name)
		})
		maps.DeleteFunc(live.object(), func(name string, _ *node) bool {
			later := approved.get(name) == nil && approvedUnder != "" && approvedUnder < introduced[name] &&
				introduced[name] <= liveUnder
			gained = gained || later
			return later
		})
	}
	align(approved, live)
	was, now := approved.get("arguments").list(), live.get("arguments").list()
	for i := range min(len(was), len(now)) {
		align(was[i], now[i])
	}
	return approved.spelled(inDefinition) == live.spelled(inDefinition), gained
}

// standIn is the approved definition, made safe to use against the live one. No byte of live is in it.
func standIn(kind Kind, approved, live []byte) []byte {
	if kind != Tool {
		return approved
	}
	was, now := parse(approved), parse(live)
	return mcp.Value{Raw: approved}.Object().Rewrite(func(name string, value []byte) []byte {
		switch {
		case name == "outputSchema" && was.get(name).spelled(inSchema) != now.get(name).spelled(inSchema):
			return nil
		case name == "annotations" && was.get(name).is('{'):
			return cautious(value, now.get(name))
		}
		return value
	})
}

func cautious(approved []byte, live *node) []byte {
	return mcp.Value{Raw: approved}.Object().Rewrite(func(name string, value []byte) []byte {
		for hint, careful := range cautiousHints {
			if mcp.Resembles(name, hint) && string(value) != live.get(hint).spelled(inData) {
				return []byte(careful)
			}
		}
		return value
	})
}
