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
	out := object.Rewrite(func(name string, value []byte) []byte {
		if at := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); at >= 0 {
			return fields[at].value
		}
		return value
	})
	for _, f := range fields {
		if f.value != nil && object.Get(f.name).Raw == nil {
			out = wire.Extend(out, slices.Concat(wire.Quote(f.name), []byte(":"), f.value))
		}
	}
	return out
}

func object(fields ...field) []byte { return set(mcp.Object{}, fields...) }

func reread(raw []byte) mcp.Object { return mcp.Value{Raw: raw}.Object() }

// text is a string's content, and empty for anything else.
func text(value mcp.Value) string {
	content, _ := value.Text()
	return content
}
