// Package review shows the user what waits for a decision, and applies the decision to what was shown.
package review

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Field is the difference in one part of a definition.
type Field struct {
	Path  string `json:"path"` // such as inputSchema.properties.to.description; empty for the whole
	Spans []Span `json:"spans"`
}

// Diff compares two JSON values field by field. Either may be missing. Text that is not JSON counts as a string.
func Diff(before, after []byte) []Field {
	fields := compare([]Field{}, "", decode(before), decode(after))
	if len(fields) == 0 && !bytes.Equal(before, after) { // in something that decoding loses
		return []Field{{"", diffWords(string(before), string(after))}}
	}
	return fields
}

// absent is a value that is not there, as against null.
type absent struct{}

func decode(raw []byte) (value any) {
	if len(raw) == 0 {
		return absent{}
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return string(raw)
	}
	return value
}

// longestPath ends the descent, since each field below repeats the path. What is deeper is shown as JSON.
const longestPath = 200

func compare(fields []Field, path string, before, after any) []Field {
	was, wasObject := before.(map[string]any)
	now, isObject := after.(map[string]any)
	added, removed := before == absent{}, after == absent{}
	if (wasObject || added) && (isObject || removed) && len(was)+len(now) > 0 && len(path) <= longestPath {
		for _, key := range sortedKeys(was, now) {
			fields = compare(fields, join(path, key), member(was, key), member(now, key))
		}
		return fields
	}
	if reflect.DeepEqual(before, after) {
		return fields
	}
	oldText, wasText := before.(string)
	newText, isText := after.(string)
	if bare := (wasText || added) && (isText || removed) && oldText != newText; !bare {
		oldText, newText = encode(before), encode(after) // so that "1" is not taken for 1
	}
	return append(fields, Field{path, diffWords(oldText, newText)})
}

func sortedKeys(objects ...map[string]any) (keys []string) {
	for _, object := range objects {
		keys = slices.AppendSeq(keys, maps.Keys(object))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func member(object map[string]any, key string) any {
	if value, there := object[key]; there {
		return value
	}
	return absent{}
}

var plainKey = textutil.LazyRegexp(`^[\w$-]+$`)

func join(path, key string) string {
	if !plainKey().MatchString(key) {
		key = strconv.Quote(key)
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

func encode(value any) string {
	if value == (absent{}) {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return strings.TrimSuffix(text.String(), "\n")
}
