package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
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
		cache.bytes += len(schema)
		if cache.schemas == nil || cache.bytes > limits.SchemaCacheBytes {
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
	compiler.RegisterVocabulary(&jsonschema.Vocabulary{URL: "mcpguard:///meter",
		Compile: func(at *jsonschema.CompilerContext, keywords map[string]any) (jsonschema.SchemaExt, error) {
			c.spend(1)
			c.branches = c.branches || keywords["oneOf"] != nil || keywords["not"] != nil || keywords["if"] != nil ||
				keywords["patternProperties"] != nil
			formed[at.Enqueue(nil)] = keywords["pattern"] != nil || keywords["format"] != nil ||
				keywords["contentEncoding"] != nil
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

func (c *compiled) start() {
	c.steps, c.deadline, c.guessed = 0, time.Now().Add(limits.SchemaTime), false
}

// spend stops a run that is over its budget. The library has no other way out, and a few nested
// references can make it take years.
func (c *compiled) spend(steps int) {
	c.steps += steps
	if c.steps > limits.SchemaSteps || time.Now().After(c.deadline) {
		panic("over budget")
	}
}

// meter makes a subschema pay before it works, through its format, which the library tries first
// but for type, enum and const. If it is formed, a string that was cut fails it.
func (c *compiled) meter(s *jsonschema.Schema, formed bool) {
	if s.Enum != nil || s.Const != nil {
		s.AllOf = append(s.AllOf, &jsonschema.Schema{
			DraftVersion: s.DraftVersion, Location: s.Location, Enum: s.Enum, Const: s.Const,
		})
		s.Enum, s.Const = nil, nil
	}
	if s.UniqueItems {
		s.UniqueItems, s.Extensions = false, append(s.Extensions, unique{})
	}
	format, own := s.Format, 1+len(s.AllOf)+len(s.AnyOf)+len(s.OneOf)+len(s.Required)
	s.Format = &jsonschema.Format{Validate: func(value any) error {
		items, _ := value.([]any)
		members, _ := value.(map[string]any)
		c.spend(own + len(items) + len(members))
		if text, _ := value.(string); formed && strings.Contains(text, CutMark) {
			return errors.New("it was cut")
		}
		// The library would compile a result's own expression, at any cost.
		if format == nil || format.Name == "regex" {
			return nil
		}
		return format.Validate(value)
	}}
}

// unique is uniqueItems in linear time. The library compares every pair of items that hash alike.
type unique struct{}

func (unique) Validate(context *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen := map[string]bool{}
	for _, item := range items {
		text, _ := json.Marshal(item)
		seen[string(text)] = true
	}
	if len(seen) < len(items) {
		context.AddError(&kind.UniqueItems{})
	}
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

// pattern is a schema's regular expression. One that Go cannot read, such as zod's for an e-mail
// address, matches everything.
type pattern struct {
	*compiled
	source string
	regexp *regexp.Regexp
}

func (c *compiled) pattern(source string) (jsonschema.Regexp, error) {
	c.spend(1)
	p := &pattern{compiled: c, source: source}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err == nil && c.instructions+size(tree) <= limits.SchemaPatterns {
		c.instructions += size(tree)
		p.regexp, _ = regexp.Compile(source)
		cache.Lock()
		defer cache.Unlock()
		cache.bytes += size(tree)
	}
	return p, nil
}

// size is about the number of instructions that an expression compiles to.
func size(tree *syntax.Regexp) int {
	total := 1 + len(tree.Rune)
	for _, part := range tree.Sub {
		total += size(part)
	}
	return total * max(1, tree.Min, tree.Max)
}

func (p *pattern) String() string { return p.source }

func (p *pattern) MatchString(text string) bool {
	p.spend(1)
	if p.regexp == nil {
		p.guessed = true
		return true
	}
	return p.regexp.MatchReader(metered{strings.NewReader(text), p.compiled})
}

// metered lets a long match be stopped.
type metered struct {
	text *strings.Reader
	run  *compiled
}

func (m metered) ReadRune() (r rune, size int, err error) {
	if m.text.Len()%64 < 4 {
		m.run.spend(0)
	}
	return m.text.ReadRune()
}
