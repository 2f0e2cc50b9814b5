package secrets

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPipedValue(t *testing.T) {
	longest := strings.Repeat("x", 64<<10)
	for input, want := range map[string]string{
		"a": "a", "a\n": "a", "a\r\n": "a", "a\n\n": "a\n", " a\r": " a\r", "\ufeffa\r\n": "a", longest + "\r\n": longest,
		"": "", "\r\n": "", "a\x00b": "", longest + "x": "",
		"\xff\xfea\x00\r\x00\n\x00": "a", "\xff\xfe" + strings.Repeat("x\x00", 3*len(longest)): "",
	} {
		path := filepath.Join(t.TempDir(), "input")
		must(t, os.WriteFile(path, []byte(input), 0o600))
		file, err := os.Open(path)
		must(t, err)
		if got, err := ReadValue(file, io.Discard, "a"); got != want || (err != nil) != (want == "") {
			t.Errorf("%.20q: %.20q, %v", input, got, err)
		}
		must(t, file.Close())
	}
}

func TestTypedValue(t *testing.T) {
	long := strings.Repeat("x", 10_000)
	for keys, want := range map[string]string{
		"ab\r": "ab", "ab\r\n": "ab", "\x7faé\x7fb\r": "ab", "no\x15ab\x04": "ab", long + "\r": long,
		"ab\x03": "", "one\rtwo\r": "", "a\x1b[Db\r": "", "hung up": "",
	} {
		if got, err := readTyped(bufio.NewReader(strings.NewReader(keys))); got != want || (err != nil) != (want == "") {
			t.Errorf("%.20q: %.20q, %v", keys, got, err)
		}
	}
}
