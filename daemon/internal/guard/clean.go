package guard

import (
	"bytes"
	"slices"

	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Clean makes a server's message fit to pass on: it no longer holds a secret, or passes for mcpguard's.
func Clean(message *mcp.Message, secrets *mask.Set) (*mcp.Message, error) {
	var forged []mcp.Edit
	for _, body := range []mcp.Object{message.Result, message.Error, message.Params} {
		forged = append(forged, withoutMarker(body, markerDepth)...)
	}
	message, err := message.Apply(forged...)
	if err != nil {
		return nil, err
	}
	if message, err = message.Apply(labelImpostors(message)...); err != nil {
		return nil, err
	}
	var masks []mcp.Edit
	for _, part := range message.Envelope.Members {
		switch name := part.Name(); {
		case name == "jsonrpc" || name == "id":
		case name == "result" && slices.ContainsFunc(message.Result.Members, opaque):
			for _, field := range message.Result.Members {
				if !opaque(field) {
					masks = appendMask(masks, field.Value, secrets)
				}
			}
		default:
			masks = appendMask(masks, part.Value, secrets)
		}
	}
	return message.Apply(masks...)
}

// opaque fields go back to the server as they came, and no model reads them.
func opaque(field mcp.Member) bool {
	name := field.Name()
	return name == "nextCursor" || name == "requestState"
}

func appendMask(edits []mcp.Edit, value mcp.Value, secrets *mask.Set) []mcp.Edit {
	if masked := secrets.JSON(value.Raw); !bytes.Equal(masked, value.Raw) {
		return append(edits, value.Replace(masked))
	}
	return edits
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
