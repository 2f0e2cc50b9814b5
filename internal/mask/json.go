package mask

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON masks every string and key of a valid JSON text, however it is escaped, and changes no other
// byte. It returns doc itself when there is nothing to mask.
func (s *Set) JSON(doc []byte) []byte {
	needles := s.needles()
	if len(needles) == 0 || !mayHold(doc, needles) {
		return doc
	}
	var spans []span
	var text []byte
	for from := 0; ; {
		open := bytes.IndexByte(doc[from:], '"')
		if open < 0 {
			return replace(doc, spans)
		}
		start := from + open + 1
		text, from = unescape(text[:0], doc, start)
		raw, plain := start, 0
		advance := func(target int) int {
			for plain < target {
				size, consumed := 1, 1
				if doc[raw] == '\\' {
					var r rune
					r, consumed = escapeAt(doc[raw:])
					size = utf8.RuneLen(r)
				}
				raw, plain = raw+consumed, plain+size
			}
			return raw
		}
		for _, hit := range find(needles, text) {
			spans = append(spans, span{start: advance(hit.start), end: advance(hit.end), mask: hit.mask})
		}
	}
}

// mayHold spares most messages the decoding: without \u and \/ a string has only one spelling.
func mayHold(doc []byte, needles []needle) bool {
	return hasOptionalEscape(doc) || slices.ContainsFunc(needles, func(n needle) bool { return bytes.Contains(doc, n.quoted) })
}

// hasOptionalEscape looks for \u and \/ at eight places a step. bytes.Contains is five times slower on
// text that is full of \n.
func hasOptionalEscape(doc []byte) bool {
	const each, tops = 0x0101010101010101, 0x8080808080808080
	for ; len(doc) > 8; doc = doc[8:] {
		first, second := binary.LittleEndian.Uint64(doc)^(each*'\\'), binary.LittleEndian.Uint64(doc[1:])
		u, slash := first|(second^(each*'u')), first|(second^(each*'/')) // a zero byte is a match
		if ((u-each)&^u|(slash-each)&^slash)&tops != 0 {
			return true
		}
	}
	return bytes.Contains(doc, []byte(`\u`)) || bytes.Contains(doc, []byte(`\/`))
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
		r, size := escapeAt(doc[at+slash:])
		text = utf8.AppendRune(append(text, doc[at:at+slash]...), r)
		at += slash + size
	}
}

// escapeAt decodes the escape that raw starts with. A lone surrogate is U+FFFD.
func escapeAt(raw []byte) (r rune, size int) {
	switch raw[1] {
	case 'b':
		return '\b', 2
	case 'f':
		return '\f', 2
	case 'n':
		return '\n', 2
	case 'r':
		return '\r', 2
	case 't':
		return '\t', 2
	case 'u':
	default:
		return rune(raw[1]), 2
	}
	if r = hex4(raw[2:]); !utf16.IsSurrogate(r) {
		return r, 6
	}
	if bytes.HasPrefix(raw[6:], []byte(`\u`)) {
		if r = utf16.DecodeRune(r, hex4(raw[8:])); r != utf8.RuneError {
			return r, 12
		}
	}
	return utf8.RuneError, 6
}

func hex4(digits []byte) rune {
	value, _ := strconv.ParseUint(string(digits[:4]), 16, 16)
	return rune(value)
}
