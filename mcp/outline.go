package mcp

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// outline skims a message that cannot be read, in constant memory, for what an answer needs: its id
// and its method. Nothing that it finds is ever forwarded.
type outline struct {
	depth             int
	inString, escaped bool
	inValue, done     bool
	key, value        []byte

	id, method       []byte
	jsonrpc, answers bool
}

// outlineToken is the longest id or method that an outline keeps.
const outlineToken = 1024

func (o *outline) feed(text []byte) {
	for _, c := range text {
		switch {
		case o.done:
			return
		case o.inString:
			o.inString, o.escaped = o.escaped || c != '"', !o.escaped && c == '\\'
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			continue
		case o.depth == 0 && strings.IndexByte(byteOrderMark, c) >= 0:
			continue
		case o.depth == 0:
			o.depth, o.done = 1, c != '{'
			continue
		case o.depth == 1 && (c == ',' || c == '}'):
			o.member()
			o.done = c == '}'
			continue
		case o.depth == 1 && c == ':':
			o.inValue = true
			continue
		case c == '"':
			o.inString = true
		case c == '{' || c == '[':
			o.depth++
		case c == '}' || c == ']':
			o.depth = max(o.depth-1, 1)
		}
		if o.inValue && len(o.value) <= outlineToken {
			o.value = append(o.value, c)
		} else if !o.inValue && len(o.key) <= outlineToken {
			o.key = append(o.key, c)
		}
	}
}

func (o *outline) member() {
	value := jsontext.Value(o.value)
	usable := len(value) <= outlineToken && value.IsValid()
	switch key, _ := (Value{Raw: o.key}).Text(); {
	case key == "id" && usable && (value.Kind() == '"' || value.Kind() == '0'):
		o.id = bytes.Clone(value)
	case key == "method" && usable && value.Kind() == '"':
		o.method = bytes.Clone(value)
	case key == "jsonrpc":
		o.jsonrpc = true
	case key == "result" || key == "error":
		o.answers = true
	}
	o.key, o.value, o.inValue = o.key[:0], o.value[:0], false
}

// json is a small message of the same kind, id and method, or an empty object.
func (o *outline) json() []byte {
	o.member() // the text may have been cut off inside its last member
	out := []byte(`{"jsonrpc":"2.0"`)
	if o.id != nil {
		out = append(append(out, `,"id":`...), o.id...)
	}
	switch {
	case o.method != nil:
		return append(append(append(out, `,"method":`...), o.method...), '}')
	case o.id == nil || !o.jsonrpc:
		return []byte("{}")
	case o.answers:
		return append(out, `,"result":{}}`...)
	default:
		return append(out, `,"method":""}`...)
	}
}
