// Package wire writes JSON and JSON-RPC from parts that are JSON already, so that no value is decoded on the way.
package wire

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Quote is a JSON string. Invalid UTF-8 is replaced.
func Quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}

// List is a JSON array.
func List(items [][]byte) []byte { return fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(","))) }

// Request is a request or, with no id, a notification. It may have no params.
func Request(id []byte, method string, params []byte) []byte {
	raw := []byte(`{"jsonrpc":"2.0",`)
	if id != nil {
		raw = fmt.Appendf(raw, `"id":%s,`, id)
	}
	raw = fmt.Appendf(raw, `"method":%s`, Quote(method))
	if params != nil {
		raw = fmt.Appendf(raw, `,"params":%s`, params)
	}
	return append(raw, '}')
}

// Notification is a Request that has no id.
func Notification(method string, params []byte) []byte { return Request(nil, method, params) }

// Result answers a request.
func Result(id, result []byte) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

// Error answers a request with an error.
func Error(id []byte, code int, text string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, Quote(text))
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
