// Package outputschema tells where a tool's result breaks its output schema. It reads JSON Schema from draft 4 to 2020-12,
// less dynamic references, and numbers as floats, as clients do.
//
// A library would have to name each faulty place, stop at a budget, and cost a hook nothing at its start. None does
// all three, so the tests hold this code against one.
package outputschema

import (
	"encoding/json"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// CutMark is in every string that mcpguard has cut short. Such a string fails any pattern, format or
// encoding, since a client may know one that we do not.
const CutMark = "[mcpguard cut "

// Fault is one way in which a value breaks a schema. Only Path quotes the value.
type Fault struct {
	Path     []string // keys and indexes
	Keyword  string
	Missing  string // the key that is required there
	MinItems int
}

// Check returns the faults of a JSON value. It is not checked if it passes a limit, or meets a part of the schema
// that is invalid or refers to another document.
func Check(schema, value []byte) (faults []Fault, checked bool) {
	if len(schema) > limits.SchemaBytes || len(value) > limits.SchemaResultBytes {
		return nil, false
	}
	d := cached(schema)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.tried {
		d.tried, d.usable = true, d.read(schema)
	}
	var instance any
	if !d.usable || json.Unmarshal(value, &instance) != nil {
		return nil, false
	}
	r := run{document: d, deadline: time.Now().Add(limits.SchemaTime)}
	faults = r.check(d.root, instance, new(url.URL)).faults
	if r.gaveUp {
		return nil, false
	}
	return faults, faults == nil || !r.guessed || !r.branched
}

type object = map[string]any

// document is a schema that has been read.
type document struct {
	mu            sync.Mutex
	tried, usable bool
	root          any
	old           bool              // draft 7 or earlier
	idKey         string            // "$id", but in draft 4
	targets       map[string]target // by URL, with an anchor or none
	names         int

	patterns     map[string]*regexp.Regexp // nil for one that Go cannot read
	instructions int                       // in them all
	enums        map[*any]map[string]bool  // by the first item
}

// target is a subschema, and the URL that is in force around it.
type target struct {
	schema any
	base   *url.URL
}

var cache struct {
	sync.Mutex
	documents map[string]*document
	bytes     int
}

func cached(schema []byte) *document {
	cache.Lock()
	defer cache.Unlock()
	d := cache.documents[string(schema)]
	if d == nil {
		cache.bytes += len(schema)
		if cache.documents == nil || cache.bytes > limits.SchemaCacheBytes {
			cache.documents, cache.bytes = map[string]*document{}, len(schema)
		}
		d = new(document)
		cache.documents[string(schema)] = d
	}
	return d
}

// charge counts what a document keeps beside its text.
func charge(bytes int) {
	cache.Lock()
	defer cache.Unlock()
	cache.bytes += bytes
}

func (d *document) read(schema []byte) (usable bool) {
	if json.Unmarshal(schema, &d.root) != nil {
		return false
	}
	keywords, _ := d.root.(object)
	dialect, _ := keywords["$schema"].(string)
	dialect = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(dialect, "#"), "https://"), "http://")
	d.idKey = "$id"
	switch strings.TrimPrefix(dialect, "json-schema.org/") {
	case "draft-04/schema":
		d.old, d.idKey = true, "id"
	case "draft-06/schema", "draft-07/schema":
		d.old = true
	case "", "schema", "draft/2019-09/schema", "draft/2020-12/schema":
	default:
		return false
	}
	d.patterns, d.enums = map[string]*regexp.Regexp{}, map[*any]map[string]bool{}
	d.targets = map[string]target{"": {d.root, new(url.URL)}}
	d.index(d.root, new(url.URL))
	return d.names <= limits.SchemaNames
}

// laterKeywords mean nothing in the old drafts.
var laterKeywords = []string{
	"prefixItems", "unevaluatedItems", "unevaluatedProperties", "dependentRequired", "dependentSchemas", "minContains",
	"maxContains",
}

// index finds the subschemas that have a name.
func (d *document) index(schema any, base *url.URL) {
	if d.names > limits.SchemaNames {
		return
	}
	items, _ := schema.([]any)
	for _, item := range items {
		d.index(item, base)
	}
	keywords, _ := schema.(object)
	inner := d.rebase(keywords, base)
	if id, named := keywords[d.idKey].(string); named && strings.Trim(id, "#") != "" && (!d.old || keywords["$ref"] == nil) {
		d.name(inner, target{schema, base})
	}
	if anchor, named := keywords["$anchor"].(string); named {
		d.name(inner.ResolveReference(&url.URL{Fragment: anchor}), target{schema, base})
	}
	for i := 0; d.old && i < len(laterKeywords); i++ {
		delete(keywords, laterKeywords[i])
	}
	for keyword, value := range keywords {
		switch named, _ := value.(object); keyword {
		case "enum", "const", "default", "examples":
		case "properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies":
			for _, subschema := range named {
				d.index(subschema, inner)
			}
		default:
			d.index(value, inner)
		}
	}
}

// name makes nothing of an address that two subschemas claim, unless they are alike.
func (d *document) name(address *url.URL, t target) {
	key := address.String()
	if other, taken := d.targets[key]; taken && !reflect.DeepEqual(other.schema, t.schema) {
		t = target{}
	}
	d.targets[key], d.names = t, d.names+1
	charge(len(key))
}

// rebase is the URL that is in force inside a subschema.
func (d *document) rebase(keywords object, base *url.URL) *url.URL {
	id, _ := keywords[d.idKey].(string)
	if id == "" || d.old && keywords["$ref"] != nil || len(id) > limits.SchemaAddress {
		return base
	}
	if inner, err := base.Parse(id); err == nil && len(inner.String()) <= limits.SchemaAddress {
		return inner
	}
	return base
}

// follow finds what a reference points at. Its schema is nil if that is not in the document.
func (d *document) follow(ref string, base *url.URL) target {
	address, err := base.Parse(ref)
	if err != nil {
		return target{}
	}
	pointer, isPointer := strings.CutPrefix(address.Fragment, "/")
	if isPointer || strings.HasSuffix(ref, "#") {
		address.Fragment = ""
	}
	t := d.targets[address.String()]
	if !isPointer || t.schema == nil {
		return t
	}
	for key := range strings.SplitSeq(pointer, "/") {
		items, _ := t.schema.([]any)
		members, _ := t.schema.(object)
		t = target{members[textutil.PointerKey(key)], d.rebase(members, t.base)}
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(items) {
			t.schema = items[i]
		}
	}
	return t
}
