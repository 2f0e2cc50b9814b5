package mask

import (
	"bytes"

	"github.com/mcpguard/mcpguard/internal/wire"
)

// QuoteNumbers makes a string of each number in a valid JSON text that holds a secret, since only strings are
// searched. With none it returns doc itself.
func (s *Set) QuoteNumbers(doc []byte) []byte {
	x := s.index()
	var spans []Span
	for at := 0; x.numeric && at < len(doc); at++ {
		switch c := doc[at]; {
		case c == '"':
			at = wire.StringEnd(doc, at)
		case c == '-' || isDigits(string(c)):
			end := len(doc) - len(bytes.TrimLeft(doc[at:], "0123456789+-.eE"))
			if x.find(doc[at:end]) != nil {
				spans = append(spans, Span{Start: at, End: end, With: `"` + string(doc[at:end]) + `"`})
			}
			at = end - 1
		}
	}
	return Replace(doc, spans)
}

func isDigits(text string) bool { return len(bytes.TrimLeft([]byte(text), "0123456789")) == 0 }
