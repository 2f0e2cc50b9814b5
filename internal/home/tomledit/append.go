package tomledit

import (
	"bytes"
	"slices"
	"strings"
)

// Append returns the file with items at the end of the array of strings at path, which it makes if
// there is none. The array keeps its comments and its layout.
func (d *Document) Append(path []string, items []string) ([]byte, error) {
	if len(items) == 0 {
		return d.Bytes(), nil
	}
	at := slices.IndexFunc(d.entries, func(e entry) bool { return (e.role == pair || e.role == inlinePair) && slices.Equal(e.path, path) })
	if at < 0 {
		return d.Set(path, Strings(items))
	}
	array := d.entries[at]
	last, comma := array.value+1, "" // where the last item ends, and what must follow it
	for _, token := range stringOrComment.FindAllIndex(d.text[array.value:array.end], -1) {
		if d.text[array.value+token[0]] != '#' {
			last, comma = array.value+token[1], ","
		}
	}
	taken, _ := take(d.Values, path)
	content, _ := taken[path[len(path)-1]].([]any)
	content = slices.Clone(content)
	var quoted []string
	for _, item := range items {
		content, quoted = append(content, item), append(quoted, string(String(item)))
	}
	closing := d.lineStart(array.end - 1)
	if closing < last || len(bytes.TrimSpace(d.text[closing:array.end-1])) > 0 {
		text := strings.TrimSpace(comma + " " + strings.Join(quoted, ", "))
		return d.apply(path, render(content), splice{last, last, text})
	}
	// The bracket has a line of its own, so each item gets one.
	indent := d.indent(last)
	if last <= d.lineEnd(array.value) {
		indent += "  "
	}
	if d.text[d.nextToken(last)] == ',' {
		comma = ""
	}
	lines := indent + strings.Join(quoted, ","+d.newline()+indent) + "," + d.newline()
	return d.apply(path, render(content), splice{last, last, comma}, splice{closing, closing, lines})
}
