package wire

import (
	"testing"
	"unicode/utf8"
)

func TestCharacter(t *testing.T) {
	for inside, want := range map[string]struct {
		r    rune
		size int
	}{
		`é"`: {'é', 2}, `\n"`: {'\n', 2}, `\/"`: {'/', 2}, `\u00E9"`: {'é', 6}, `\ud83d\ude00"`: {'😀', 12},
		`\ud83d"`: {utf8.RuneError, 6}, `\ud83d\u0041"`: {utf8.RuneError, 6}, `\ude00\ud83d"`: {utf8.RuneError, 6},
		`\u00`: {0, 2}, // cut short, as the audit log may meet it
	} {
		if r, size := Character([]byte(inside)); r != want.r || size != want.size {
			t.Errorf("%s: %q of %d bytes", inside, r, size)
		}
	}
}
