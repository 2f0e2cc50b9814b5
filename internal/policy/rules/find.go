package rules

import (
	"fmt"
	"iter"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// Found is what a dotted path leads to in a call's arguments.
type Found struct {
	Values []mcp.Value // a list's items, one by one
	Absent bool        // the argument is missing or null, in one item of a list at least
	fault  string
}

// Find follows a rule's arg through objects and lists.
func Find(arg string, arguments mcp.Value) Found {
	var found Found
	found.walk(arguments, arg, 0)
	return found
}

func (f *Found) walk(value mcp.Value, path string, lists int) {
	switch {
	case f.fault != "":
	case !value.Present():
		f.Absent = true
	case value.Raw[0] == '[':
		items := value.Items()
		if items == nil || lists == limits.RuleLists {
			f.fault = "it has lists nested too deep to read"
		}
		for _, item := range items {
			f.walk(item, path, lists+1)
		}
	case path != "":
		f.enter(value.Object(), path, lists)
	case len(f.Values) == limits.RuleValues:
		f.fault = fmt.Sprintf("it has more than %d items", limits.RuleValues)
	default:
		f.Values = append(f.Values, value)
	}
}

func (f *Found) enter(object mcp.Object, path string, lists int) {
	if !object.Present() { // some servers would parse a string here as JSON
		f.fault = "what should hold it is not an object"
		return
	}
	there := false
	for key, rest := range steps(path) {
		for _, member := range object.Members {
			switch word := member.Name(); {
			case word == key:
				there = true
				f.walk(member.Value, rest, lists)
			case mcp.Resembles(word, key) || mcp.Resembles(word, strings.ReplaceAll(key, "-", "")):
				f.fault = "the call has " + quote(word) + ", which a server may take for it"
				return
			}
		}
	}
	f.Absent = f.Absent || !there
}

// steps yields each way to take one key off a path, since a key may itself hold a dot.
func steps(path string) iter.Seq2[string, string] {
	return func(yield func(key, rest string) bool) {
		for i := range len(path) {
			if path[i] == '.' && !yield(path[:i], path[i+1:]) {
				return
			}
		}
		yield(path, "")
	}
}
