package tomledit

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Encoding is a file's byte order mark, or empty for plain UTF-8.
type Encoding string

const (
	markedUTF8 Encoding = "\xef\xbb\xbf"
	utf16LE    Encoding = "\xff\xfe"
	utf16BE    Encoding = "\xfe\xff"
)

var byteOrders = map[Encoding]unicode.Endianness{utf16LE: unicode.LittleEndian, utf16BE: unicode.BigEndian}

// DecodeText returns file as UTF-8 with no mark. It refuses what Encode could not give back.
func DecodeText(file []byte) ([]byte, Encoding, error) {
	var found Encoding
	for _, mark := range []Encoding{markedUTF8, utf16LE, utf16BE} {
		if bytes.HasPrefix(file, []byte(mark)) {
			found = mark
		}
	}
	text := file[len(found):]
	if order, ok := byteOrders[found]; ok {
		// Damage becomes U+FFFD here, and is caught by encoding again.
		text, _ = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(text)
	}
	line := 0
	for content := range bytes.Lines(text) {
		line++
		if bytes.IndexByte(content, 0) >= 0 || !utf8.Valid(content) {
			return nil, "", &SyntaxError{line, "not UTF-8 text; save the file as UTF-8"}
		}
	}
	if !bytes.Equal(found.Encode(text), file) {
		return nil, "", &SyntaxError{1, "damaged UTF-16 text; save the file as UTF-8"}
	}
	return text, found, nil
}

// Encode undoes DecodeText.
func (e Encoding) Encode(text []byte) []byte {
	if order, ok := byteOrders[e]; ok {
		text, _ = unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().Bytes(text) // UTF-16 holds every character
	}
	return slices.Concat([]byte(e), text)
}
