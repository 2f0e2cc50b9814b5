package editors

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
)

func (d *jsonDocument) textOf(node *hujson.Value) string {
	if text, ok := d.edited[node]; ok {
		return text
	}
	return string(d.text[node.StartOffset:node.EndOffset])
}

func (d *jsonDocument) rewrite(path []string, want table) ([]tomledit.Patch, error) {
	have, err := d.value(path...)
	if err != nil {
		return nil, err
	}
	node, _ := d.find(path)
	before := d.textOf(node)
	text, style := before, d.layoutOf(node)
	for _, change := range changes(have, want) {
		text, err = style.apply(text, change)
		if err != nil {
			return nil, err
		}
	}
	if got, err := decodeText(text); err != nil || !equal(got, want) {
		return nil, errHarm
	}
	d.edited[node] = text
	return []tomledit.Patch{{Before: before, After: text}}, nil
}

func (d *jsonDocument) revert(path []string, patches []tomledit.Patch) bool {
	node, _ := d.find(path)
	if len(patches) != 1 || d.textOf(node) != patches[0].After {
		return false
	}
	d.edited[node] = patches[0].Before
	return true
}

func (d *jsonDocument) bytes() []byte {
	text, at := make([]byte, 0, len(d.text)), 0
	for _, node := range slices.SortedFunc(maps.Keys(d.edited),
		func(a, b *hujson.Value) int { return cmp.Compare(a.StartOffset, b.StartOffset) }) {
		text, at = append(append(text, d.text[at:node.StartOffset]...), d.edited[node]...), node.EndOffset
	}
	return d.encoding.Encode(append(text, d.text[at:]...))
}

// layout is how the file is written around an entry.
type layout struct {
	newline string
	step    string // one level of indentation
}

func (d *jsonDocument) layoutOf(entry *hujson.Value) layout {
	l := layout{"\n", "  "}
	if len(d.newlines) == 0 {
		return l
	}
	line := d.lineAt(entry.StartOffset) - 1
	if bytes.HasSuffix(d.text[:d.newlines[min(line, len(d.newlines)-1)]], []byte("\r")) {
		l.newline = "\r\n"
	}
	if indent, ok := indentOf(d.root.Value.(*hujson.Object).Members[0].Name.BeforeExtra); ok && indent != "" {
		l.step = indent
	}
	return l
}

// indentOf tells from the space and comments before a key whether it begins a line, and how far in.
func indentOf(extra []byte) (string, bool) {
	newline := bytes.LastIndexByte(extra, '\n')
	line := extra[newline+1:]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))]), newline >= 0
}

// breakBefore is what starts a line like the member's, or nothing if the member shares its line.
func (l layout) breakBefore(member hujson.ObjectMember) string {
	if indent, ok := indentOf(member.Name.BeforeExtra); ok {
		return l.newline + indent
	}
	return ""
}

// apply makes one change to the text of an entry.
func (l layout) apply(text string, change tomledit.Change) (string, error) {
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		return "", errHarm
	}
	node, lineBreak := &root, ""
	if strings.TrimSpace(text) == "{}" && strings.HasSuffix(text, "\n") { // a whole file, and not an entry
		lineBreak = l.newline
	}
	for depth, key := range change.Path {
		members := node.Value.(*hujson.Object).Members
		i := slices.IndexFunc(members, func(m hujson.ObjectMember) bool { return nameOf(&m) == key })
		switch {
		case i < 0:
			return l.add(text, node, lineBreak, key, change.Content), nil
		case depth < len(change.Path)-1:
			node, lineBreak = &members[i].Value, l.breakBefore(members[i])
		case change.Content == nil:
			return l.remove(text, node, i), nil
		default:
			name, value := members[i].Name, members[i].Value
			lineBreak = l.breakBefore(members[i])
			return text[:name.StartOffset] + l.comments(text[value.StartOffset:value.EndOffset], lineBreak) +
				text[name.StartOffset:value.StartOffset] + l.render(change.Content, lineBreak) +
				text[value.EndOffset:], nil
		}
	}
	return text, nil
}

// add puts a member last in an object, whose own line starts with outer.
func (l layout) add(text string, object *hujson.Value, outer, key string, content any) string {
	members := object.Value.(*hujson.Object).Members
	closing := object.EndOffset - 1
	if len(members) == 0 {
		inside := strings.TrimRight(text[object.StartOffset+1:closing], " \t\r\n")
		if inside != "" {
			outer = cmp.Or(outer, l.newline)
		}
		return text[:object.StartOffset+1] + inside + l.render(table{key: content}, outer)[1:] + text[object.EndOffset:]
	}
	last := members[len(members)-1]
	end, lineBreak := last.Value.EndOffset, l.breakBefore(last)
	tail := strings.TrimRight(text[end:closing], " \t\r\n") // a trailing comma, and comments
	if strings.Contains(tail, "//") {
		lineBreak = cmp.Or(lineBreak, l.newline)
	}
	member := cmp.Or(lineBreak, " ") + l.member(key, content, lineBreak)
	if commaAfter(text, end) >= 0 {
		return text[:end] + tail + member + "," + text[end+len(tail):]
	}
	return text[:end] + "," + tail + member + text[end+len(tail):]
}

func (l layout) remove(text string, object *hujson.Value, i int) string {
	members := object.Value.(*hujson.Object).Members
	start, end := members[i].Name.StartOffset, members[i].Value.EndOffset
	head, tail := text[:start], text[end:]
	if comma := commaAfter(text, end); comma >= 0 {
		tail = text[end:comma] + text[comma+1:]
	} else if i > 0 {
		comma = commaAfter(text, members[i-1].Value.EndOffset)
		head = text[:comma] + text[comma+1:start]
	}
	head += l.comments(text[start:end], l.breakBefore(members[i]))

	// Leave no blank line, double space or hollow braces behind.
	left, right := strings.TrimRight(head, " \t"), strings.TrimLeft(tail, " \t")
	endsLine := right[0] == '\r' || right[0] == '\n'
	switch {
	case len(members) == 1 && strings.TrimSpace(head[object.StartOffset:]) == "{" && strings.TrimSpace(tail)[0] == '}':
		return head[:object.StartOffset+1] + strings.TrimLeft(tail, " \t\r\n")
	case endsLine && strings.HasSuffix(left, "\n"):
		return strings.TrimSuffix(left[:len(left)-1], "\r") + right
	case endsLine, tail[0] == '}' && !strings.HasSuffix(left, "\n"):
		return left + right
	}
	return head + right
}

// commaAfter is the offset of the comma that follows a value, or -1.
func commaAfter(text string, end int) int {
	for at, token := range tokens([]byte(text[end:])) {
		if token[0] == ',' {
			return end + at
		}
		if !isComment(token) {
			break
		}
	}
	return -1
}

// comments rescues those in text that is about to go, each on a line.
func (l layout) comments(text, lineBreak string) string {
	var kept strings.Builder
	for _, token := range tokens([]byte(text)) {
		if isComment(token) {
			kept.WriteString(string(token) + cmp.Or(lineBreak, l.newline))
		}
	}
	return kept.String()
}

func (l layout) member(key string, content any, lineBreak string) string {
	return string(hujson.String(key)) + ": " + l.render(content, lineBreak)
}

// render writes content for a line that starts with lineBreak. Without one, it writes a single line.
func (l layout) render(content any, lineBreak string) string {
	var parts []string
	switch content := content.(type) {
	case nil:
		return "null"
	case string:
		return string(hujson.String(content))
	case []any:
		if _, ofTables := slices.Concat(content, []any{nil})[0].(table); ofTables && lineBreak != "" {
			for _, item := range content {
				parts = append(parts, lineBreak+l.step+l.render(item, lineBreak+l.step))
			}
			return "[" + strings.Join(parts, ",") + lineBreak + "]"
		}
		for _, item := range content {
			parts = append(parts, l.render(item, ""))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case table:
		if len(content) == 0 {
			return "{}"
		}
		inner := ""
		if lineBreak != "" {
			inner = lineBreak + l.step
		}
		for _, key := range keyOrder(content, nil) {
			parts = append(parts, cmp.Or(inner, " ")+l.member(key, content[key], inner))
		}
		return "{" + strings.Join(parts, ",") + cmp.Or(lineBreak, " ") + "}"
	}
	return fmt.Sprint(content)
}
