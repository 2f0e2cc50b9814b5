package textutil

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Glob reports whether pattern matches the whole of name. Case counts, and no other character is special.
// It never backtracks: it reads name once, doing one step for each 64 characters of pattern.
func Glob(pattern, name string) bool {
	if !strings.Contains(pattern, "?") {
		return matchStars(pattern, name)
	}
	return compile(pattern).match(name)
}

// matchStars takes each piece between stars at its first place, which leaves the most for the rest.
func matchStars(pattern, name string) bool {
	piece, pattern, star := strings.Cut(pattern, "*")
	if !star {
		return piece == name
	}
	name, ok := strings.CutPrefix(name, piece)
	for ok {
		piece, pattern, star = strings.Cut(pattern, "*")
		if !star {
			return strings.HasSuffix(name, piece)
		}
		_, name, ok = strings.Cut(name, piece)
	}
	return false
}

// automaton follows every way to match at once. Bit i of a set stands for i characters of the pattern matched.
type automaton struct {
	literal       map[rune][]uint64
	single, stars []uint64
	final         int
}

func compile(pattern string) automaton {
	words := len(pattern)/64 + 1
	a := automaton{literal: map[rune][]uint64{}, single: make([]uint64, words), stars: make([]uint64, words)}
	for _, r := range pattern {
		set := a.stars
		if r != '*' {
			a.final++
			set = a.single
			if r != '?' {
				if a.literal[r] == nil {
					a.literal[r] = make([]uint64, words)
				}
				set = a.literal[r]
			}
		}
		set[a.final/64] |= 1 << (a.final % 64)
	}
	return a
}

func (a automaton) match(name string) bool {
	state := make([]uint64, len(a.stars))
	state[0] = 1
	for _, r := range name {
		literal := a.literal[r]
		var carry, alive uint64
		for i, was := range state {
			accepts := a.single[i]
			if literal != nil {
				accepts |= literal[i]
			}
			state[i] = (was<<1|carry)&accepts | was&a.stars[i]
			carry, alive = was>>63, alive|state[i]
		}
		if alive == 0 {
			return false
		}
	}
	return state[a.final/64]>>(a.final%64)&1 == 1
}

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

// LazyRegexp compiles a pattern at its first use.
func LazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var uuid = LazyRegexp(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// IsUUID reports whether the whole text is one.
func IsUUID(text string) bool { return uuid().MatchString(text) }

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// PointerKey is the key that one step of a JSON pointer stands for.
func PointerKey(step string) string { return pointerEscapes.Replace(step) }
