// Package mask replaces known secrets in text, in JSON and in streams, and makes the masks for other values.
package mask

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Set is the secrets to mask. It is safe for concurrent use, and its zero value is empty.
type Set struct {
	// Partial says that the keystore holds secrets which could not be read, and so are not in the Set.
	Partial atomic.Bool

	adding   sync.Mutex
	known    map[string]bool // the needles' texts
	current  atomic.Pointer[index]
	names    sync.Map
	admitted sync.Map
	memory   memory
}

// needle is one spelling of a secret. Its first `before` and last `after` bytes are context, and stay.
type needle struct {
	text          string
	before, after int
	name          string
	wraps         bool // it is base64 or hex, so a line may end inside it
	alone         bool // it is looked for only where the value needs no context

	// For a Swap.
	with   string
	base64 bool
	shared int // characters of its first group that stand before it
}

// Span is a stretch of text, and what replaces it.
type Span struct {
	Start, End int
	With       string
	Secret     string // the name of the Set's secret that it holds, if any
	context    int    // where the text begins that made it a secret
}

// index is the needles of one moment. The rest is made at the first search.
type index struct {
	needles []needle

	once    sync.Once
	sieve   *Sieve // of the clues
	clues   []clue
	ascii   [utf8.RuneSelf]bool
	beyond  bool // a needle has a character beyond ASCII
	numeric bool // a needle is all digits
}

var noNeedles index

func (s *Set) needles() []needle { return cmp.Or(s.current.Load(), &noNeedles).needles }

func (s *Set) index() *index {
	x := cmp.Or(s.current.Load(), &noNeedles)
	x.once.Do(x.build)
	return x
}

func (x *index) build() {
	var texts []string
	add := func(text string, c clue) { texts, x.clues = append(texts, text), append(x.clues, c) }
	for i := range x.needles {
		n := &x.needles[i]
		add(n.text, clue{needle: n})
		if quote(n.text) != n.text {
			add(quote(n.text), clue{needle: &needle{text: quote(n.text)}, quoted: true})
		}
		// if a line ends in the first half, the second is whole
		if half := min(len(n.text), shortestLine) / 2; n.wraps {
			add(n.text[half:2*half], clue{needle: n, skipped: half})
		}
		for _, c := range []byte(n.text) {
			if c < utf8.RuneSelf {
				x.ascii[c] = true
			} else {
				x.beyond = true
			}
		}
		x.numeric = x.numeric || isDigits(n.text)
	}
	x.sieve = NewSieve(texts)
}

// Add masks a secret from now on. variables are the names under which a server was given it.
func (s *Set) Add(name, value string, variables ...string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	if s.known == nil {
		s.known = map[string]bool{}
	}
	all := s.needles() // an older index never reads past its own length
	for _, n := range spellings(value, variables) {
		if !s.known[n.text] {
			n.name, s.known[n.text] = name, true
			all = append(all, n)
		}
	}
	if len(all) > len(s.needles()) {
		s.current.Store(&index{needles: all})
	}
	s.names.Store(name, true)
}

// Forget stops masking a value that was added under this name, with no variables.
func (s *Set) Forget(name, value string) {
	s.adding.Lock()
	defer s.adding.Unlock()
	gone := texts(spellings(value, nil))
	all := slices.DeleteFunc(slices.Clone(s.needles()), func(n needle) bool { return n.name == name && gone[n.text] })
	if len(all) < len(s.needles()) {
		s.known = texts(all)
		s.current.Store(&index{needles: all})
	}
}

// Admit names the servers that a secret may be sent to, in place of any that were named before.
func (s *Set) Admit(name string, servers []string) { s.admitted.Store(name, servers) }

// Admits reports whether a secret may be sent to a server.
func (s *Set) Admits(name, server string) bool {
	admitted, _ := s.admitted.Load(name)
	servers, _ := admitted.([]string)
	return slices.Contains(servers, server)
}

func texts(needles []needle) map[string]bool {
	set := make(map[string]bool, len(needles))
	for _, n := range needles {
		set[n.text] = true
	}
	return set
}

// Has reports whether a secret of this name has been added.
func (s *Set) Has(name string) bool {
	_, added := s.names.Load(name)
	return added
}

// Text masks plain text.
func (s *Set) Text(text string) string {
	return string(Replace([]byte(text), s.Find([]byte(text))))
}

// Find returns the secrets in plain text, in order. Past limits.Hits, the last takes in the rest of the text.
func (s *Set) Find(text []byte) []Span { return s.index().find(text) }

func (x *index) find(text []byte) (found []Span) {
	if len(x.needles) == 0 {
		return nil
	}
	for at, i := range x.sieve.Candidates(text) {
		c := x.clues[i]
		start, end := c.match(text, at)
		if end == 0 || c.quoted {
			continue
		}
		found = append(found, Span{Start: start + c.before, End: end - c.after, context: start, Secret: c.name})
		if last := len(found) - 2; last >= 0 { // a secret that repeats itself is found at every byte
			found = found[:last+len(Merge(found[last:]))]
		}
		if len(found) > limits.Hits {
			found[len(found)-1].End = len(text)
			break
		}
	}
	found = Merge(found)
	for i := range found {
		found[i].With = Placeholder(found[i].Secret)
	}
	return found
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// Merge orders spans. Ones that overlap become one, so that no part shows, and it is a secret if any of them is.
func Merge(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int {
		return cmp.Or(a.Start-b.Start, b.End-a.End, cmp.Compare(a.Secret, b.Secret))
	})
	merged := spans[:0]
	for _, next := range spans {
		if len(merged) == 0 || next.Start >= merged[len(merged)-1].End {
			merged = append(merged, next)
			continue
		}
		last := &merged[len(merged)-1]
		last.End, last.context = max(last.End, next.End), min(last.context, next.context)
		if last.Secret == "" && next.Secret != "" {
			last.Secret, last.With = next.Secret, next.With
		}
	}
	return merged
}

// Replace is text with its spans, which are in order, replaced. With none it is text itself.
func Replace(text []byte, spans []Span) []byte {
	if len(spans) == 0 {
		return text
	}
	var out bytes.Buffer
	out.Grow(len(text) + len(spans[0].With))
	from := 0
	for _, s := range spans {
		out.Write(text[from:s.Start])
		out.WriteString(s.With)
		from = s.End
	}
	out.Write(text[from:])
	return out.Bytes()
}

// Stream masks text that arrives in pieces. It holds back only an end that may be the start of a secret.
type Stream struct {
	Set  *Set
	held []byte
}

// Next returns what is safe to show now that piece has arrived.
func (s *Stream) Next(piece []byte) []byte {
	x := s.Set.index()
	needles := x.needles
	text := append(s.held, piece...) //nolint:gocritic // held is replaced below
	spans := x.find(text)
	cut := len(text) - unfinished(needles, text)
	// A whole secret that reaches past the cut waits too, with the context by which it will be found again.
	ready, wait := len(spans), cut
	for ; ready > 0 && spans[ready-1].End > wait; ready-- {
		wait = min(wait, spans[ready-1].context)
	}
	if len(text)-wait <= maxHeld(needles) {
		cut, spans = wait, spans[:ready]
	} else if len(spans) > 0 {
		cut = max(cut, spans[len(spans)-1].End)
	}
	s.held = bytes.Clone(text[cut:])
	return Replace(text[:cut], spans)
}

// maxHeld ends the wait for a run of overlapping secrets that never stops. It is small
// because what is held is searched again with every piece.
func maxHeld(needles []needle) int {
	most := 1 << 10
	for _, n := range needles {
		most = max(most, 4*len(n.text))
	}
	return most
}

// Rest returns what was held back, at the end of the stream.
func (s *Stream) Rest() []byte {
	rest := s.held
	s.held = nil
	return Replace(rest, s.Set.Find(rest))
}

// unfinished is the length of the longest end of text that a needle starts with.
func unfinished(needles []needle, text []byte) int {
	longest := 0
	for _, n := range needles {
		for size := min(len(n.text)-1, len(text)); size > longest; size-- {
			if end := text[len(text)-size:]; end[0] == n.text[0] && string(end) == n.text[:size] {
				longest = size
			}
		}
	}
	return longest
}
