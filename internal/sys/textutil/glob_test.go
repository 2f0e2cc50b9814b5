package textutil

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded on purpose
	word := func(letters ...string) (text string) {
		for range random.IntN(7) {
			text += letters[random.IntN(len(letters))]
		}
		return text
	}
	long := strings.Repeat("a", 31) // three of them cross a word of the automaton
	matched := 0
	for range 10_000 {
		pattern, name := word("a", "é", "*", "*", "?", "[", long), word("a", "a", "é", "/", "\n", "[", long)
		source := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		want := regexp.MustCompile("(?s)^" + source + "$").MatchString(name)
		if Glob(pattern, name) != want {
			t.Fatalf("Match(%q, %q) is not %v", pattern, name, want)
		}
		if want {
			matched++
		}
	}
	if matched < 500 {
		t.Fatalf("only %d cases matched", matched)
	}
}

func BenchmarkHostile(b *testing.B) {
	name := strings.Repeat("a", 1<<20)
	for _, pattern := range []string{"*a*a*a*a*a*ab*", "*a?a*a?a*a?ab*"} {
		b.Run(pattern, func(b *testing.B) {
			b.SetBytes(int64(len(name)))
			for b.Loop() {
				Glob(pattern, name)
			}
		})
	}
}
