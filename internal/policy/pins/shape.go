package pins

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// types is a set of JSON types. A schema's "number" is an integer or a fraction.
type types uint8

const (
	nullType types = 1 << iota
	booleanType
	integerType
	fractionType
	stringType
	arrayType
	objectType
	anyType = objectType<<1 - 1
)

var typesByName = map[string]types{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": integerType | fractionType,
	"string": stringType, "array": arrayType, "object": objectType,
}

func (t types) String() string {
	var names []string
	for i, name := range []string{"null", "booleans", "integers", "fractions", "strings", "arrays", "objects"} {
		if t&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func typeOf(value *node) types {
	switch value.kind {
	case 'n':
		return nullType
	case '"':
		return stringType
	case '[':
		return arrayType
	case '{':
		return objectType
	case '0':
		if strings.Contains(value.literal, ".") || strings.Contains(value.literal, "e-") {
			return fractionType
		}
		return integerType
	}
	return booleanType
}

// shape is one alternative of a schema, with references and allOf folded in.
type shape struct {
	types      types
	values     map[string]types // nil for any value
	properties map[string]*node
	required   map[string]bool
	items      *node
	tuple      []*node
	fallback   *node // its default
}

func (s shape) size() int {
	return 1 + len(s.values) + len(s.properties) + len(s.required) + len(s.tuple)
}

func (s shape) item(i int) *node {
	if i < len(s.tuple) {
		return s.tuple[i]
	}
	return s.items
}

// shapes lists a schema's alternatives. within holds the schemas that led to it.
func (c *comparison) shapes(root, schema *node, within []*node) []shape {
	if schema.is('f') || slices.Contains(within, schema) || !c.spend(1+len(within), len(within)) {
		return nil
	}
	within = append(within, schema)
	own, met := c.own[schema]
	if !met {
		own = ownShape(schema)
		c.own[schema] = own
	}
	all := []shape{own}
	if ref := schema.get("$ref").text(); ref != "" && c.spend(len(ref)/8, 0) {
		all = c.both(all, c.shapes(root, resolve(root, ref), within))
	}
	for _, part := range schema.get("allOf").list() {
		all = c.both(all, c.shapes(root, part, within))
	}
	for _, union := range []string{"anyOf", "oneOf"} {
		if options := schema.get(union).list(); options != nil {
			var either []shape
			for _, option := range options {
				either = append(either, c.shapes(root, option, within)...)
			}
			all = c.both(all, either)
		}
	}
	if schema.get("nullable").is('t') {
		all = append(all, shape{types: nullType})
	}
	return all
}

func ownShape(schema *node) shape {
	s := shape{
		properties: schema.get("properties").object(), required: map[string]bool{},
		tuple: schema.get("prefixItems").list(),
	}
	s.fallback = schema.get("default")
	if items := schema.get("items"); items.is('[') {
		s.tuple = items.items
	} else {
		s.items = items
	}
	for _, name := range schema.get("required").list() {
		s.required[name.text()] = true
	}
	s.types = typesByName[schema.get("type").text()]
	for _, name := range schema.get("type").list() {
		s.types |= typesByName[name.text()]
	}
	s.types = cmp.Or(s.types, anyType)
	values := schema.get("enum").list()
	if only := schema.get("const"); only != nil {
		values = []*node{only}
	}
	if values != nil {
		s.values = map[string]types{}
		var listed types
		for _, value := range values {
			s.values[value.spelled(inData)] = typeOf(value)
			listed |= typeOf(value)
		}
		s.types &= listed
	}
	return s
}

// both is the alternatives that fit one of left and one of right.
func (c *comparison) both(left, right []shape) (all []shape) {
	for _, a := range left {
		for _, b := range right {
			copied := 1
			if a.size() > 1 { // otherwise b's maps are shared
				copied = a.size() + b.size()
			}
			if !c.spend(8*copied, 0) {
				return nil
			}
			s := shape{
				types: a.types & b.types, values: b.values, items: cmp.Or(a.items, b.items), tuple: a.tuple,
				properties: union(a.properties, b.properties), required: union(a.required, b.required),
				fallback: cmp.Or(a.fallback, b.fallback),
			}
			if a.values != nil {
				s.values = maps.Clone(a.values)
				maps.DeleteFunc(s.values, func(value string, _ types) bool {
					return b.values != nil && b.values[value] == 0
				})
			}
			if s.tuple == nil {
				s.tuple = b.tuple
			}
			all = append(all, s)
		}
	}
	return all
}

func union[V any](a, b map[string]V) map[string]V {
	if len(a) == 0 {
		return b
	}
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

// resolve follows a JSON pointer into the schema itself. Any other gives nil, which takes anything.
func resolve(root *node, ref string) *node {
	ref, _ = url.PathUnescape(ref)
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(root.list()) {
			root = root.items[i]
		} else {
			root = root.get(textutil.PointerKey(step))
		}
	}
	return root
}
