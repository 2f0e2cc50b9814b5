package hub

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/mcp"
)

// field is a member of an object. With no value, it is one to remove.
type field struct {
	name  string
	value []byte
}

// set returns the object with these fields. Every other value keeps its bytes and its place.
func set(object mcp.Object, fields ...field) []byte {
	out := append(make([]byte, 0, len(object.Raw)+64), '{')
	add := func(name string, value []byte) {
		if value == nil {
			return
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(append(out, quote(name)...), ':'), value...)
	}
	for _, member := range object.Members {
		name, value := member.Name(), member.Raw
		if at := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); at >= 0 {
			value = fields[at].value
		}
		add(name, value)
	}
	for _, f := range fields {
		if object.Get(f.name).Raw == nil {
			add(f.name, f.value)
		}
	}
	return append(out, '}')
}

func object(fields ...field) []byte { return set(mcp.Object{}, fields...) }

func array(items [][]byte) []byte { return fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(","))) }

func reread(raw []byte) mcp.Object { return mcp.Value{Raw: raw}.Object() }

func quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 is replaced
	return quoted
}

// text is a string's content, and empty for anything else.
func text(value mcp.Value) string {
	content, _ := value.Text()
	return content
}

func isTrue(value mcp.Value) bool { return string(value.Raw) == "true" }

// compose builds a request or, with no id, a notification.
func compose(id []byte, method string, params []byte) []byte {
	return object(field{"jsonrpc", quote("2.0")}, field{"id", id}, field{"method", quote(method)}, field{"params", params})
}

func response(id mcp.Value, key string, body []byte) []byte {
	return object(field{"jsonrpc", quote("2.0")}, field{"id", id.Raw}, field{key, body})
}
