package outputschema

import (
	"iter"
	"net/url"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// run is the check of one value.
type run struct {
	*document
	path         []string
	depth, steps int
	deadline     time.Time
	gaveUp       bool

	guessed  bool // a pattern that Go cannot read was taken to match
	branched bool // so that a match too many could make a value fail
}

// spend reports whether the run goes on. A few nested references could make it take years.
func (r *run) spend(steps int) bool {
	r.steps += steps
	r.gaveUp = r.gaveUp || r.steps > limits.SchemaSteps || time.Now().After(r.deadline)
	return !r.gaveUp
}

// meeting is one subschema at work on one value.
type meeting struct {
	*run
	keywords object
	value    any
	base     *url.URL

	faults    []Fault
	evaluated []string // keys or indexes
}

func (r *run) check(schema, value any, base *url.URL) (m meeting) {
	if r.gaveUp {
		return m
	}
	keywords, isObject := schema.(object)
	m = meeting{run: r, keywords: keywords, value: value, base: r.rebase(keywords, base)}
	r.depth++
	defer func() {
		if r.depth--; !r.spend(0) {
			m.faults, m.evaluated = nil, nil // or each level would copy them
		}
	}()
	r.gaveUp = r.gaveUp || r.depth > limits.SchemaDepth || keywords["$dynamicRef"] != nil ||
		keywords["$recursiveRef"] != nil
	if !r.spend(1) {
		return m
	}
	if !isObject {
		m.need(as[bool](r, schema), "schema")
		return m
	}
	if ref, has := keyword[string](&m, "$ref"); has {
		to := r.follow(ref, m.base)
		if r.gaveUp = r.gaveUp || to.schema == nil; !r.gaveUp {
			m.take(r.check(to.schema, value, to.base))
		}
		if r.old {
			return m
		}
	}
	if !m.need(m.typeFits(), "type") {
		return m
	}
	m.equals()
	m.combines()
	switch value := value.(type) {
	case float64:
		m.number(value)
	case string:
		m.text(value)
	case []any:
		m.list(value)
	case object:
		m.members(value)
	}
	return m
}

// as gives up at a part of the schema that is not of its kind.
func as[T any](r *run, part any) T {
	typed, is := part.(T)
	r.gaveUp = r.gaveUp || !is
	return typed
}

func keyword[T any](m *meeting, name string) (none T, has bool) {
	if part, has := m.keywords[name]; has {
		return as[T](m.run, part), true
	}
	return none, false
}

func (m *meeting) need(holds bool, keyword string) bool {
	if !holds {
		m.fail(Fault{Keyword: keyword})
	}
	return holds
}

func (m *meeting) fail(fault Fault) {
	fault.Path = slices.Clone(m.path)
	if m.spend(1 + len(m.path)/8) {
		m.faults = append(m.faults, fault)
	}
}

// take counts what another subschema made of the same value.
func (m *meeting) take(other meeting) {
	m.faults, m.evaluated = append(m.faults, other.faults...), append(m.evaluated, other.evaluated...)
}

func (m *meeting) try(schema any) meeting { return m.check(schema, m.value, m.base) }

// inside checks an item or a member.
func (m *meeting) inside(key string, schema, value any) []Fault {
	m.path = append(m.path, key)
	defer func() { m.path = m.path[:len(m.path)-1] }()
	return m.check(schema, value, m.base).faults
}

func (m *meeting) evaluate(key string, schema, value any) {
	m.faults, m.evaluated = append(m.faults, m.inside(key, schema, value)...), append(m.evaluated, key)
}

// rest applies a keyword, if it is there, to what has not been evaluated since the first `from`.
// To have too much is the container's fault.
func (m *meeting) rest(keyword string, from int, all iter.Seq2[string, any]) {
	schema, has := m.keywords[keyword]
	if !has {
		return
	}
	done := map[string]bool{}
	for _, key := range m.evaluated[from:] {
		done[key] = true
	}
	for key, value := range all {
		switch {
		case done[key]:
		case m.gaveUp, !m.need(schema != false, keyword):
			return
		default:
			m.evaluate(key, schema, value)
		}
	}
}
