package detect

import (
	"encoding/binary"
	"regexp"
	"strings"
	"sync"
)

// Match is a credential of a known format.
type Match struct {
	Start, End int
	Name       string
}

// Formats finds the credentials of known formats, in order, in time that grows with the text and no faster.
func Formats(text []byte) (matches []Match) {
	index := prefixIndex()
	done := 0
	for at := index.next(text, 0); at >= 0; at = index.next(text, max(at+2, done)) {
		for start := max(at-1, done); start <= at; start++ {
			if match, ok := index.match(text, start); ok {
				matches, done = append(matches, match), match.End
				break
			}
		}
	}
	return matches
}

type prefix struct {
	text, name string
	rest       func() *regexp.Regexp
}

type index struct {
	// windows holds the hash of each prefix's first three bytes, and of the three from its second, so that
	// looking at every other position misses none.
	windows [1 << 16]byte
	byFirst [256][]prefix
}

var prefixIndex = sync.OnceValue(func() *index {
	x := new(index)
	for _, f := range formats {
		rest := lazy(`^(?:` + f.rest + `)`)
		for text := range strings.SplitSeq(f.prefixes, ",") {
			x.byFirst[text[0]] = append(x.byFirst[text[0]], prefix{text, f.name, rest})
			for next := byte('-'); next <= 'z'; next++ {
				padded := append([]byte(text), next, 0)
				x.windows[window(padded)], x.windows[window(padded[1:])] = 1, 1
			}
		}
	}
	return x
})

func window(b []byte) uint64 { return hash(uint64(binary.LittleEndian.Uint32(b))) }

// hash takes the lowest three bytes to 16 bits: the multiplier shifts the others out.
func hash(bytes uint64) uint64 { return bytes * (0x9E3779 << 40) >> 48 }

// next is the first of at, at+2, … where a prefix may start, or may have started a byte earlier; or -1.
func (x *index) next(text []byte, at int) int {
	w := &x.windows
	for ; at+16 <= len(text); at += 12 { // the common case: nothing in twelve bytes
		a, b := binary.LittleEndian.Uint64(text[at:at+8]), binary.LittleEndian.Uint64(text[at+6:at+14])
		if w[hash(a)]|w[hash(a>>16)]|w[hash(a>>32)]|w[hash(b)]|w[hash(b>>16)]|w[hash(b>>32)] != 0 {
			break
		}
	}
	for ; at+8 <= len(text); at += 2 { // no credential fits in what is left
		if w[window(text[at:at+4])] != 0 {
			return at
		}
	}
	return -1
}

func (x *index) match(text []byte, start int) (Match, bool) {
	for _, p := range x.byFirst[text[start]] {
		body := start + len(p.text)
		if body > len(text) || string(text[start:body]) != p.text || p.text[0] != '-' && !startsWord(text[:start]) {
			continue
		}
		if m := p.rest().FindIndex(text[body:]); m != nil {
			end := body + m[1]
			if end == len(text) || classOf(text[end]) == other || classOf(text[end-1]) == other {
				return Match{start, end, p.name}, true
			}
		}
	}
	return Match{}, false
}

// startsWord reports whether a word starts after before. One dash or underscore may lead it, as in a diff.
// Few places in any run of such characters pass, which keeps Formats linear.
func startsWord(before []byte) bool {
	joins := func(c byte) bool { return c == '-' || c == '_' }
	n := len(before)
	if n > 0 && joins(before[n-1]) {
		n--
	}
	return n == 0 || classOf(before[n-1]) == other && !joins(before[n-1]) ||
		n >= 2 && before[n-2] == '\\' || // \n
		n >= 3 && before[n-3] == '%' || // %3D
		n >= 6 && before[n-6] == '\\' && before[n-5] == 'u'
}
