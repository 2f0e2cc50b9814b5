package hub

import (
	"slices"

	"github.com/mcpguard/mcpguard/internal/wire"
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
		out = append(append(append(out, wire.Quote(name)...), ':'), value...)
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

func reread(raw []byte) mcp.Object { return mcp.Value{Raw: raw}.Object() }

// text is a string's content, and empty for anything else.
func text(value mcp.Value) string {
	content, _ := value.Text()
	return content
}
