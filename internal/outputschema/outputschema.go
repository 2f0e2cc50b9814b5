// Package outputschema checks a result against a schema that a server wrote, at a bounded cost and
// without loading anything that the schema refers to.
package outputschema

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/mcpguard/mcpguard/internal/limits"
)

// Cut is in every string that mcpguard has cut short. Such a string fails any pattern, format or
// encoding, since a client may know one that we do not.
const Cut = "[mcpguard cut "

// Fault is one way in which a value breaks a schema. Only Path quotes the value.
type Fault struct {
	Path     []string // keys and indexes
	Keyword  string
	Missing  string // the key that is required there
	MinItems int
}

// Check returns the faults of a JSON value. It is not checked if the schema is invalid, refers to
// another document, or passes a limit.
func Check(schema, value []byte) (faults []Fault, checked bool) {
	if len(schema) > limits.SchemaBytes || len(value) > limits.SchemaResultBytes {
		return nil, false
	}
	c := cached(schema)
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { _ = recover() }() // how spend stops the validator; checked is still false
	if !c.tried {
		c.tried = true
		c.compile(schema)
	}
	instance, ok := decode(value)
	if c.schema == nil || !ok {
		return nil, false
	}
	c.start()
	if failure, failed := c.schema.Validate(instance).(*jsonschema.ValidationError); failed { //nolint:errorlint // never wrapped
		faults = leaves(nil, failure)
	}
	return faults, faults == nil || !c.guessed || !c.branches
}

var cache struct {
	sync.Mutex
	schemas map[string]*compiled
	bytes   int
}

func cached(schema []byte) *compiled {
	cache.Lock()
	defer cache.Unlock()
	c := cache.schemas[string(schema)]
	if c == nil {
		if cache.bytes += len(schema); cache.schemas == nil || cache.bytes > limits.SchemaCacheBytes {
			cache.schemas, cache.bytes = map[string]*compiled{}, len(schema)
		}
		c = new(compiled)
		cache.schemas[string(schema)] = c
	}
	return c
}

type compiled struct {
	mu           sync.Mutex
	tried        bool
	schema       *jsonschema.Schema
	branches     bool // a pattern that matches too much could make a value fail
	instructions int

	// Of the run in progress.
	steps    int
	deadline time.Time
	guessed  bool // a pattern that Go cannot read was taken to match
}

func (c *compiled) start() {
	c.steps, c.deadline, c.guessed = 0, time.Now().Add(limits.SchemaTime), false
}

// spend stops a run that is over its budget. The library has no other way out, and a few nested
// references can make it take years.
func (c *compiled) spend(steps int) {
	if c.steps += steps; c.steps > limits.SchemaSteps || time.Now().After(c.deadline) {
		panic("over budget")
	}
}

func (c *compiled) compile(schema []byte) {
	const address = "mcpguard:///output"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default reads files
	compiler.UseRegexpEngine(c.pattern)
	compiler.AssertVocabs()
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{URL: "mcpguard:///meter", Compile: c.meter})
	c.start()
	if document, ok := decode(schema); ok && compiler.AddResource(address, document) == nil {
		c.schema, _ = compiler.Compile(address)
	}
}

// meter is part of every subschema.
type meter struct {
	*compiled
	formed bool // a string here has a form that a cut would break
}

func (c *compiled) meter(_ *jsonschema.CompilerContext, keywords map[string]any) (jsonschema.SchemaExt, error) {
	c.spend(1)
	c.branches = c.branches || keywords["oneOf"] != nil || keywords["not"] != nil || keywords["if"] != nil || keywords["patternProperties"] != nil
	return meter{c, keywords["pattern"] != nil || keywords["format"] != nil || keywords["contentEncoding"] != nil}, nil
}

func (m meter) Validate(context *jsonschema.ValidatorContext, value any) {
	steps := 1
	switch value := value.(type) {
	case []any:
		steps += len(value) // items that fail on their type reach no meter
	case map[string]any:
		steps += len(value)
	case string:
		if m.formed && strings.Contains(value, Cut) {
			context.AddError(&kind.Format{})
		}
	}
	m.spend(steps)
}

func leaves(faults []Fault, failure *jsonschema.ValidationError) []Fault {
	for _, cause := range failure.Causes {
		faults = leaves(faults, cause)
	}
	if len(failure.Causes) > 0 {
		return faults
	}
	fault := Fault{Path: failure.InstanceLocation, Keyword: "schema"}
	if keywords := failure.ErrorKind.KeywordPath(); len(keywords) > 0 {
		fault.Keyword = keywords[0]
	}
	missing := []string{""}
	switch broken := failure.ErrorKind.(type) {
	case *kind.Required:
		missing = broken.Missing
	case *kind.MinItems:
		fault.MinItems = broken.Want
	}
	for _, fault.Missing = range missing {
		faults = append(faults, fault)
	}
	return faults
}

func decode(text []byte) (any, bool) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	return value, err == nil && modest(value, 0)
}

// modest is false for what makes a single step slow: the library computes 1e999999 in full, and
// copies a path at each level.
func modest(value any, depth int) bool {
	ok := depth <= 64
	switch value := value.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		return len(value) <= 400 && len(strings.TrimLeft(exponent, "+-")) <= 3
	case []any:
		for _, item := range value {
			ok = ok && modest(item, depth+1)
		}
	case map[string]any:
		for _, member := range value {
			ok = ok && modest(member, depth+1)
		}
	}
	return ok
}
