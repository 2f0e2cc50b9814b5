package pins

import (
	"bytes"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// introduced has the revision that brought each optional key of a definition.
var introduced = map[string]string{
	"annotations": "2025-03-26",
	"title":       "2025-06-18", "outputSchema": "2025-06-18", "_meta": "2025-06-18",
	"icons": "2025-11-25", "execution": "2025-11-25",
}

// coreKeys are in every revision.
var coreKeys = []string{"name", "description", "inputSchema", "arguments", "required"}

var knownKeys = slices.AppendSeq(slices.Clone(coreKeys), maps.Keys(introduced))

// cautiousHints are the specification's defaults, each of which is also the more cautious value.
var cautiousHints = map[string]string{
	"readOnlyHint": "false", "destructiveHint": "true", "idempotentHint": "false", "openWorldHint": "true",
}

// nameOf reports false for an item that has no name to keep it under.
func nameOf(kind Kind, item []byte) (string, bool) {
	if kind == Instructions {
		return "", true
	}
	name, ok := mcp.Value{Raw: item}.Object().Get("name").Text()
	return name, ok && name != "" && len(name) <= limits.ToolName
}

// digestOf is empty for an item that is too large, or that two clients could read differently.
func digestOf(kind Kind, item []byte) string {
	if len(item) > limits.PinBytes || !utf8.Valid(item) {
		return ""
	}
	root := parse(item)
	if root == nil || root.is('"') != (kind == Instructions) || (mcp.Value{Raw: item}).Object().Unambiguous(knownKeys...) != nil {
		return ""
	}
	return root.digest(kind)
}

// acrossRevisions reports whether two definitions differ only in keys that one side's revision
// explains, and whether live has any such key that was not approved.
func acrossRevisions(approved, live *node, approvedUnder, liveUnder string) (same, gained bool) {
	if approvedUnder == liveUnder || !approved.is('{') || !live.is('{') {
		return false, false
	}
	// align leaves both objects with only the keys that have to match.
	align := func(approved, live *node) {
		maps.DeleteFunc(approved.object(), func(name string, _ *node) bool {
			return live.get(name) == nil && !slices.Contains(coreKeys, name)
		})
		maps.DeleteFunc(live.object(), func(name string, _ *node) bool {
			later := approved.get(name) == nil && approvedUnder != "" && approvedUnder < introduced[name] && introduced[name] <= liveUnder
			gained = gained || later
			return later
		})
	}
	align(approved, live)
	was, now := approved.get("arguments").list(), live.get("arguments").list()
	for i := range min(len(was), len(now)) {
		align(was[i], now[i])
	}
	return approved.spelled(inDefinition) == live.spelled(inDefinition), gained
}

// standIn is the approved definition, made safe to use against the live one. No byte of live is in it.
func standIn(kind Kind, approved, live []byte) []byte {
	if kind != Tool {
		return approved
	}
	was, now := parse(approved), parse(live)
	return rewrite(approved, func(name string, value []byte) []byte {
		switch {
		case name == "outputSchema" && was.get(name).spelled(inSchema) != now.get(name).spelled(inSchema):
			return nil
		case name == "annotations" && was.get(name).is('{'):
			return cautious(value, now.get(name))
		}
		return value
	})
}

func cautious(approved []byte, live *node) []byte {
	return rewrite(approved, func(name string, value []byte) []byte {
		for hint, careful := range cautiousHints {
			if mcp.Resembles(name, hint) && string(value) != live.get(hint).spelled(inData) {
				return []byte(careful)
			}
		}
		return value
	})
}

// rewrite passes each member of an object through edit, in order. Nil leaves the member out.
func rewrite(object []byte, edit func(name string, value []byte) []byte) []byte {
	out := []byte{'{'}
	for _, member := range (mcp.Value{Raw: object}).Object().Members {
		if value := edit(member.Name(), member.Raw); value != nil {
			out = append(append(append(appendString(out, member.Name()), ':'), value...), ',')
		}
	}
	return append(bytes.TrimSuffix(out, []byte{','}), '}')
}
