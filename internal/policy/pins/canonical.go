package pins

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// node is a JSON value read in one pass, so that depth does not multiply the cost. Nil is absent.
type node struct {
	kind    jsontext.Kind
	literal string // of a scalar, in its one spelling
	members map[string]*node
	items   []*node
}

func (n *node) is(kind jsontext.Kind) bool { return n != nil && n.kind == kind }

func (n *node) object() map[string]*node {
	if n == nil {
		return nil
	}
	return n.members
}

func (n *node) get(name string) *node { return n.object()[name] }

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func (n *node) text() string {
	if !n.is('"') {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, n.literal) // a lone surrogate reads as U+FFFD
	return string(text)
}

// parse returns nil for anything but one JSON value with no repeated key.
func parse(raw []byte) *node {
	// Lone surrogates are let in: servers that cut a description short do send them.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true))
	root := readNode(decoder)
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil
	}
	return root
}

func readNode(decoder *jsontext.Decoder) *node {
	n := &node{kind: decoder.PeekKind()}
	if n.kind != '{' && n.kind != '[' {
		raw, err := decoder.ReadValue()
		if err != nil {
			return nil
		}
		n.literal = spell(raw)
		return n
	}
	if _, err := decoder.ReadToken(); err != nil || decoder.StackDepth() > limits.Nesting {
		return nil
	}
	if n.kind == '{' {
		n.members = map[string]*node{}
	}
	for next := decoder.PeekKind(); next != '}' && next != ']'; next = decoder.PeekKind() {
		child := readNode(decoder)
		if child == nil {
			return nil
		}
		if n.kind == '[' {
			n.items = append(n.items, child)
			continue
		}
		value := readNode(decoder)
		if value == nil {
			return nil
		}
		n.members[child.text()] = value
	}
	if _, err := decoder.ReadToken(); err != nil {
		return nil
	}
	return n
}

func spell(scalar jsontext.Value) string {
	switch scalar.Kind() {
	case '"':
		if bytes.IndexByte(scalar, '\\') < 0 {
			break
		}
		if text, err := jsontext.AppendUnquote(nil, scalar); err == nil {
			return string(appendString(nil, string(text)))
		}
	case '0':
		return spellNumber(string(scalar))
	}
	return string(scalar)
}

func appendString(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // text that was unquoted is valid UTF-8
	return out
}

// spellNumber works on the digits, since floats would make two big integers equal.
func spellNumber(number string) string {
	mantissa, power, scaled := strings.Cut(strings.ToLower(number), "e")
	exponent, err := strconv.ParseInt(power, 10, 30)
	if scaled && err != nil {
		return number
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	sign := mantissa[:len(mantissa)-len(unsigned)]
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	point := len(digits) - len(fraction) + int(exponent)
	digits = strings.TrimRight(digits, "0")
	const padding = 24 // zeros that are written out
	switch {
	case digits == "":
		return "0"
	case point > len(digits)+padding || point < -padding:
		return sign + digits + "e" + strconv.Itoa(point-len(digits))
	case point >= len(digits):
		return sign + digits + strings.Repeat("0", point-len(digits))
	case point > 0:
		return sign + digits[:point] + "." + digits[point:]
	}
	return sign + "0." + strings.Repeat("0", -point) + digits
}

// place is what a value means where it stands. A list named "required" is a set only in a schema.
type place int

const (
	inData place = iota
	inDefinition
	inSchema
	inSchemaMap
	inSet
)

func (p place) member(name string) place {
	switch {
	case p == inSchemaMap, p == inDefinition && (name == "inputSchema" || name == "outputSchema"):
		return inSchema
	case p != inSchema:
		return inData
	}
	switch name {
	case "required", "enum", "type":
		return inSet
	case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas":
		return inSchemaMap
	case "default", "const", "examples":
		return inData
	}
	return inSchema
}

func (n *node) append(out []byte, at place) []byte {
	switch {
	case n == nil:
		return out
	case n.kind == '{':
		out = append(out, '{')
		for i, name := range slices.Sorted(maps.Keys(n.members)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = n.members[name].append(append(appendString(out, name), ':'), at.member(name))
		}
		return append(out, '}')
	case n.kind == '[' && at == inSet:
		items := make([]string, len(n.items))
		for i, item := range n.items {
			items[i] = item.spelled(inData)
		}
		slices.Sort(items)
		return append(out, "["+strings.Join(items, ",")+"]"...)
	case n.kind == '[':
		out = append(out, '[')
		for i, item := range n.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.append(out, at)
		}
		return append(out, ']')
	}
	return append(out, n.literal...)
}

func (n *node) spelled(at place) string { return string(n.append(nil, at)) }

func (n *node) digest(kind Kind) string {
	sum := sha256.Sum256(n.append([]byte(kind+" "), inDefinition))
	return hex.EncodeToString(sum[:])
}

// Canonical is compact JSON that is equal for two definitions that differ only in spelling and in
// order that means nothing. What is not JSON comes back as it is.
func Canonical(definition []byte) []byte {
	if root := parse(definition); root != nil {
		return root.append(nil, inDefinition)
	}
	return definition
}
