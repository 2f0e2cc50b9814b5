package mask

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
)

// Swap replaces values with others that are spelt the same way. It does not change once it is made.
type Swap struct {
	index      index
	longest    int
	sameLength bool
}

// Pair is a value, and what a Swap puts in its place.
type Pair struct{ From, To string }

// NewSwap finds each value wherever it stands, however short it is. Of two equal ones the first counts.
func NewSwap(pairs ...Pair) *Swap {
	s, known := &Swap{sameLength: true}, map[string]bool{}
	for _, pair := range pairs {
		to := spelt(pair.To)
		for i, n := range spelt(pair.From) {
			if n.text != "" && !known[n.text] {
				n.with, known[n.text] = to[i].text, true
				s.index.needles, s.longest = append(s.index.needles, n), max(s.longest, len(n.text))
				s.sameLength = s.sameLength && len(n.text) == len(n.with)
			}
		}
	}
	s.index.build()
	return s
}

// KeepsLength reports whether Apply leaves the length of every text as it is.
func (s *Swap) KeepsLength() bool { return s.sameLength }

// Apply swaps the values in a whole text.
func (s *Swap) Apply(text []byte) []byte {
	swapped, _ := s.apply(text, true)
	return swapped
}

// InAnyCase reports whether text holds a value, whatever the case of their letters.
func (s *Swap) InAnyCase(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(s.index.needles, func(n needle) bool {
		return len(text) >= len(n.text) && strings.Contains(text, strings.ToLower(n.text))
	})
}

// Next is Apply for the start of a stream. held must come first in the next text.
//
// Unlike a Stream it holds back an end of one length whatever that says, or a reader who can have guesses
// echoed would learn a value a byte at a time. But it holds nothing before a control character, in which
// events end, unless that breaks a line of base64.
func (s *Swap) Next(text []byte) (ready, held []byte) {
	ready, open := s.apply(text, false)
	cut := len(ready)
	for most := 2*s.longest + shortestLine; s.longest > 0 && cut > 0 && len(ready)-cut < most; cut-- {
		if ready[cut-1] < ' ' && !endsLineOfBase64(ready[:cut]) {
			break
		}
	}
	return ready[:cut], slices.Concat(ready[cut:], open)
}

func endsLineOfBase64(text []byte) bool {
	line := bytes.TrimSuffix(bytes.TrimSuffix(bytes.TrimRight(text, "\t"), []byte("\n")), []byte("\r"))
	return len(line) >= shortestLine && len(bytes.TrimLeft(line[len(line)-shortestLine:], anyBase64)) == 0
}

type hit struct {
	start, end int
	*needle
}

// hits lists, from the left and the longest first, the values in base64 or those in any other spelling.
func (s *Swap) hits(text []byte, inBase64 bool) (hits []hit) {
	for at, i := range s.index.sieve.Candidates(text) {
		c := s.index.clues[i]
		if start, end := c.match(text, at); end > 0 && !c.quoted && c.base64 == inBase64 {
			hits = append(hits, hit{start, end, c.needle})
		}
	}
	slices.SortStableFunc(hits, func(a, b hit) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	return hits
}

func (h hit) span(text []byte) Span {
	if h.end-h.start > len(h.text) {
		return Span{Start: h.start, End: h.end, With: inLayout(text[h.start:h.end], h.with)}
	}
	return Span{Start: h.start, End: h.end, With: h.with}
}

// apply leaves open, unless this is the last of the text, base64 that holds a value and has not ended.
func (s *Swap) apply(text []byte, last bool) (swapped, open []byte) {
	if s.longest == 0 {
		return text, nil
	}
	var spans []Span
	for _, h := range s.hits(text, false) {
		if len(spans) == 0 || h.start >= spans[len(spans)-1].End {
			spans = append(spans, h.span(text))
		}
	}
	text, spans = Replace(text, spans), nil
	done, tried := 0, 0
	for _, h := range s.hits(text, true) {
		if h.start < done {
			continue
		}
		span := h.span(text)
		if start := done + groupStart(text[done:h.start], h.shared); start >= max(done, tried) {
			end, ended := base64End(text, start, h.end)
			if !ended && !last {
				return Replace(text[:start], spans), text[start:]
			}
			if with, ok := s.recode(text[start:end]); ok {
				span = Span{Start: start, End: end, With: with}
			}
			tried = end
		} else if rest := text[h.end:]; !last && len(rest) < 4 && len(bytes.TrimLeft(rest, anyBase64+"=")) == 0 {
			return Replace(text[:h.start], spans), text[h.start:] // its last group may be still to come
		}
		spans, done = append(spans, span), span.End
	}
	return Replace(text, spans), nil
}

const anyBase64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_"

func isBase64(text []byte, at int) bool {
	return strings.IndexByte(anyBase64, text[at]) >= 0 && !inBreak(text, at)
}

// groupStart is where the last count characters of base64 in text start, or -1.
func groupStart(text []byte, count int) int {
	at := len(text)
	for ; count > 0; at-- {
		if at == 0 || !isBase64(text, at-1) && !inBreak(text, at-1) {
			return -1
		}
		if isBase64(text, at-1) {
			count--
		}
	}
	return at
}

// base64End is the end of the base64 from start, which reaches least, and whether more text could not move it.
func base64End(text []byte, start, least int) (end int, ended bool) {
	line := start // where the present one began
	for line > 0 && start-line < shortestLine && isBase64(text, line-1) {
		line--
	}
	for end = start; end < len(text); {
		next := end
		for next < len(text) && next-end < longestBreak && inBreak(text, next) {
			next++
		}
		gap := text[end:next]
		newLine := bytes.Count(gap, []byte("\n"))+bytes.Count(gap, []byte(`\n`)) == 1
		switch {
		case end >= least && len(gap) > 0 && end-line < shortestLine && string(gap) != `\`,
			bytes.Contains(gap, []byte("\n\n")) && end >= least:
			return end, true
		case next == len(text):
			return end, false
		case len(gap) == 0 && text[end] == '=':
			end += len(text[end:]) - len(bytes.TrimLeft(text[end:], "="))
			return end, end < len(text)
		case !isBase64(text, next), end >= least && len(gap) > 0 && !newLine &&
			(len(gap) > 1 || gap[0] != '\\' || text[next] != '/'):
			return end, true
		case newLine:
			line = next
		}
		end = next + 1
	}
	return end, false
}

// recode swaps inside base64, since a value of another length moves all that follows it.
func (s *Swap) recode(encoded []byte) (string, bool) {
	var bare []byte
	for at, c := range encoded {
		if isBase64(encoded, at) {
			bare = append(bare, c)
		}
	}
	alphabet := base64.RawStdEncoding
	if bytes.ContainsAny(bare, "-_") {
		alphabet = base64.RawURLEncoding
	}
	plain, err := alphabet.AppendDecode(nil, bare)
	// A value out of step belongs to other base64, which only stands next to this.
	if err != nil || slices.ContainsFunc(s.hits(bare, true), func(h hit) bool { return h.start%4 != h.shared }) {
		return "", false
	}
	if bytes.HasSuffix(encoded, []byte("=")) || len(bare)%4 == 0 && alphabet == base64.RawStdEncoding {
		alphabet = alphabet.WithPadding(base64.StdPadding)
	}
	swapped, layout := s.Apply(plain), bytes.ReplaceAll(encoded, []byte(`\/`), []byte("/"))
	return inLayout(layout, alphabet.EncodeToString(swapped)), !bytes.Equal(swapped, plain)
}

// inLayout breaks text into lines where old was broken.
func inLayout(old []byte, text string) string {
	var out []byte
	for at := 0; at < len(old) && text != ""; at++ {
		if inBreak(old, at) {
			out = append(out, old[at])
		} else {
			out, text = append(out, text[0]), text[1:]
		}
	}
	return string(out) + text
}
