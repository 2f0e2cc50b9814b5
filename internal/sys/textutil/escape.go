// Package textutil makes text from outside safe to show, and matches names. It does no I/O.
package textutil

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Escape writes control, invisible and direction-changing characters as Go escapes. The result is one line.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && (r != utf8.RuneError || size > 1) && !invisible(r) {
			out.WriteRune(r)
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// JSON writes the same characters as escapes in JSON text, which keeps its meaning and its lines.
func JSON(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r <= '~' { // an encoder has escaped the controls of ASCII
			out = utf8.AppendRune(out, r)
		} else {
			out = AppendJSON(out, r)
		}
	}
	return out
}

// AppendJSON writes a character inside a JSON string, as an escape if Escape would. A quote is the caller's to escape.
func AppendJSON(out []byte, r rune) []byte {
	if unicode.IsPrint(r) && !invisible(r) {
		return utf8.AppendRune(out, r)
	}
	const digits = "0123456789abcdef"
	var units [2]uint16
	for _, u := range utf16.AppendRune(units[:0], r) {
		out = append(out, '\\', 'u', digits[u>>12], digits[u>>8&15], digits[u>>4&15], digits[u&15])
	}
	return out
}

// Indented is a value as JSON that people read too.
func Indented[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return JSON(text.Bytes()), err
}

// invisible covers what Unicode calls printable but no terminal draws.
func invisible(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// Cut shortens text to at most limit characters, the last of them an ellipsis.
func Cut(text string, limit int) string {
	count, last := 0, 0
	for at := range text {
		count++
		if count > limit {
			return text[:last] + "…"
		}
		last = at
	}
	return text
}

// Line is text made safe to show and cut to limit characters.
func Line(text string, limit int) string { return Cut(Escape(Cut(text, limit)), limit) }

// ShellWord is text as one word of a command line.
func ShellWord(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._:-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Count is a number with its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
