// Package rules judges a call's arguments by the config's rules. It does no I/O of its own.
package rules

import (
	"fmt"
	"iter"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// World is what `under` needs to know of the session and the machine.
type World struct {
	Cwd, Home string
	Own       string                            // mcpguard's home, which no folder of a rule takes in
	Resolve   func(path string) (string, error) // realpath.Resolve
}

// Result is what the rules make of a call. The zero Result lets it through.
type Result struct {
	Failed bool
	Ask    bool   // every rule that failed has else = "ask"
	Own    bool   // it touches mcpguard's home, which no rule allows; Text is the path
	Text   string // one clause, for the model and the user
}

// From names the file of the rule that failed, unless that is the user's config.
func (r Result) From(file string) Result {
	if r.Failed && file != "" {
		r.Text += " (a rule in " + textutil.Line(file, 300) + ")"
	}
	return r
}

// And is the stricter of two results, or the first.
func (r Result) And(other Result) Result {
	if !r.Failed || r.Ask && other.Failed && !other.Ask {
		return other
	}
	return r
}

// Judge applies the rules for tool. A failed rule that denies beats one that asks.
func Judge(all []settings.Rule, tool string, arguments, inputSchema mcp.Value, w World) Result {
	var result Result
	found := map[string]Found{}
	for _, rule := range all {
		asks := rule.Else == "ask"
		if result.Failed && asks || !textutil.Glob(rule.Tool, tool) {
			continue
		}
		if _, sought := found[rule.Arg]; !sought {
			found[rule.Arg] = seek(rule.Arg, arguments, inputSchema)
		}
		fault := apply(rule, found[rule.Arg], w)
		if fault == "" {
			continue
		}
		result = Result{Failed: true, Ask: asks,
			Text: fmt.Sprintf("the argument %s must %s, but %s", name(rule.Arg), Demand(rule), fault)}.From(rule.File)
		if !asks {
			break
		}
	}
	return result
}

// Demand is what a rule wants of its argument, worded to follow "must".
func Demand(rule settings.Rule) string {
	switch {
	case rule.Only != nil:
		return "match " + either(rule.Only)
	case rule.Never != nil:
		return "not match " + either(rule.Never)
	case rule.Under != nil:
		return "be a path under " + either(rule.Under)
	}
	return "be one SQL statement that only reads"
}

func seek(arg string, arguments, inputSchema mcp.Value) Found {
	found := Find(arg, arguments)
	if found.fault == "" && found.Absent && declares(inputSchema, arg) {
		found.fault = "it is missing" // the server would choose a value, unjudged
	}
	return found
}

// apply returns why an argument fails the rule, or "". So does every function here that returns a fault.
func apply(rule settings.Rule, found Found, w World) (fault string) {
	if found.fault != "" {
		return found.fault
	}
	match := matcher(rule, w)
	for _, value := range found.Values {
		if fault := match(value); fault != "" {
			return fault
		}
	}
	return ""
}

func matcher(rule settings.Rule, w World) func(mcp.Value) (fault string) {
	switch {
	case rule.Only != nil:
		return scalars(func(text string) string { return only(rule.Only, text) })
	case rule.Never != nil:
		return never(rule.Never)
	case rule.Under != nil:
		return texts(under(rule.Under, w))
	}
	return texts(readOnly)
}

func texts(match func(string) string) func(mcp.Value) string {
	return func(value mcp.Value) string {
		text, ok := value.Text()
		if !ok {
			return "it is not text"
		}
		return match(text)
	}
}

// scalars also reads a number, true and false, as they are written.
func scalars(match func(string) string) func(mcp.Value) string {
	return func(value mcp.Value) string {
		if first := value.Raw[0]; first != '"' && first != '{' {
			return match(string(value.Raw))
		}
		return texts(match)(value)
	}
}

// quote shows a value whole or not at all, because a secret that is cut short can no longer be masked.
func quote(value string) string {
	if len(value) > limits.RuleQuoteBytes {
		return "the value given"
	}
	return name(value)
}

func name(text string) string {
	return `"` + strings.ReplaceAll(textutil.Line(text, limits.RuleQuoteBytes), `"`, `\"`) + `"`
}

func either(choices []string) string {
	const shown = 8
	var names []string
	for _, choice := range choices[:min(len(choices), shown)] {
		names = append(names, name(choice))
	}
	if len(choices) > shown {
		names = append(names, textutil.Count(len(choices)-shown, "other"))
	}
	return strings.Join(names, " or ")
}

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
