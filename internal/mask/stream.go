package mask

import "bytes"

// Stream masks text that arrives in pieces. It holds back only an end that may be the start of a secret.
type Stream struct {
	Set  *Set
	held []byte
}

// Next returns what is safe to show now that piece has arrived.
func (s *Stream) Next(piece []byte) []byte {
	needles := s.Set.needles()
	text := append(s.held, piece...) //nolint:gocritic // held is replaced below
	spans := find(needles, text)
	cut := len(text) - unfinished(needles, text)
	for i, hit := range spans {
		if hit.end <= cut {
			continue
		}
		if hit.start < cut { // a whole secret overlaps the unfinished one: both wait
			cut = hit.start
			if len(text)-cut > maxHeld {
				cut, i = hit.end, i+1
			}
		}
		spans = spans[:i]
		break
	}
	s.held = bytes.Clone(text[cut:])
	return replace(text[:cut], spans)
}

// maxHeld ends the wait for a run of overlapping secrets that never stops.
const maxHeld = 1 << 20

// Rest returns what was held back, at the end of the stream.
func (s *Stream) Rest() []byte { return replace(s.held, find(s.Set.needles(), s.held)) }

// unfinished is the length of the longest end of text that a needle starts with.
func unfinished(needles []needle, text []byte) int {
	longest := 0
	for _, n := range needles {
		for size := min(len(n.text)-1, len(text)); size > longest; size-- {
			if bytes.HasSuffix(text, n.text[:size]) {
				longest = size
			}
		}
	}
	return longest
}
