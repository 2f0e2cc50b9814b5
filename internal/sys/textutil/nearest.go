package textutil

import (
	"cmp"
	"slices"
	"strings"
)

// compared bounds the cost of one comparison, whatever the length of the names.
const compared = 64

// Nearest returns up to count candidates, the most like word first.
func Nearest(word string, candidates []string, count int) []string {
	type scored struct {
		name     string
		distance int
	}
	typed := prepare(word)
	ranked := make([]scored, len(candidates))
	for i, name := range candidates {
		ranked[i] = scored{name, distance(typed, prepare(name))}
	}
	slices.SortFunc(ranked, func(a, b scored) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.name, b.name))
	})
	names := make([]string, min(count, len(ranked)))
	for i := range names {
		names[i] = ranked[i].name
	}
	return names
}

func prepare(word string) []rune { return []rune(strings.ToLower(word[:min(len(word), compared)])) }

// distance is Levenshtein's.
func distance(a, b []rune) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
