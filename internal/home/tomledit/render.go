package tomledit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Value is a value written as TOML, on one line.
type Value string

// Pair is a key and its value.
type Pair struct {
	Key   string
	Value Value
}

// String writes text in double quotes. Text that is not UTF-8 makes the edit that uses it fail.
func String(text string) Value {
	if !utf8.ValidString(text) {
		return Value(text)
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\t':
			out.WriteString(strconv.Quote(string(r))[1:3])
		case unicode.IsControl(r):
			fmt.Fprintf(&out, `\u%04X`, r)
		default:
			out.WriteRune(r)
		}
	}
	return Value(`"` + out.String() + `"`)
}

// Strings writes an array of strings.
func Strings(items []string) Value { return arrayOf(items, String) }

func arrayOf[T any](items []T, write func(T) Value) Value {
	written := make([]string, len(items))
	for i, item := range items {
		written[i] = string(write(item))
	}
	return Value("[" + strings.Join(written, ", ") + "]")
}

// StringMap writes an inline table of strings, sorted by key.
func StringMap(table map[string]string) Value { return inlineOf(table, String) }

func inlineOf[T any](table map[string]T, write func(T) Value) Value {
	var pairs []Pair
	for _, key := range slices.Sorted(maps.Keys(table)) {
		pairs = append(pairs, Pair{key, write(table[key])})
	}
	return Inline(pairs)
}

// render writes decoded content.
func render(content any) Value {
	switch content := content.(type) {
	case string:
		return String(content)
	case []any:
		return arrayOf(content, render)
	case map[string]any:
		return inlineOf(content, render)
	}
	return Value(fmt.Sprint(content))
}

// Inline writes an inline table.
func Inline(pairs []Pair) Value {
	if len(pairs) == 0 {
		return "{}"
	}
	return Value("{ " + strings.Join(assignments(pairs), ", ") + " }")
}

func assignments(pairs []Pair) []string {
	written := make([]string, len(pairs))
	for i, p := range pairs {
		written[i] = assignment([]string{p.Key}, p.Value)
	}
	return written
}

func assignment(path []string, value Value) string { return Key(path...) + " = " + string(value) }

var bareKey = textutil.LazyRegexp(`^[A-Za-z0-9_-]+$`)

// Key writes a dotted key, quoting the parts that need it.
func Key(path ...string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if !bareKey().MatchString(part) {
			parts[i] = string(String(part))
		}
	}
	return strings.Join(parts, ".")
}
