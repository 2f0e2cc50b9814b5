package results

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// examine learns from a result, and returns the findings that are new.
func (b *book) examine(s sample) (added []DriftFinding) {
	result := mcp.Value{Raw: s.result}.Object()
	kind, _ := result.Get("resultType").Text()
	if !result.Present() || kind != "" && kind != "complete" || result.Get("task").Present() || string(result.Get("isError").Raw) == "true" {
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
		if f.Tool, f.Since = s.tool, time.Now().UTC(); b.add(f) {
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
		if value = jsonIn(text); value != nil {
			break
		}
	}
	return value
}

func jsonIn(text string) (value any) {
	if text = strings.TrimSpace(text); text == "" || !strings.Contains("{[", text[:1]) || json.Unmarshal([]byte(text), &value) != nil {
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
	return object["error"] != nil && object["error"] != false && object["error"] != "" || len(list) > 0 || object["ok"] == false || object["success"] == false
}

// breach is the first way in which a result breaks its schema, if it does.
func breach(schema, structured []byte) []DriftFinding {
	if !(mcp.Value{Raw: schema}).Present() {
		return nil
	} else if structured == nil {
		return []DriftFinding{{Kind: Schema, Detail: "the result has no structuredContent, which its output schema promises"}}
	}
	faults, checked := CheckSchema(schema, structured)
	// A mask in place of an address is our doing.
	if !checked || faults == nil || bytes.Contains(structured, []byte("[mcpguard masked")) && slices.ContainsFunc(faults, ofText) {
		return nil
	}
	fault := slices.MinFunc(faults, func(a, b Fault) int {
		return cmp.Or(len(b.Path)-len(a.Path), slices.Compare(a.Path, b.Path), cmp.Compare(a.Keyword, b.Keyword), cmp.Compare(a.Missing, b.Missing))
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
	return []DriftFinding{{Kind: Schema, Path: at, Detail: fmt.Sprintf("%s breaks the output schema (%s)", subject(at), fault.Keyword)}}
}

func ofText(fault Fault) bool {
	return slices.Contains([]string{"format", "pattern", "minLength", "maxLength", "enum", "const"}, fault.Keyword)
}
