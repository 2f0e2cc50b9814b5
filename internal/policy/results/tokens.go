package results

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/mcp"
)

const bytesPerToken = 4

// Tokens estimates what a tool's definition costs in a model's context: a token for each four bytes
// of its name, description and input schema as compact JSON. Model APIs take those three, and not
// icons, annotations or an output schema. Anything but a tool's definition is counted whole.
func Tokens(definition []byte) int {
	compact := jsontext.Value(slices.Clone(definition))
	_ = compact.Compact() // what is not JSON stays as it is
	size := len(compact)
	if tool := (mcp.Value{Raw: compact}).Object(); tool.Get("name").Present() {
		for _, member := range tool.Members {
			if name := member.Name(); name != "name" && name != "description" && name != "inputSchema" {
				size -= len(`"":,`) + len(name) + len(member.Raw)
			}
		}
	}
	return (size + bytesPerToken - 1) / bytesPerToken
}
