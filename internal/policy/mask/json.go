package mask

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/wire"
)

// JSON masks every string and key of a valid JSON text, however it is escaped, and changes no other
// byte. It returns doc itself when there is nothing to mask.
func (s *Set) JSON(doc []byte) []byte {
	if len(s.needles()) == 0 || s.Plain(doc) {
		return doc
	}
	doc = s.QuoteNumbers(doc)
	text := Strings(doc, nil)
	spans := s.Find(text)
	if Flooded(text, spans) {
		return []byte(TooMany)
	}
	return Splice(doc, spans)
}

// TooMany stands for a JSON text that is Flooded.
const TooMany = `"mcpguard: too many values to mask"`

// Flooded reports whether a search of what Strings returned has stopped at limits.Hits. Its spans cannot be spliced.
func Flooded(text []byte, spans []Span) bool {
	return len(spans) > 0 && spans[len(spans)-1].End == len(text)
}

// Plain spares most JSON the decoding. It reports that doc holds no secret, and that its optional escapes
// stand for nothing that anyone looks for: no tag character, and of ASCII only what Go escapes for HTML's sake.
func (s *Set) Plain(doc []byte) bool {
	x := s.index()
	if len(x.needles) > 0 {
		for at, i := range x.sieve.Candidates(doc) {
			if _, end := x.clues[i].match(doc, at); end > 0 {
				return false
			}
		}
	}
	// Eight places a step: bytes.Index is five times slower on text that is full of \n.
	const each, tops = 0x0101010101010101, 0x8080808080808080
	rest := doc
	for ; len(rest) > 8; rest = rest[8:] {
		first, second := binary.LittleEndian.Uint64(rest)^(each*'\\'), binary.LittleEndian.Uint64(rest[1:])
		u, slash := first|(second^(each*'u')), first|(second^(each*'/')) // a zero byte is a match
		for hits := ((u-each)&^u | (slash-each)&^slash) & tops; hits != 0; hits &= hits - 1 {
			if x.hides(rest[bits.TrailingZeros64(hits)/8:]) {
				return false
			}
		}
	}
	for ; len(rest) > 1; rest = rest[1:] {
		if rest[0] == '\\' && x.hides(rest) {
			return false
		}
	}
	return true
}

// hides reports whether raw may start with an escape that keeps something from a search.
func (x *index) hides(raw []byte) bool {
	switch {
	case raw[1] != 'u' || len(raw) < 6:
		return raw[1] == '/'
	case raw[2] != '0' || raw[3] != '0' || raw[4] > '7':
		return x.beyond || raw[2]|0x20 == 'd' && raw[3]|0x20 == 'b'
	}
	c := wire.CodeUnit(raw) % utf8.RuneSelf
	return x.ascii[c] || !strings.ContainsRune("<>&\x1b", c)
}

// Gap stands, in what Strings returns, for each byte that is in no string. UTF-8 has no such byte.
const Gap = 0xff

// Colon is the gap between a key and a value that is a string. It has a Gap between itself and each string.
const Colon = 0xfe

// Strings decodes the strings and keys of a valid JSON text into one text. A string whose opening quote
// is in skip is a gap too.
func Strings(doc []byte, skip map[*byte]bool) []byte {
	text := make([]byte, 0, len(doc))
	for at := 0; at < len(doc); {
		c := doc[at]
		text, at = append(text, gapFor(doc, at)), at+1
		if c != '"' {
			continue
		}
		start, skipped := len(text), skip[&doc[at-1]]
		text, at = unescape(text, doc, at)
		for i := start; skipped && i < len(text); i++ {
			text[i] = Gap
		}
		text = append(text, Gap)
	}
	return text
}

func gapFor(doc []byte, at int) byte {
	if doc[at] == ':' && bytes.HasPrefix(bytes.TrimLeft(doc[at+1:], " \t\r\n"), []byte(`"`)) {
		return Colon
	}
	return Gap
}

// Splice replaces in doc the spans, which are in order, of its Strings. With none it returns doc itself.
func Splice(doc []byte, spans []Span) []byte { return Replace(doc, inDocument(doc, spans)) }

// SpliceApart is Splice for when that makes two keys equal. It numbers each key that it changes.
func SpliceApart(doc []byte, spans []Span) []byte {
	spans = inDocument(doc, spans)
	var numbers []Span
	end := 0 // of the string that was changed last
	for _, s := range spans {
		if s.Start < end {
			continue
		}
		for end = s.End; doc[end] != '"'; end++ {
			if doc[end] == '\\' {
				end++
			}
		}
		if bytes.HasPrefix(bytes.TrimLeft(doc[end+1:], " \t\r\n"), []byte(":")) {
			numbers = append(numbers, Span{Start: end, End: end, With: fmt.Sprintf(" (%d)", len(numbers)+1)})
		}
	}
	return Replace(doc, Merge(append(spans, numbers...)))
}

func inDocument(doc []byte, spans []Span) []Span {
	raw, plain := 0, 0
	advance := func(target int) int {
		for plain < target {
			slash := bytes.IndexByte(doc[raw:raw+target-plain], '\\')
			if slash < 0 {
				raw, plain = raw+target-plain, target
				break
			}
			r, size := wire.Character(doc[raw+slash:])
			raw, plain = raw+slash+size, plain+slash+utf8.RuneLen(r)
		}
		return raw
	}
	inDoc := make([]Span, len(spans))
	for i, s := range spans {
		inDoc[i] = Span{Start: advance(s.Start), End: advance(s.End), With: quote(s.With)}
		// Two halves of a surrogate pair must not meet where something was taken out.
		if s.With == "" && wire.CodeUnit(doc[raw:])&0xfc00 == 0xdc00 {
			inDoc[i].With = `\ufffd`
		}
	}
	return inDoc
}

// unescape appends the string whose content starts at doc[at], and returns the offset after its closing quote.
func unescape(text, doc []byte, at int) ([]byte, int) {
	for quote := -1; ; {
		if quote < at {
			quote = at + bytes.IndexByte(doc[at:], '"')
		}
		slash := bytes.IndexByte(doc[at:quote], '\\')
		if slash < 0 {
			return append(text, doc[at:quote]...), quote + 1
		}
		r, size := wire.Character(doc[at+slash:])
		text = utf8.AppendRune(append(text, doc[at:at+slash]...), r)
		at += slash + size
	}
}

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
