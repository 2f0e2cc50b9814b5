package audit

import (
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const ellipsis = "…"

// appendString writes text as a JSON string, cut after limit bytes.
func appendString(b []byte, text string, limit int) []byte {
	b = append(b, '"')
	for at, r := range text {
		if at >= limit {
			b = append(b, ellipsis...)
			break
		}
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r >= ' ' && r <= '~':
			b = append(b, byte(r))
		default:
			b = appendRune(b, r)
		}
	}
	return append(b, '"')
}

// appendValue writes valid JSON on one line, escaping what a terminal would act on or hide.
func appendValue(b, value []byte) []byte {
	quoted := false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
			b = append(b, c, value[i])
		case c > '~':
			r, size := utf8.DecodeRune(value[i:])
			b = appendRune(b, r)
			i += size - 1
		case c > ' ' || quoted:
			quoted = quoted != (c == '"')
			b = append(b, c)
		}
	}
	return b
}

func appendRune(b []byte, r rune) []byte {
	if unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) {
		return utf8.AppendRune(b, r)
	}
	const digits = "0123456789abcdef"
	var units [2]uint16
	for _, u := range utf16.AppendRune(units[:0], r) {
		b = append(b, '\\', 'u', digits[u>>12], digits[u>>8&15], digits[u>>4&15], digits[u&15])
	}
	return b
}
