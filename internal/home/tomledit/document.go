// Package tomledit reads a TOML file, and changes one key of it while every other byte stays.
package tomledit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Document is a parsed file. Paths into it are keys, with an array's items numbered from "0".
type Document struct {
	// Values is the content, as go-toml decodes it.
	Values map[string]any

	encoding Encoding
	text     []byte
	entries  []entry // in file order
}

type role int

const (
	header     role = iota // [a.b] or [[a.b]]
	pair                   // a = 1, on a line of its own
	inlinePair             // a = 1, inside braces
	item                   // of an array
)

// entry is where the text defines a path.
type entry struct {
	role              role
	path              []string
	start, value, end int // offsets; a header ends with its key, and an item has only a start
	inlineTable       bool
	previous          int // where the inline pair before this one ends, or 0
}

// SyntaxError says where a file stops being TOML. It quotes nothing, since a line may hold a credential.
type SyntaxError struct {
	Line   int
	Reason string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Parse reads UTF-8, or UTF-16 with a byte order mark. Its error is a *SyntaxError.
func Parse(file []byte) (*Document, error) {
	text, encoding, err := DecodeText(file)
	if err != nil {
		return nil, err
	}
	d := &Document{Values: map[string]any{}, encoding: encoding, text: text}
	if err := d.index(); err != nil {
		return nil, err
	}
	if err := toml.Unmarshal(text, &d.Values); err != nil {
		return nil, explain(err, text)
	}
	return d, nil
}

var inEscape = textutil.LazyRegexp(`\\([uUx][[:xdigit:]]*.?)?$`)

// explain rewords the parser's error, whose own text can hold part of a value.
func explain(err error, text []byte) *SyntaxError {
	line, column, repeated := 1, 1, false
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column = located.Position()
		repeated = located.Key() != nil // the error of a token has none
	}
	advice := `check the quotes, commas and brackets; a line is [table] or key = "text"`
	lines := strings.Split(string(text), "\n")
	content := strings.TrimSuffix(lines[min(line, len(lines))-1], "\r")
	switch {
	case repeated:
		advice = "this key or table is defined twice; keep one"
	case inEscape().MatchString(content[:min(column, len(content))]):
		advice = `a backslash starts an escape between double quotes; write paths in single quotes, as in 'C:\tools'`
	case strings.Contains(content, "\r"):
		advice = "a line ends in a lone CR; save the file with LF or CRLF"
	case strings.ContainsAny(content, "\u00a0\u200b\ufeff“”‘’"):
		advice = "the line has a curly quote or an unusual space, as pasted text often does; type it again"
	}
	return &SyntaxError{line, fmt.Sprintf("not valid TOML at column %d: %s", column, advice)}
}

// Line is the line that defines path or, if none does, as much of path as the file has.
func (d *Document) Line(path ...string) int {
	at, longest := 0, 0
	for _, e := range d.entries {
		if count := shared(path, e.path); count > longest {
			at, longest = e.start, count
		}
	}
	return lineAt(d.text, at)
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

// index lists the entries up to the first syntax error, which is left for the decoder to report.
func (d *Document) index() error {
	var (
		parser unstable.Parser
		table  []string
		arrays = map[string]int{} // the items so far of each [[array]]
	)
	parser.Reset(d.text)
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			if err := d.indexPair(node, entry{role: pair, path: table}); err != nil {
				return err
			}
			continue
		}
		keys, start, end := keysOf(node)
		if err := d.checkLimits(keys, start); err != nil {
			return err
		}
		table = nil
		id := ""
		for i, key := range keys {
			table, id = append(table, key), id+strconv.Quote(key)
			if node.Kind == unstable.ArrayTable && i == len(keys)-1 {
				arrays[id]++
			}
			if count := arrays[id]; count > 0 {
				table, id = append(table, strconv.Itoa(count-1)), id+strconv.Itoa(count)
			}
		}
		d.entries = append(d.entries, entry{role: header, path: table, start: start, end: end})
	}
	return nil
}

// indexPair completes e, which comes with the path of the table around it.
func (d *Document) indexPair(node *unstable.Node, e entry) error {
	keys, start, keyEnd := keysOf(node)
	e.path = slices.Concat(e.path, keys)
	e.start, e.end = start, endOf(node)
	e.value = len(d.text) - len(bytes.TrimLeft(d.text[keyEnd:], " \t="))
	e.inlineTable = node.Value().Kind == unstable.InlineTable
	return d.indexValue(node.Value(), e)
}

func (d *Document) indexValue(node *unstable.Node, e entry) error {
	if err := d.checkLimits(e.path, e.start); err != nil {
		return err
	}
	d.entries = append(d.entries, e)
	previous := 0
	for i, children := 0, node.Children(); children.Next(); i++ {
		var err error
		if child := children.Node(); node.Kind == unstable.InlineTable {
			err = d.indexPair(child, entry{role: inlinePair, path: e.path, previous: previous})
			previous = endOf(child)
		} else {
			path := append(slices.Clip(e.path), strconv.Itoa(i))
			err = d.indexValue(child, entry{role: item, path: path, start: max(e.start, int(child.Raw.Offset))})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Document) checkLimits(path []string, at int) error {
	if len(path) > limits.TOMLNesting {
		return &SyntaxError{lineAt(d.text, at), fmt.Sprintf("nested more than %d deep", limits.TOMLNesting)}
	}
	if len(d.entries) >= limits.TOMLEntries {
		return &SyntaxError{
			lineAt(d.text, at), fmt.Sprintf("more than %d keys and list items; shorten the file", limits.TOMLEntries),
		}
	}
	return nil
}

func keysOf(node *unstable.Node) (keys []string, start, end int) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		if keys == nil {
			start = int(part.Raw.Offset)
		}
		keys, end = append(keys, string(part.Data)), endOf(part)
	}
	return keys, start, end
}

func endOf(node *unstable.Node) int { return int(node.Raw.Offset + node.Raw.Length) }

// Encoding is a file's first two bytes, by which an edit keeps its byte order mark.
type Encoding string

var encodings = map[Encoding]encoding.Encoding{
	"\xef\xbb": unicode.UTF8BOM,
	"\xff\xfe": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

// DecodeText is disk.Text for a file that will be written again. It refuses what Encode could not give back.
func DecodeText(file []byte) ([]byte, Encoding, error) {
	text, found := disk.Text(file), Encoding(file[:min(len(file), 2)])
	line := 0
	for content := range bytes.Lines(text) {
		line++
		if bytes.IndexByte(content, 0) >= 0 || !utf8.Valid(content) {
			return nil, "", &SyntaxError{line, "not UTF-8 text; save the file as UTF-8"}
		}
	}
	if !bytes.Equal(found.Encode(text), file) {
		return nil, "", &SyntaxError{1, "damaged UTF-16 text; save the file as UTF-8"}
	}
	return text, found, nil
}

// Encode undoes DecodeText.
func (e Encoding) Encode(text []byte) []byte {
	encoded, _ := cmp.Or(encodings[e], encoding.Nop).NewEncoder().Bytes(text) // each holds every character
	return encoded
}
