// Package wire writes JSON and JSON-RPC from parts that are JSON already, so that no value is decoded on the way.
package wire

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Quote is a JSON string. Invalid UTF-8 is replaced.
func Quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}

// Unquote is the content of a JSON string. A lone surrogate, all that can be wrong in a parsed message, is U+FFFD.
func Unquote(quoted []byte) []byte {
	text, _ := jsontext.AppendUnquote(nil, quoted)
	return text
}

// TextBlock is an item of a result's content.
func TextBlock(text string) []byte { return fmt.Appendf(nil, `{"type":"text","text":%s}`, Quote(text)) }

// List is a JSON array.
func List(items [][]byte) []byte { return fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(","))) }

// Extend adds an item to a list, or a member to an object. Like append, it may write over the old one's end.
func Extend(container, item []byte) []byte {
	open, closing := container[:len(container)-1], container[len(container)-1]
	if len(bytes.TrimSpace(open)) > 1 {
		open = append(open, ',')
	}
	return append(append(open, item...), closing)
}

// Request is a request or, with no id, a notification. It may have no params.
func Request(id []byte, method string, params []byte) []byte {
	const form = `{"jsonrpc":"2.0"%s,"method":%s%s}`
	return fmt.Appendf(nil, form, Member("id", id), Quote(method), Member("params", params))
}

// Notification is a Request that has no id.
func Notification(method string, params []byte) []byte { return Request(nil, method, params) }

// Result answers a request.
func Result(id, result []byte) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

// Error answers a request with an error.
func Error(id []byte, code int, text string) []byte { return ErrorWith(id, code, text, nil) }

// ErrorWith is an Error that may have data. With no id, it answers no request.
func ErrorWith(id []byte, code int, text string, data []byte) []byte {
	const form = `{"jsonrpc":"2.0"%s,"error":{"code":%d,"message":%s%s}}`
	return fmt.Appendf(nil, form, Member("id", id), code, Quote(text), Member("data", data))
}

// Member is a further member of an object, with the comma before it. With no value it is nothing.
func Member(name string, value []byte) []byte {
	if value == nil {
		return nil
	}
	return slices.Concat([]byte(`,"`+name+`":`), value)
}

// StringEnd is the offset of the quote that closes the one at raw[at], or len(raw).
func StringEnd(raw []byte, at int) int {
	for {
		next := bytes.IndexByte(raw[at+1:], '"')
		if next < 0 {
			return len(raw)
		}
		at += 1 + next
		slashes := 0
		for raw[at-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return at
		}
	}
}

// Character decodes the first character of a JSON string's inside, and measures it as it is written.
// A surrogate pair is one character, and half of one is U+FFFD.
func Character(inside []byte) (r rune, size int) {
	switch {
	case inside[0] != '\\':
		return utf8.DecodeRune(inside)
	case inside[1] != 'u' || len(inside) < 6:
		return rune(shortEscapes[inside[1]]), 2
	}
	r = CodeUnit(inside)
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if pair := utf16.DecodeRune(r, CodeUnit(inside[6:])); pair != utf8.RuneError {
		return pair, 12
	}
	return utf8.RuneError, 6
}

var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// CodeUnit is the number in the \u escape that raw starts with, or -1.
func CodeUnit(raw []byte) (unit rune) {
	if len(raw) < 6 || raw[0] != '\\' || raw[1] != 'u' {
		return -1
	}
	for _, c := range raw[2:6] {
		unit = unit<<4 | rune(c&0xf+9*(c>>6))
	}
	return unit
}

var pool sync.Pool

// Borrow returns a buffer of at least size bytes, with old content in it.
func Borrow(size int) []byte {
	if kept, ok := pool.Get().(*[]byte); ok && cap(*kept) >= size {
		return (*kept)[:cap(*kept)]
	}
	return make([]byte, size)
}

// GiveBack takes back a buffer that nothing refers to any more.
func GiveBack(buffer []byte) { pool.Put(&buffer) }
