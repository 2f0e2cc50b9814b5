package results

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/policy/outputschema"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// shape is what has always been true of one place in a tool's results. A key that is missing once is
// forgotten, so a shape mostly shrinks. Counts stop at limits.DriftResults: a steady tool causes no writes.
type shape struct {
	Name    string            `json:"name,omitempty"` // a key may be data until it has proved steady
	Present int               `json:"present,omitempty"`
	Type    string            `json:"type,omitempty"`
	Typed   int               `json:"typed,omitempty"`
	Keys    map[string]*shape `json:"keys,omitempty"` // by digest
	Items   *shape            `json:"items,omitempty"`
	Map     bool              `json:"map,omitempty"` // the object's keys are data, and its values are Items
}

const mixed = "mixed"

func (s *shape) size() int {
	if s == nil {
		return 0
	}
	total := 1 + s.Items.size()
	for _, key := range s.Keys {
		total += key.size()
	}
	return total
}

// lesson is one result being set against a shape.
type lesson struct {
	room     int // for new shapes
	findings []DriftFinding
	changed  bool
}

func (l *lesson) count(n *int) {
	if *n < limits.DriftResults {
		*n, l.changed = *n+1, true
	}
}

// learn takes all the values that one result has at one place, such as the id of each item of a list.
// A null says nothing, nor does an empty list of its items.
func (l *lesson) learn(s *shape, values []any, at string, depth int) *shape {
	if s == nil {
		l.room--
		if l.room < 0 || depth > limits.DriftDepth {
			return nil
		}
		s = new(shape)
	}
	values = slices.DeleteFunc(values, func(value any) bool { return value == nil })
	if len(values) == 0 || s.Type == mixed {
		return s
	}
	s.Type = cmp.Or(s.Type, typeOf(values[0]))
	if other := slices.IndexFunc(values, func(value any) bool { return typeOf(value) != s.Type }); other >= 0 {
		now := mixed
		if s.Typed >= limits.DriftResults {
			now = typeOf(values[other])
			l.findings = append(l.findings, DriftFinding{
				Kind: Retyped, Path: at, Detail: fmt.Sprintf("%s was always %s, and is now %s", subject(at),
					s.Type, now),
			})
		}
		*s, l.changed = shape{Name: s.Name, Present: s.Present, Type: now}, true
		return l.learn(s, values, at, depth)
	}
	var items []any
	var objects []map[string]any
	for _, value := range values {
		switch value := value.(type) {
		case []any:
			items = append(items, value...)
		case map[string]any:
			objects = append(objects, value)
		}
	}
	if objects != nil && s.Typed == 0 {
		if !slices.ContainsFunc(objects, func(object map[string]any) bool { return len(object) > 0 }) {
			return s // too early to tell
		}
		s.Map = keyedByData(objects[0])
	}
	switch {
	case s.Map:
		for _, object := range objects {
			items = slices.AppendSeq(items, maps.Values(object))
		}
		s.Items = l.learn(s.Items, items, join(at, "*"), depth+1)
	case objects != nil:
		l.keys(s, objects, at, depth)
	case items != nil:
		s.Items = l.learn(s.Items, items, at+"[]", depth+1)
	}
	l.count(&s.Typed)
	return s
}

func (l *lesson) keys(s *shape, objects []map[string]any, at string, depth int) {
	columns := map[string][]any{}
	for _, object := range objects {
		for name, value := range object {
			if field(name) {
				columns[name] = append(columns[name], value)
			}
		}
	}
	names := map[string]string{}
	for name := range columns {
		names[digest(name)] = name
	}
	open := s.Typed == 0
	for _, id := range slices.Sorted(maps.Keys(s.Keys)) {
		key := s.Keys[id]
		if len(columns[names[id]]) == len(objects) {
			continue
		}
		// A key that only some items of a list lack is optional.
		if key != nil && key.Name != "" && names[id] == "" {
			l.findings = append(l.findings, DriftFinding{
				Kind: Gone, Path: join(at, key.Name), Detail: join(at, key.Name) + " was always there, and is gone",
			})
			open = true // it may have a new name
		}
		delete(s.Keys, id)
		l.changed = true
	}
	for _, id := range slices.Sorted(maps.Keys(names)) {
		name := names[id]
		if len(columns[name]) < len(objects) || s.Keys[id] == nil && !open {
			continue
		}
		key := l.learn(s.Keys[id], columns[name], join(at, name), depth+1)
		if key == nil {
			continue
		}
		l.count(&key.Present)
		if key.Present >= limits.DriftResults {
			key.Name = name
		}
		if s.Keys == nil {
			s.Keys = map[string]*shape{}
		}
		s.Keys[id] = key
	}
}

// field reports whether a key reads as a programmer's name, and not as an id, an address, a path or a phrase.
func field(name string) bool {
	name = strings.TrimLeft(name, "@$_")
	digits := 0
	for i, r := range name {
		if unicode.IsDigit(r) && i > 0 {
			digits++
		} else if !unicode.IsLetter(r) && r != '_' && r != '-' {
			return false
		}
	}
	// ticket-7 and user_42 are ids; sha256 and line2 are not.
	stem := strings.TrimRightFunc(name, unicode.IsDigit)
	return name != "" && len(name) <= 48 && digits <= 3 &&
		(stem == name || !strings.ContainsAny(stem[len(stem)-1:], "-_"))
}

// keyedByData is true if half of the keys are not fields, or if three or more all lead to the same kind of record.
func keyedByData(object map[string]any) bool {
	odd, records := 0, map[string]int{}
	for name, value := range object {
		if !field(name) {
			odd++
		}
		if record, _ := value.(map[string]any); len(record) > 0 {
			records[strings.Join(slices.Sorted(maps.Keys(record)), ",")]++
		}
	}
	return odd > 0 && 2*odd >= len(object) || len(object) >= 3 && slices.Contains(slices.Collect(maps.Values(records)),
		len(object))
}

func typeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "an object"
	case []any:
		return "a list"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	}
	return "a number"
}

func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x", sum[:6])
}

func join(at, name string) string { return strings.TrimPrefix(at+"."+name, ".") }

func subject(at string) string { return cmp.Or(at, "the result") }

// examine learns from a result, and returns the findings that are new.
func (b *book) examine(s sample) (added []DriftFinding) {
	result := mcp.Value{Raw: s.result}.Object()
	if !final(&mcp.Message{Result: result}) || result.Get("isError").True() {
		return nil
	}
	var l lesson
	if value := jsonOf(s.tool, result); value != nil && !failure(value) {
		before := b.Tools[s.tool].size()
		l.room = min(limits.DriftToolKeys-before, limits.DriftServerKeys-b.keys)
		if root := l.learn(b.Tools[s.tool], []any{value}, "", 0); root != nil {
			b.Tools[s.tool] = root
			b.keys += root.size() - before
			b.changed = b.changed || l.changed
		}
	}
	for _, f := range append(l.findings, breach(s.schema, result.Get("structuredContent").Raw)...) {
		f.Tool, f.Since = s.tool, time.Now().UTC()
		if b.add(f) {
			added = append(added, f)
		}
	}
	return added
}

// jsonOf is a result's structuredContent, or else its first text that is a JSON object or list.
func jsonOf(tool string, result mcp.Object) (value any) {
	if relays(tool) {
		return nil
	}
	if structured := result.Get("structuredContent"); structured.Present() {
		// The Python SDK wraps a tool's text as {"result": text}, whose own shape never changes.
		wrapper := structured.Object()
		if text, wrapped := wrapper.Get("result").Text(); wrapped && len(wrapper.Members) == 1 {
			return jsonIn(text)
		}
		_ = json.Unmarshal(structured.Raw, &value)
		return value
	}
	for _, block := range result.Get("content").Items() {
		text, _ := block.Object().Get("text").Text()
		value = jsonIn(text)
		if value != nil {
			break
		}
	}
	return value
}

func jsonIn(text string) (value any) {
	text = strings.TrimSpace(text)
	if text == "" || !strings.Contains("{[", text[:1]) || json.Unmarshal([]byte(text), &value) != nil {
		return nil
	}
	return value
}

// relays guesses from its name whether a tool's result is whatever the caller pointed it at. Ten reads
// of one file would teach a shape that the next file breaks.
func relays(tool string) bool {
	tool = strings.ToLower(tool)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(tool, word) })
	}
	return has("file") && !has("profile") && has("read", "content", "get_file", "view") && !has("info") ||
		has("sql", "evaluate", "command") || slices.Contains([]string{"read", "cat", "fetch", "query", "exec"}, tool)
}

// failure recognises an API's error that a server passed on as a success.
func failure(value any) bool {
	object, _ := value.(map[string]any)
	list, _ := object["errors"].([]any)
	return object["error"] != nil && object["error"] != false && object["error"] != "" || len(list) > 0 ||
		object["ok"] == false || object["success"] == false
}

// breach is the first way in which a result breaks its schema, if it does.
func breach(schema, structured []byte) []DriftFinding {
	if !(mcp.Value{Raw: schema}).Present() {
		return nil
	} else if structured == nil {
		return []DriftFinding{{
			Kind: Schema, Detail: "the result has no structuredContent, which its output schema promises",
		}}
	}
	faults, checked := outputschema.Check(schema, structured)
	// A mask in place of an address is our doing.
	if !checked || faults == nil || bytes.Contains(structured, []byte("[mcpguard masked")) &&
		slices.ContainsFunc(faults, ofText) {
		return nil
	}
	fault := slices.MinFunc(faults, func(a, b outputschema.Fault) int {
		return cmp.Or(len(b.Path)-len(a.Path), slices.Compare(a.Path, b.Path), cmp.Compare(a.Keyword, b.Keyword),
			cmp.Compare(a.Missing, b.Missing))
	})
	var at string
	for _, step := range fault.Path {
		switch {
		case strings.Trim(step, "0123456789") == "":
			at += "[]"
		case bytes.Contains(schema, fmt.Appendf(nil, "%q", step)):
			at = join(at, step)
		default:
			at = join(at, "*") // a key that the schema does not name may be data
		}
	}
	if fault.Missing != "" {
		at = join(at, fault.Missing)
	}
	at = textutil.Cut(at, limits.AuditNameBytes)
	return []DriftFinding{{
		Kind: Schema, Path: at, Detail: fmt.Sprintf("%s breaks the output schema (%s)", subject(at), fault.Keyword),
	}}
}

func ofText(fault outputschema.Fault) bool {
	return slices.Contains([]string{"format", "pattern", "minLength", "maxLength", "enum", "const"}, fault.Keyword)
}
