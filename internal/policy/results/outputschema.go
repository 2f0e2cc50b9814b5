package results

import (
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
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

// CheckSchema returns the faults of a JSON value. It is not checked if the schema is invalid, refers to
// another document, or passes a limit.
func CheckSchema(schema, value []byte) (faults []Fault, checked bool) {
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

func (c *compiled) compile(schema []byte) {
	const address = "mcpguard:///output"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default reads files
	compiler.UseRegexpEngine(c.pattern)
	compiler.AssertVocabs()
	// A vocabulary is shown every subschema, however it is reached.
	formed := map[*jsonschema.Schema]bool{}
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{URL: "mcpguard:///meter", Compile: func(at *jsonschema.CompilerContext, keywords map[string]any) (jsonschema.SchemaExt, error) {
		c.spend(1)
		c.branches = c.branches || keywords["oneOf"] != nil || keywords["not"] != nil || keywords["if"] != nil || keywords["patternProperties"] != nil
		formed[at.Enqueue(nil)] = keywords["pattern"] != nil || keywords["format"] != nil || keywords["contentEncoding"] != nil
		return nil, nil //nolint:nilnil // it adds no keyword
	}})
	c.start()
	if document, ok := decode(schema); ok && compiler.AddResource(address, document) == nil {
		c.schema, _ = compiler.Compile(address)
	}
	for subschema, formed := range formed {
		c.meter(subschema, formed)
	}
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
