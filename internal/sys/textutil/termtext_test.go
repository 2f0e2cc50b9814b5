package textutil

import "testing"

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		"é 世😀":             "é 世😀",
		"\x1b[2J\r\n":      `\x1b[2J\r\n`,
		"\u202e\u009b":     `\u202e\u009b`,
		"\xff\u3164":       `\xff\u3164`,
		"\U000e0041":       `\U000e0041`,
		"123456789012":     "123456789012",
		"1234567890123":    "12345678901…",
		"\x00\x00\x00\x00": `\x00\x00\x0…`,
	} {
		if got := Line(in, 12); got != want {
			t.Errorf("%q: got %q, want %q", in, got, want)
		}
	}
}
