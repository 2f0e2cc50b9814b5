package outputschema

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
)

func (m *meeting) typeFits() bool {
	named, has := m.keywords["type"]
	names, several := named.([]any)
	if !several {
		names = []any{named}
	}
	return !has || slices.ContainsFunc(names, func(name any) (is bool) {
		switch number, isNumber := m.value.(float64); as[string](m.run, name) {
		case "null":
			is = m.value == nil
		case "boolean":
			_, is = m.value.(bool)
		case "number":
			is = isNumber
		case "integer":
			is = isNumber && number == math.Trunc(number)
		case "string":
			_, is = m.value.(string)
		case "array":
			_, is = m.value.([]any)
		case "object":
			_, is = m.value.(object)
		default:
			m.gaveUp = true
		}
		return is
	})
}

// canonical is the same for equal values.
func (r *run) canonical(value any) string {
	if !r.spend(0) {
		return ""
	} else if value == 0.0 {
		return "0" // also for -0
	}
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

func (m *meeting) equals() {
	if only, has := m.keywords["const"]; has {
		m.need(m.canonical(only) == m.canonical(m.value), "const")
	}
	choices, has := keyword[[]any](m, "enum")
	if !has || !m.need(len(choices) > 0, "enum") {
		return
	}
	set := m.enums[&choices[0]]
	if set == nil {
		if set = m.set(choices); !m.gaveUp {
			m.enums[&choices[0]] = set
		}
	}
	m.need(set[m.canonical(m.value)], "enum")
}

func (r *run) set(values []any) map[string]bool {
	set := map[string]bool{}
	for _, value := range values {
		set[r.canonical(value)] = true
	}
	return set
}

func (m *meeting) combines() {
	all, _ := keyword[[]any](m, "allOf")
	for i := 0; i < len(all) && !m.gaveUp; i++ {
		m.take(m.try(all[i]))
	}
	m.choose("anyOf")
	m.choose("oneOf")
	if schema, has := m.keywords["not"]; has {
		m.branched = true
		m.need(m.try(schema).faults != nil, "not")
	}
	if schema, has := m.keywords["if"]; has {
		m.branched = true
		branch := "else"
		if tried := m.try(schema); tried.faults == nil {
			m.take(tried)
			branch = "then"
		}
		if schema, has := m.keywords[branch]; has {
			m.take(m.try(schema))
		}
	}
}

// choose gives the faults of every branch if none fits: an edit may be taken back to fit any.
func (m *meeting) choose(name string) {
	branches, has := keyword[[]any](m, name)
	m.branched = m.branched || has && name == "oneOf"
	var faults []Fault
	fitting := 0
	m.gaveUp = m.gaveUp || has && len(branches) == 0
	for i := 0; i < len(branches) && !m.gaveUp; i++ {
		if tried := m.try(branches[i]); tried.faults == nil {
			m.take(tried)
			fitting++
		} else {
			faults = append(faults, tried.faults...)
		}
	}
	if fitting == 0 {
		m.faults = append(m.faults, faults...)
	}
	m.need(fitting <= 1 || name == "anyOf", name)
}

// bounds holds a number or a size to a pair of keywords.
func (m *meeting) bounds(size float64, least, most string) {
	if bound, has := keyword[float64](m, least); has && size < bound {
		fault := Fault{Keyword: least}
		if least == "minItems" {
			fault.MinItems = int(min(bound, math.MaxInt32))
		}
		m.fail(fault)
	}
	bound, has := keyword[float64](m, most)
	m.need(!has || size <= bound, most)
}

func (m *meeting) number(value float64) {
	m.bounds(value, "minimum", "maximum")
	// In draft 4 these are flags on the two above.
	if least := m.keywords["exclusiveMinimum"]; least != nil && least != false {
		m.need(least == true && value != m.keywords["minimum"] || least != true && value > as[float64](m.run, least),
			"exclusiveMinimum")
	}
	if most := m.keywords["exclusiveMaximum"]; most != nil && most != false {
		m.need(most == true && value != m.keywords["maximum"] || most != true && value < as[float64](m.run, most),
			"exclusiveMaximum")
	}
	if step, has := keyword[float64](m, "multipleOf"); has {
		const rounding = 1e-14 // of a step such as 0.01, which no float is
		times := value / step
		m.gaveUp = m.gaveUp || step <= 0
		m.need(math.Mod(value, step) == 0 ||
			step != math.Trunc(step) && math.Abs(times-math.Round(times)) <= rounding*math.Abs(times), "multipleOf")
	}
}

func (m *meeting) list(items []any) {
	m.bounds(float64(len(items)), "minItems", "maxItems")
	if unique, _ := keyword[bool](m, "uniqueItems"); unique && m.spend(len(items)) {
		m.need(len(m.set(items)) == len(items), "uniqueItems")
	}
	all := func(yield func(string, any) bool) {
		for i := 0; i < len(items) && yield(strconv.Itoa(i), items[i]); {
			i++
		}
	}
	own, others := len(m.evaluated), "additionalItems"
	first, isTuple := m.keywords["items"].([]any)
	if !isTuple {
		first, _ = keyword[[]any](m, "prefixItems")
		others = "items"
	}
	for i := 0; i < min(len(first), len(items)) && !m.gaveUp; i++ {
		m.evaluate(strconv.Itoa(i), first[i], items[i])
	}
	m.rest(others, own, all)
	if schema, has := m.keywords["contains"]; has {
		m.branched = m.branched || m.keywords["maxContains"] != nil
		before := len(m.evaluated)
		for key, item := range all {
			if !m.gaveUp && m.inside(key, schema, item) == nil {
				m.evaluated = append(m.evaluated, key)
			}
		}
		m.need(len(m.evaluated) > before || m.keywords["minContains"] != nil, "contains")
		m.bounds(float64(len(m.evaluated)-before), "minContains", "maxContains")
	}
	m.rest("unevaluatedItems", 0, all)
}

func (m *meeting) members(members object) {
	m.bounds(float64(len(members)), "minProperties", "maxProperties")
	required, _ := keyword[[]any](m, "required")
	m.require("required", required, members)
	for _, name := range [...]string{"dependencies", "dependentRequired", "dependentSchemas"} {
		needs, _ := keyword[object](m, name)
		for key, need := range needs {
			if _, has := members[key]; !m.spend(1) || !has {
				continue
			} else if keys, listed := need.([]any); listed {
				m.require(name, keys, members)
			} else {
				m.take(m.try(need))
			}
		}
	}
	named, _ := keyword[object](m, "properties")
	patterned, _ := keyword[object](m, "patternProperties")
	m.branched = m.branched || patterned != nil
	own := len(m.evaluated)
	for key, value := range members {
		if !m.spend(0) {
			return
		}
		if schema, has := named[key]; has {
			m.evaluate(key, schema, value)
		}
		for pattern, schema := range patterned {
			if m.matches(pattern, key) {
				m.evaluate(key, schema, value)
			}
		}
		if schema, has := m.keywords["propertyNames"]; has {
			m.need(m.check(schema, key, m.base).faults == nil, "propertyNames")
		}
	}
	m.rest("additionalProperties", own, maps.All(members))
	m.rest("unevaluatedProperties", 0, maps.All(members))
}

func (m *meeting) require(keyword string, keys []any, members object) {
	for _, key := range keys {
		if _, has := members[as[string](m.run, key)]; !has && !m.gaveUp {
			m.fail(Fault{Keyword: keyword, Missing: as[string](m.run, key)})
		}
	}
}
