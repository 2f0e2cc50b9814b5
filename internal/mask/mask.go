// Package mask replaces known secrets in text, in JSON and in streams.
package mask

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// Set is the secrets to mask. It is safe for concurrent use, and its zero value is empty.
type Set struct {
	adding  sync.Mutex
	current atomic.Pointer[[]needle]
	names   sync.Map
}

// needle is one spelling of a secret. Its first `before` and last `after` bytes are context, and stay.
type needle struct {
	text          []byte
	quoted        []byte // text as JSON spells it when it escapes no more than it must
	before, after int
	mask          string
}

// span is a stretch of input, and what replaces it.
type span struct {
	start, end int
	context    int // where the text begins that made it a secret
	mask       string
}

// Placeholder is what stands in for the named secret.
func Placeholder(name string) string {
	return "[mcpguard masked secret:" + name + "; do not write this back]"
}

// Add masks a secret from now on. variables are the names under which a server was given it.
func (s *Set) Add(name, value string, variables ...string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	all := slices.Clone(s.needles())
	for _, n := range spellings(value, variables) {
		if !slices.ContainsFunc(all, func(known needle) bool { return bytes.Equal(known.text, n.text) }) {
			n.mask, n.quoted = quote(Placeholder(name)), []byte(quote(string(n.text)))
			all = append(all, n)
		}
	}
	s.current.Store(&all)
	s.names.Store(name, true)
}

// Forget stops masking a value that was added under this name, with no variables.
func (s *Set) Forget(name, value string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	gone, mask := spellings(value, nil), quote(Placeholder(name))
	all := slices.DeleteFunc(slices.Clone(s.needles()), func(known needle) bool {
		return known.mask == mask && slices.ContainsFunc(gone, func(n needle) bool { return bytes.Equal(known.text, n.text) })
	})
	s.current.Store(&all)
}

// Has reports whether a secret of this name has been added.
func (s *Set) Has(name string) bool {
	_, added := s.names.Load(name)
	return added
}

func (s *Set) needles() []needle {
	if all := s.current.Load(); all != nil {
		return *all
	}
	return nil
}

// Text masks plain text.
func (s *Set) Text(text string) string {
	return string(replace([]byte(text), find(s.needles(), []byte(text))))
}

// find returns the secrets in text, in order. Ones that overlap become one span, so that no part shows.
func find(needles []needle, text []byte) []span {
	var found []span
	for _, n := range needles {
		for from := 0; ; {
			at := bytes.Index(text[from:], n.text)
			if at < 0 {
				break
			}
			at += from
			from = at + len(n.text) - n.after
			found = append(found, span{start: at + n.before, end: from, context: at, mask: n.mask})
		}
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end, cmp.Compare(a.mask, b.mask)) })
	merged := found[:0]
	for _, next := range found {
		if last := len(merged) - 1; last >= 0 && next.start < merged[last].end {
			merged[last].end = max(merged[last].end, next.end)
			merged[last].context = min(merged[last].context, next.context)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func replace(text []byte, spans []span) []byte {
	if len(spans) == 0 {
		return text
	}
	out, from := make([]byte, 0, len(text)), 0
	for _, s := range spans {
		out = append(append(out, text[from:s.start]...), s.mask...)
		from = s.end
	}
	return append(out, text[from:]...)
}
