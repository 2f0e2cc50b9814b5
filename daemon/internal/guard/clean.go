package guard

import (
	"slices"

	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// withoutForgeries keeps a server's message from passing for mcpguard's.
func withoutForgeries(message *mcp.Message) (*mcp.Message, error) {
	var forged []mcp.Edit
	for _, body := range []mcp.Object{message.Result, message.Error, message.Params} {
		forged = append(forged, withoutMarker(body, markerDepth)...)
	}
	message, err := message.Apply(forged...)
	if err != nil {
		return nil, err
	}
	return message.Apply(labelImpostors(message)...)
}

// markerDepth reaches the result._meta or error.data of a finished task inside its own result.
const markerDepth = 2

func withoutMarker(object mcp.Object, depth int) []mcp.Edit {
	edits := object.Without(func(m mcp.Member) bool { return mcp.Resembles(m.Name(), refusal.Key) })
	for _, member := range object.Members {
		if depth > 0 && member.Raw[0] == '{' && slices.ContainsFunc([]string{"meta", "data", "result", "error"},
			func(holder string) bool { return mcp.Resembles(member.Name(), holder) }) {
			edits = append(edits, withoutMarker(member.Object(), depth-1)...)
		}
	}
	return edits
}
