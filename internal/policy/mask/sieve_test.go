package mask

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCandidatesMissNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // repeatable
	draw := func(n int) (text []byte) {
		for range n {
			text = append(text, "aAbB\x00 \xc3"[r.IntN(7)])
		}
		return text
	}
	for range 2000 {
		var literals []string
		var text []byte
		for shortest := 1 + r.IntN(24); len(literals) < 4; {
			literals = append(literals, string(draw(shortest+r.IntN(4))))
		}
		for range r.IntN(5) {
			text = append(append(text, draw(r.IntN(20))...), bytes.ReplaceAll([]byte(literals[r.IntN(4)]), []byte("a"), []byte("A"))...)
		}
		var got [][2]int
		for at, literal := range NewSieve(literals).Candidates(text) {
			got = append(got, [2]int{at, literal})
		}
		if !slices.IsSortedFunc(got, func(a, b [2]int) int { return a[0] - b[0] }) {
			t.Fatalf("out of order: %v", got)
		}
		for i, literal := range literals {
			for at := 0; at+len(literal) <= len(text); at++ {
				if bytes.EqualFold(text[at:at+len(literal)], []byte(literal)) && !slices.Contains(got, [2]int{at, i}) {
					t.Fatalf("missed %q at %d of %q", literal, at, text)
				}
			}
		}
	}
}
