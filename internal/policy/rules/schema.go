package rules

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// Stale warns of each rule whose tool or argument does not exist. tools maps a server's tools to
// their input schemas; while it is empty nothing is known, and nothing is said.
func Stale(guards settings.Guards, tools map[string]mcp.Value) []string {
	if len(tools) == 0 {
		return nil
	}
	var warnings []string
	names := slices.Sorted(maps.Keys(tools))
	for _, rule := range guards.Rules {
		matched := slices.DeleteFunc(slices.Clone(names), func(tool string) bool {
			return !textutil.Glob(rule.Tool, tool)
		})
		about := fmt.Sprintf("the rule on %s of %s", name(rule.Arg), name(rule.Tool))
		switch {
		case len(matched) == 0:
			warnings = append(warnings,
				about+" matches no tool; the nearest is "+name(textutil.Nearest(rule.Tool, names, 1)[0]))
		case !slices.ContainsFunc(matched, func(tool string) bool { return declares(tools[tool], rule.Arg) }):
			warnings = append(warnings, about+" names an argument that no such tool has"+hint(rule.Arg, matched, tools))
		}
	}
	return warnings
}

func hint(arg string, matched []string, tools map[string]mcp.Value) string {
	var keys []string
	for _, tool := range matched {
		for _, member := range tools[tool].Object().Get("properties").Object().Members {
			keys = append(keys, member.Name())
		}
	}
	if len(keys) == 0 || strings.Contains(arg, ".") {
		return ""
	}
	return "; the nearest is " + name(textutil.Nearest(arg, keys, 1)[0])
}

// declares reports whether a JSON Schema has the argument in any branch. One that is too costly to
// search counts as having it, so that a server cannot tangle its way out of a rule.
func declares(schema mcp.Value, arg string) bool {
	s := search{root: schema, followed: map[[2]string]bool{}}
	return s.has(schema, arg) || s.spent > limits.RuleSchemaBytes
}

type search struct {
	root     mcp.Value
	followed map[[2]string]bool // a reference, and the path that was sought there
	spent    int
}

// charge counts a value as read, and makes it absent once too much has been.
func (s *search) charge(value mcp.Value) mcp.Value {
	s.spent += len(value.Raw)
	if s.spent > limits.RuleSchemaBytes {
		return mcp.Value{}
	}
	return value
}

func (s *search) has(schema mcp.Value, path string) bool {
	schema = s.charge(schema)
	if !schema.Present() || path == "" {
		return schema.Present()
	}
	if branches := schema.Items(); branches != nil {
		return slices.ContainsFunc(branches, func(branch mcp.Value) bool { return s.has(branch, path) })
	}
	object := schema.Object()
	properties := object.Get("properties").Object()
	for key, rest := range steps(path) {
		if s.has(properties.Get(key), rest) {
			return true
		}
	}
	for _, keyword := range []string{"items", "prefixItems", "allOf", "anyOf", "oneOf", "then", "else"} {
		if s.has(object.Get(keyword), path) {
			return true
		}
	}
	ref, ok := object.Get("$ref").Text()
	if !ok || s.followed[[2]string{ref, path}] {
		return false
	}
	s.followed[[2]string{ref, path}] = true
	target := s.follow(ref)
	return !target.Present() || s.has(target, path) // what cannot be seen may declare it
}

// follow finds what a reference within the schema points at.
func (s *search) follow(ref string) mcp.Value {
	ref, _ = url.PathUnescape(ref)
	keys := strings.Split(ref, "/")
	if keys[0] != "#" {
		return mcp.Value{}
	}
	value := s.root
	for _, key := range keys[1:] {
		items := s.charge(value).Items()
		if index, err := strconv.Atoi(key); err == nil && index >= 0 && index < len(items) {
			value = items[index]
		} else {
			value = s.charge(value).Object().Get(textutil.PointerKey(key))
		}
	}
	return value
}

// Unbound names the tools that a rule is meant for, or that take its argument too, and that it leaves as they were.
func Unbound(rule settings.Rule, all []settings.Rule, tools map[string]mcp.Value) (names []string) {
	for tool, schema := range tools {
		_, fetches := mcp.Fetches[tool]
		bound := slices.ContainsFunc(all, func(other settings.Rule) bool {
			return other.Arg == rule.Arg && textutil.Glob(other.Tool, tool)
		})
		if has := declares(schema, rule.Arg); !fetches && (has && !bound || !has && textutil.Glob(rule.Tool, tool)) {
			names = append(names, tool)
		}
	}
	slices.Sort(names)
	return names
}
