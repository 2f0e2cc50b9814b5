package mcp

import (
	"bytes"
	"slices"
)

// Edit replaces one stretch of a message's bytes.
type Edit struct {
	start, end int
	text       []byte
}

// Replace is the edit that puts text, which must be JSON, in the value's place.
func (v Value) Replace(text []byte) Edit { return Edit{v.at, v.at + len(v.Raw), text} }

// Without is the edits that remove the members for which drop is true, with their commas.
func (o Object) Without(drop func(Member) bool) []Edit {
	var edits []Edit
	kept := false
	for i, member := range o.Members {
		end := member.at + len(member.Raw)
		switch {
		case !drop(member):
			kept = true
		case kept:
			previous := o.Members[i-1]
			edits = append(edits, Edit{start: previous.at + len(previous.Raw), end: end})
		case i+1 < len(o.Members):
			edits = append(edits, Edit{start: member.key.at, end: o.Members[i+1].key.at})
		default:
			edits = append(edits, Edit{start: member.key.at, end: end})
		}
	}
	return edits
}

// Apply returns the message with the edits made and every other byte as it was, parsed again so that
// what is forwarded is what was read. Edits must not overlap. With none it returns m itself.
func (m *Message) Apply(edits ...Edit) (*Message, error) {
	if len(edits) == 0 {
		return m, nil
	}
	slices.SortFunc(edits, func(a, b Edit) int { return a.start - b.start })
	out, from := make([]byte, 0, len(m.Raw)+64), 0
	for _, edit := range edits {
		out = append(append(out, m.Raw[from:edit.start]...), edit.text...)
		from = edit.end
	}
	return Parse(append(out, m.Raw[from:]...))
}

// With returns the message with one of its values set to text. That is most often what it is already.
func (m *Message) With(value Value, text []byte) (*Message, error) {
	if bytes.Equal(value.Raw, text) {
		return m, nil
	}
	return m.Apply(value.Replace(text))
}
