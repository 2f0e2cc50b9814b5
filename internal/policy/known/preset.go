package known

import (
	"cmp"
	_ "embed"
	"fmt"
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
	result = rules.Judge(presetRules(id, guards, tool), tool, arguments, inputSchema, rules.World{})
	for file, scope := range guards.Scopes {
		result = result.And(bindingOf(id).Scope(scope, tool, arguments, inputSchema).From(file))
	}
	return result
}

// Demands words Implied. The result has failed if no call to the tool could meet them, so that each asks.
func Demands(id string, guards *settings.Guards, tool string, inputSchema mcp.Value) (all []string, _ rules.Result) {
	for _, rule := range presetRules(id, guards, tool) {
		all = append(all, fmt.Sprintf("%q must %s", rule.Arg, rules.Demand(rule)))
	}
	for _, scope := range guards.Scopes {
		demand, binds := bindingOf(id).Describe(scope, tool, inputSchema)
		if !binds {
			return all, rules.Result{Failed: true, Ask: true, Text: demand + ", and names no such place"}
		} else if demand != "" {
			all = append(all, demand)
		}
	}
	return all, rules.Result{}
}

func presetRules(id string, guards *settings.Guards, tool string) []settings.Rule {
	otherwise, set := map[string]string{"read-only": "deny", "careful": "ask"}[guards.Preset]
	if arg := servers()[id].SQL[tool]; set && arg != "" {
		return []settings.Rule{{Tool: tool, Arg: arg, SQL: "read-only", Else: otherwise}}
	}
	return nil
}

func bindingOf(id string) *rules.Binding {
	return cmp.Or(bindings()[servers()[id].Scope], new(rules.Binding))
}
