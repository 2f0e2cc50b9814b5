package mask

import "bytes"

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
