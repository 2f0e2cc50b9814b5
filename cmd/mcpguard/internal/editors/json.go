package editors

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"text/scanner"

	"github.com/tailscale/hujson"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// jsonDocument is JSON with comments and trailing commas. Its text and tree never change: an entry
// that is edited gets a text of its own, so that the cost of an edit is that of the entry.
type jsonDocument struct {
	encoding tomledit.Encoding
	text     []byte
	root     hujson.Value
	newlines []int
	members  map[*hujson.Value]map[string]*hujson.Value // of the objects looked into so far
	edited   map[*hujson.Value]string
}

func parseJSON(content []byte) (*jsonDocument, error) {
	text, encoding, err := tomledit.DecodeText(content)
	if err != nil {
		return nil, err
	}
	d := &jsonDocument{
		encoding: encoding, text: text, members: map[*hujson.Value]map[string]*hujson.Value{},
		edited: map[*hujson.Value]string{},
	}
	for at, c := range text {
		if c == '\n' {
			d.newlines = append(d.newlines, at)
		}
	}
	// hujson recurses, and spends a hundred bytes on each value, so the limits come first.
	depth, values, empty := 0, 0, true
	for at, token := range tokens(text) {
		switch token[0] {
		case '{', '[':
			depth, values = depth+1, values+1
		case '}', ']':
			depth--
		case ',':
			values++
		}
		empty = empty && isComment(token)
		if depth > limits.Nesting || values > limits.EditorValues {
			return nil, fmt.Errorf("line %d: nested more than %d deep, or more than %d values; shorten the file",
				d.lineAt(at), limits.Nesting, limits.EditorValues)
		}
	}
	// It also wants a newline after a last comment, and a value.
	ending := "\n"
	if empty {
		ending = "\n{}"
	}
	d.root, err = hujson.Parse(append(slices.Clip(text), ending...))
	if err != nil {
		line := 1
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &line) // the rest of its message quotes the file
		return nil, fmt.Errorf("line %d: not valid JSON; check the quotes, commas and brackets",
			min(line, d.lineAt(len(text))))
	}
	return d, nil
}

// tokens yields each string and comment, and each other character that is not space, with its offset.
// It reads a broken file too, for which hujson has no tree.
func tokens(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		s := new(scanner.Scanner).Init(bytes.NewReader(text))
		s.Mode, s.Error = scanner.ScanStrings|scanner.ScanComments, func(*scanner.Scanner, string) {}
		for s.Scan() != scanner.EOF {
			if !yield(s.Offset, bytes.TrimSuffix(text[s.Offset:s.Pos().Offset], []byte("\r"))) {
				return
			}
		}
	}
}

func isComment(token []byte) bool { return len(token) > 1 && token[0] == '/' }

func (d *jsonDocument) lineAt(offset int) int {
	before, _ := slices.BinarySearch(d.newlines, offset)
	return before + 1
}

func nameOf(member *hujson.ObjectMember) string { return member.Name.Value.(hujson.Literal).String() }

// find returns nil if there is nothing at path.
func (d *jsonDocument) find(path []string) (*hujson.Value, error) {
	node := &d.root
	for _, key := range path {
		members, err := d.index(node)
		node = members[key]
		if node == nil {
			return nil, err
		}
	}
	return node, nil
}

func (d *jsonDocument) index(node *hujson.Value) (map[string]*hujson.Value, error) {
	if members, ok := d.members[node]; ok || node.Value.Kind() == 'n' {
		return members, nil
	}
	object, ok := node.Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("line %d: an object in braces belongs here", d.lineAt(node.StartOffset))
	}
	members := map[string]*hujson.Value{}
	for i := range object.Members {
		member := &object.Members[i]
		name := nameOf(member)
		if members[name] != nil {
			return nil, fmt.Errorf("line %d: this key is there twice; keep one", d.lineAt(member.Name.StartOffset))
		}
		members[name] = &member.Value
	}
	d.members[node] = members
	return members, nil
}

func (d *jsonDocument) keys(path ...string) ([]string, error) {
	node, err := d.find(path)
	if node == nil {
		return nil, err
	}
	members, err := d.index(node)
	keys := make([]string, len(members))
	for i := range keys {
		keys[i] = nameOf(&node.Value.(*hujson.Object).Members[i])
	}
	return keys, err
}

func (d *jsonDocument) line(path ...string) int {
	if node, _ := d.find(path); node != nil {
		return d.lineAt(node.StartOffset)
	}
	return 0
}

func (d *jsonDocument) value(path ...string) (any, error) {
	node, err := d.find(path)
	if node == nil {
		return nil, err
	}
	if text, ok := d.edited[node]; ok {
		return decodeText(text)
	}
	return decodeStrictly(node)
}

func decodeText(text string) (any, error) {
	node, err := hujson.Parse([]byte(text))
	if err != nil {
		return nil, errHarm
	}
	return decodeStrictly(&node)
}

func decodeStrictly(node *hujson.Value) (any, error) {
	repeated := false
	value := decode(node, &repeated)
	if repeated {
		return value, errRepeated
	}
	return value, nil
}

func decode(node *hujson.Value, repeated *bool) any {
	switch value := node.Value.(type) {
	case *hujson.Object:
		members := table{}
		for i := range value.Members {
			members[nameOf(&value.Members[i])] = decode(&value.Members[i].Value, repeated)
		}
		*repeated = *repeated || len(members) < len(value.Members)
		return members
	case *hujson.Array:
		items := make([]any, len(value.Elements))
		for i := range items {
			items[i] = decode(&value.Elements[i], repeated)
		}
		return items
	case hujson.Literal:
		switch value.Kind() {
		case '"':
			return value.String()
		case '0':
			return json.Number(value)
		case 't', 'f':
			return value.Bool()
		}
	}
	return nil
}
