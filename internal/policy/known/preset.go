package known

import (
	_ "embed"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/mcp"
)

//go:embed scopes.toml
var scopeData string

var bindings = embedded[*rules.Binding](&scopeData)

// Binds reports whether scope knows a server's tools.
func Binds(id string) bool { return servers()[id].Scope != "" }

// Preset is what a server's preset makes of a tool: read-only hides it, and careful asks about it.
// A tool of which nothing is known counts as the worse kind.
func Preset(id string, guards *settings.Guards, tool string, annotations mcp.Value) (hides, asks bool) {
	if _, fetches := mcp.Fetches[tool]; fetches || guards.Preset != "read-only" && guards.Preset != "careful" {
		return false, false
	}
	e, hint := servers()[id], annotations.Object()
	reads := says(hint, "readOnlyHint", "true")
	undoable := says(hint, "destructiveHint", "false") && !says(hint, "openWorldHint", "true") // a mail destroys nothing
	if e.Reads != nil {                                                                        // a tool's own word then counts only against it
		reads = e.SQL[tool] != "" || covers(nil, e.Reads, tool) && !says(hint, "readOnlyHint", "false")
		undoable = covers(nil, slices.Concat(e.Reads, e.Undoable), tool) && !says(hint, "destructiveHint", "true")
	}
	return !reads && guards.Preset == "read-only", !reads && !undoable && guards.Preset == "careful"
}

// Implied is what a server's preset and its scopes make of a call's arguments.
func Implied(id string, guards *settings.Guards, tool string, arguments, inputSchema mcp.Value) (result rules.Result) {
	if !guards.Judges() {
		return result
	}
	e := servers()[id]
	if otherwise, set := map[string]string{"read-only": "deny", "careful": "ask"}[guards.Preset]; set && e.SQL[tool] != "" {
		rule := settings.Rule{Tool: tool, Arg: e.SQL[tool], SQL: "read-only", Else: otherwise}
		result = rules.Judge([]settings.Rule{rule}, tool, arguments, inputSchema, rules.World{})
	}
	for file, scope := range guards.Scopes {
		binding := bindings()[e.Scope]
		if binding == nil {
			binding = new(rules.Binding)
		}
		result = result.And(binding.Scope(scope, tool, arguments, inputSchema).From(file))
	}
	return result
}
