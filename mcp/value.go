package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// Value is a JSON value inside a message. The zero Value is one that is not there.
type Value struct {
	Raw []byte
	at  int
}

// Object is a Value whose members have been found. For anything but a JSON object it is zero.
type Object struct {
	Value
	Members []Member
}

// Member is one key of an object, with its value.
type Member struct {
	Value
	key  Value
	name []byte
}

// Name is the member's key, unescaped.
func (m Member) Name() string { return string(m.name) }

// Present reports whether the value is there and is not null.
func (v Value) Present() bool { return len(v.Raw) > 0 && v.Raw[0] != 'n' }

// Text returns a string's content. A lone surrogate is not text: parsers disagree on what it is.
func (v Value) Text() (string, bool) {
	if len(v.Raw) == 0 || v.Raw[0] != '"' {
		return "", false
	}
	var small [64]byte
	text, err := jsontext.AppendUnquote(small[:0], v.Raw)
	return string(text), err == nil
}

// True reports whether the value is true.
func (v Value) True() bool { return string(v.Raw) == "true" }

var sorted = []jsontext.Options{
	jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(true), jsontext.AllowInvalidUTF8(true),
}

// Canonical is an object without spaces, its keys in order. An absent one is empty.
func (v Value) Canonical() []byte {
	if !v.Present() {
		return []byte("{}")
	}
	text, _ := jsontext.AppendFormat(nil, v.Raw, sorted...) // it has been parsed
	return text
}

// Key is equal for two ids or tokens that a peer might take for the same, and empty for a value that
// cannot be one. Numbers count as floats, since that is how most peers will echo them.
func (v Value) Key() string {
	switch jsontext.Value(v.Raw).Kind() {
	case '"':
		text, _ := v.Text()
		return `"` + text
	case '0':
		number, _ := strconv.ParseFloat(string(v.Raw), 64)
		if number == 0 {
			return "0" // also for -0
		}
		return strconv.FormatFloat(number, 'g', -1, 64)
	}
	return ""
}

// Object finds the members of an object.
func (v Value) Object() Object {
	if len(v.Raw) == 0 || v.Raw[0] != '{' {
		return Object{}
	}
	s := scan(v, lenient)
	defer s.release()
	object, _ := s.object(flat)
	return object
}

// Items returns the elements of an array, or nil for anything else.
func (v Value) Items() []Value { return v.ItemsUpTo(len(v.Raw)) }

// ItemsUpTo is Items that stops, with one item too many, at an array that has more than most.
func (v Value) ItemsUpTo(most int) []Value {
	if len(v.Raw) == 0 || v.Raw[0] != '[' {
		return nil
	}
	s := scan(v, lenient)
	defer s.release()
	items := []Value{}
	_, err := s.decoder.ReadToken()
	for err == nil && s.decoder.PeekKind() != ']' {
		var item Value
		item, err = s.value()
		items = append(items, item)
		if err == nil && len(items) > most {
			return items
		}
	}
	for err == nil && s.decoder.StackDepth() > 0 {
		_, err = s.decoder.ReadToken()
	}
	if _, after := s.decoder.ReadToken(); err != nil || !errors.Is(after, io.EOF) {
		return nil
	}
	return items
}

// Get returns the member with exactly this name.
func (o Object) Get(name string) Value {
	for i := range o.Members {
		if string(o.Members[i].name) == name {
			return o.Members[i].Value
		}
	}
	return Value{}
}

// Unambiguous fails if a key is not one of names, yet some parser would read it as one.
// Whoever acts on a key's value asks this first.
func (o Object) Unambiguous(names ...string) error {
next:
	for i := range o.Members {
		for _, name := range names {
			if string(o.Members[i].name) == name {
				continue next
			}
		}
		for _, name := range names {
			if Resembles(o.Members[i].Name(), name) {
				return fmt.Errorf("it has another spelling of the key %q", name)
			}
		}
	}
	return nil
}

var separators = strings.NewReplacer("_", "", "-", "")

// Resembles reports whether some parser could take word for name. Go's ignore case, with Unicode
// folding, and may ignore _ and -; C's stop at a NUL; some dispatchers trim.
func Resembles(word, name string) bool {
	word, _, _ = strings.Cut(word, "\x00")
	word = strings.TrimFunc(word, trimmed)
	if !strings.Contains(name, "_") {
		word = separators.Replace(word)
	}
	// .NET and Java compare in upper case, where a dotless ı is an I.
	return strings.EqualFold(word, name) || len(word) > len(name) && len(word) <= 3*len(name) &&
		strings.EqualFold(strings.ToUpper(strings.ToLower(word)), name)
}

// trimmed covers Java's trim, which takes control characters, and JavaScript's, which takes a BOM.
func trimmed(r rune) bool { return r <= ' ' || r == '\ufeff' || unicode.IsSpace(r) }

// Edit replaces one stretch of a message's bytes.
type Edit struct {
	start, end int
	text       []byte
}

// Replace is the edit that puts text, which must be JSON, in the value's place.
func (v Value) Replace(text []byte) Edit { return Edit{v.at, v.at + len(v.Raw), text} }

// Without is the edits that remove the members for which drop is true, with their commas.
func (o Object) Without(drop func(Member) bool) []Edit {
	var edits []Edit
	kept := false
	for i, member := range o.Members {
		end := member.at + len(member.Raw)
		switch {
		case !drop(member):
			kept = true
		case kept:
			previous := o.Members[i-1]
			edits = append(edits, Edit{start: previous.at + len(previous.Raw), end: end})
		case i+1 < len(o.Members):
			edits = append(edits, Edit{start: member.key.at, end: o.Members[i+1].key.at})
		default:
			edits = append(edits, Edit{start: member.key.at, end: end})
		}
	}
	return edits
}

// Apply returns the message with the edits made and every other byte as it was, parsed again so that
// what is forwarded is what was read. Edits must not overlap. With none it returns m itself.
func (m *Message) Apply(edits ...Edit) (*Message, error) {
	if len(edits) == 0 {
		return m, nil
	}
	slices.SortFunc(edits, func(a, b Edit) int { return a.start - b.start })
	out, from := make([]byte, 0, len(m.Raw)+64), 0
	for _, edit := range edits {
		out = append(append(out, m.Raw[from:edit.start]...), edit.text...)
		from = edit.end
	}
	return Parse(append(out, m.Raw[from:]...))
}

// With returns the message with one of its values set to text. That is most often what it is already.
func (m *Message) With(value Value, text []byte) (*Message, error) {
	if bytes.Equal(value.Raw, text) {
		return m, nil
	}
	return m.Apply(value.Replace(text))
}

// Rewrite is a copy of the object with each member's value passed through edit, in order. Nil leaves the member out.
func (o Object) Rewrite(edit func(name string, value []byte) []byte) []byte {
	out := append(make([]byte, 0, len(o.Raw)+64), '{')
	for _, member := range o.Members {
		if value := edit(member.Name(), member.Raw); value != nil {
			out = append(append(append(append(out, member.key.Raw...), ':'), value...), ',')
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}
