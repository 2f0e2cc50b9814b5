package mcp

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Lists has, for each method that lists, the key of its items and the name under which a change is announced.
var Lists = map[string]struct{ Items, Announced string }{
	MethodListTools:     {"tools", "tools"},
	MethodListPrompts:   {"prompts", "prompts"},
	MethodListResources: {"resources", "resources"},
	MethodListTemplates: {"resourceTemplates", "resources"},
}

// EmptyCursor is the Key of "". Some servers mean by it that there is a next page, and some that there is none.
const EmptyCursor = `"`

// Walk follows a list from page to page.
type Walk struct {
	Method string
	Items  string // the key of a page's items
	Meta   string // the _meta member of a client that has had no handshake

	cursor Value
	seen   map[string]bool
	first  []byte // the first item
	size   int
}

// Params asks for the next page.
func (w *Walk) Params() []byte {
	var members []string
	if w.cursor.Present() {
		members = append(members, `"cursor":`+string(w.cursor.Raw))
	}
	if w.Meta != "" {
		members = append(members, w.Meta)
	}
	return []byte("{" + strings.Join(members, ",") + "}")
}

// Past reports whether the answer to Params shows that the page before it was the last: an empty cursor
// was refused, or led back to the start.
func (w *Walk) Past(answer *Message) bool {
	if w.cursor.Key() != EmptyCursor {
		return false
	}
	items := answer.Result.Get(w.Items).ItemsUpTo(0)
	return len(items) == 0 || bytes.Equal(items[0].Raw, w.first)
}

// Turn moves on from a page, and reports whether there may be another. A cursor that repeats ends the walk.
func (w *Walk) Turn(page Object) (more bool, err error) {
	if w.seen == nil {
		w.seen = map[string]bool{"": true}
	}
	if items := page.Get(w.Items).ItemsUpTo(0); w.first == nil && len(items) > 0 {
		w.first = bytes.Clone(items[0].Raw)
	}
	next := page.Get("nextCursor")
	if w.seen[next.Key()] {
		return false, nil
	}
	w.size += len(page.Raw)
	if len(w.seen) >= limits.ListPages || w.size > limits.HeldBytes {
		return false, fmt.Errorf("%w of %d pages and %d MiB a list", ErrTooLarge, limits.ListPages,
			limits.HeldBytes>>20)
	}
	w.seen[next.Key()], w.cursor = true, Value{Raw: bytes.Clone(next.Raw)}
	return true, nil
}
