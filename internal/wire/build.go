// Package wire writes JSON and JSON-RPC from parts that are JSON already, so that no value is decoded on the way.
package wire

import (
	"bytes"
	"fmt"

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
