package detect

import (
	"bytes"
	"strings"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var (
	keyLabel  = textutil.LazyRegexp(`^[A-Z ]{0,12}PRIVATE KEY(?: BLOCK)?-----`)
	keyFooter = textutil.LazyRegexp(`^-----END [A-Z ]{11,30}-----`)
)

// startOfKey finds a key that has other text between its lines: line numbers, comment marks, quotes or headers.
// With no line of a key it finds the first line alone, which passes.
func startOfKey(text []byte, _, start, body int) (from, to int) {
	const between, long, short = 160, 48, 20
	label := keyLabel().Find(text[body:])
	if label == nil {
		return 0, 0
	}
	to = body + len(label)
	for at := to; at < min(to+between, len(text)) && text[at] != 0xff &&
		!bytes.HasPrefix(text[at:], []byte("-----BEGIN")); at++ {
		end := at
		for end < len(text) && isBase64(text[end]) {
			end++
		}
		line := text[at:end]
		if len(line) >= long && bytes.ContainsFunc(line, unicode.IsUpper) ||
			len(line) >= short && bytes.HasPrefix(line, []byte("MII")) {
			to = end
		}
		at = max(at, end-1)
		if to > body+len(label) && bytes.HasPrefix(text[at:], []byte("-----END ")) {
			if footer := keyFooter().Find(text[at:]); footer != nil {
				return start, at + len(footer)
			}
		}
	}
	return start, to
}

// endOfKey finds the last lines of a key whose start is cut off, as in a diff or the tail of a file.
func endOfKey(text []byte, done, start, body int) (from, to int) {
	footer := keyLabel().Find(text[body:])
	if footer == nil {
		return 0, 0
	}
	from = start
	for end, last := start, true; ; {
		for end > done && strings.IndexByte(" \t\r\n-\\", text[end-1]) >= 0 {
			end--
		}
		size := base64Run(text[done:end])
		if size == 0 || size > 1 && size < 40 && !last { // one byte is the n of \n; only the last line may be short
			break
		}
		end, last = end-size, last && size == 1
		if size >= 40 {
			from = end
		}
	}
	if from == start {
		return 0, 0
	}
	if from > done && text[from-1] == '\\' {
		from++
	}
	return from, body + len(footer)
}

// base64Run is how many of text's last bytes could be base64.
func base64Run(text []byte) (n int) {
	for n < len(text) && isBase64(text[len(text)-1-n]) {
		n++
	}
	return n
}

func isBase64(c byte) bool { return classOf(c) != other || c == '+' || c == '/' || c == '=' }
