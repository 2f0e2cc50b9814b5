package mask

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// Sieve reads a few bytes, a window, at every stride'th place. Each literal is long enough to hold one
// such window wherever it starts, so the Sieve need only know the windows of the literals' beginnings.
type Sieve struct {
	window  uint64 // the bits of eight bytes that count; a letter's case does not
	stride  int
	shift   uint
	filter  []uint64 // a bit for the hash of each window
	holders map[uint64][]holder
}

type holder struct{ literal, offset int }

const (
	longestStride = 12
	bitsAWindow   = 9  // as a power of two: about one place in 500 passes the filter by chance
	largestFilter = 24 // likewise
)

// NewSieve makes a Sieve for literals that are not empty. The longer the shortest is, the faster it runs.
func NewSieve(literals []string) *Sieve {
	shortest := 7 + longestStride
	for _, literal := range literals {
		shortest = min(shortest, len(literal))
	}
	width := min(shortest/2+1, 8)
	s := &Sieve{
		window: 0xdfdfdfdfdfdfdfdf >> (64 - 8*width), stride: shortest - width + 1, holders: map[uint64][]holder{},
	}
	size := min(bits.Len(uint(len(literals)*s.stride))+bitsAWindow, largestFilter)
	s.shift, s.filter = uint(64-size), make([]uint64, 1<<size/64)
	for offset := s.stride - 1; offset >= 0; offset-- {
		for i, literal := range literals {
			window := load([]byte(literal[offset:offset+width])) & s.window
			s.filter[s.hash(window)/64] |= 1 << (s.hash(window) % 64)
			s.holders[window] = append(s.holders[window], holder{i, offset})
		}
	}
	return s
}

// Candidates yields, in the text's order, each place where a literal may start, and that literal's index.
// It misses none, whatever its case. The caller compares.
func (s *Sieve) Candidates(text []byte) iter.Seq2[int, int] {
	return func(yield func(at, literal int) bool) {
		for at := s.next(text, 0); at < len(text); at = s.next(text, at+s.stride) {
			for _, h := range s.holders[load(text[at:])&s.window] {
				if at >= h.offset && !yield(at-h.offset, h.literal) {
					return
				}
			}
		}
	}
}

// next is the first of at, at+stride, … whose window passes the filter, or a place past the end.
func (s *Sieve) next(text []byte, at int) int {
	window, stride, shift, filter := s.window, s.stride, s.shift%64, s.filter
	for ; at+8 <= len(text); at += stride {
		if h := binary.LittleEndian.Uint64(
			text[at:at+8]) & window * multiplier >> shift; filter[h/64]&(1<<(h%64)) != 0 {
			return at
		}
	}
	for ; at < len(text); at += stride {
		if h := s.hash(load(text[at:]) & window); filter[h/64]&(1<<(h%64)) != 0 {
			break
		}
	}
	return at
}

const multiplier = 0x9e3779b97f4a7c15

func (s *Sieve) hash(window uint64) uint64 { return window * multiplier >> s.shift }

func load(text []byte) (word uint64) {
	if len(text) >= 8 {
		return binary.LittleEndian.Uint64(text)
	}
	for i, c := range text {
		word |= uint64(c) << (8 * i)
	}
	return word
}

// Base64 and hex are found across lines of shortestLine.
// That of every Distinctive value has shortestWrapped characters.
const shortestWrapped, shortestLine = 10, 40

const longestBreak = 32 // with the next line's indent

// clue is a part of a needle that the sieve looks for.
type clue struct {
	*needle
	skipped int  // of the needle's bytes, before the part
	quoted  bool // the needle is another's as JSON spells it, and counts only in JSON that was not decoded
}

// match returns where the needle stands if the clue is at text[at], or zeros.
func (c clue) match(text []byte, at int) (start, end int) {
	if !c.wraps {
		if hasPrefix(text[at:], c.text) {
			return at, at + len(c.text)
		}
		return 0, 0
	}
	start, end = at, at
	for i := c.skipped; i < len(c.text); i, end = i+1, end+1 {
		for most := end + longestBreak; i > c.skipped && end < most && inBreak(text, end); {
			end++
		}
		if end >= len(text) || text[end] != c.text[i] {
			return 0, 0
		}
	}
	for i := c.skipped - 1; i >= 0; i, start = i-1, start-1 {
		for least := start - longestBreak; start > least && inBreak(text, start-1); {
			start--
		}
		if start == 0 || text[start-1] != c.text[i] {
			return 0, 0
		}
	}
	return start, end
}

// inBreak reports whether text[at] is space, or part of an escaped line break.
func inBreak(text []byte, at int) bool {
	if at < 0 || at >= len(text) {
		return false
	}
	c := text[at]
	return c <= ' ' || c == '\\' || at > 0 && text[at-1] == '\\' && (c == 'n' || c == 'r' || c == 't')
}
