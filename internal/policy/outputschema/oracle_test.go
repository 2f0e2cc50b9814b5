package outputschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// maker writes schemas and values from so few parts that they often meet.
type maker struct {
	*rand.Rand
	old bool
}

func (g maker) pick(choices string) string {
	words := strings.Fields(choices)
	return words[g.IntN(len(words))]
}

func (g maker) keyed(keys string, value func() string) string {
	var members []string
	for key := range strings.FieldsSeq(keys) {
		if g.IntN(2) == 0 {
			members = append(members, fmt.Sprintf("%q:%s", key, value()))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (g maker) list(least int, item func() string) string {
	items := make([]string, least+g.IntN(3))
	for i := range items {
		items[i] = item()
	}
	return "[" + strings.Join(items, ",") + "]"
}

func (g maker) value(depth int) string {
	inner := func() string { return g.value(depth - 1) }
	switch kind := g.IntN(5); {
	case depth > 0 && kind < 2:
		return g.keyed("a b ab", inner)
	case depth > 0 && kind == 2:
		return g.list(0, inner)
	}
	return g.pick(`null true 0 1 1.0 1.5 2 -2 "" "a" "é" "abc" "2026-01-31" "a@b.io" "https://b.io/a"`)
}

func (g maker) schema(depth int) string {
	if depth == 0 || g.IntN(12) == 0 {
		return g.pick(`true false {} {"type":"string"} {"type":"number"} {"required":["a"]} {"minItems":1}`)
	}
	inner := func() string { return g.schema(depth - 1) }
	names := "type enum const minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern " +
		"format minItems maxItems uniqueItems items contains minProperties maxProperties required properties properties " +
		"patternProperties additionalProperties propertyNames allOf anyOf oneOf not if then else $ref"
	if g.old {
		names += " additionalItems dependencies"
	} else {
		names += " prefixItems minContains maxContains dependentRequired dependentSchemas unevaluatedItems " +
			"unevaluatedProperties unevaluatedProperties"
	}
	members := map[string]string{}
	for range 1 + g.IntN(4) {
		name, part := g.pick(names), ""
		keys := func() string { return g.pick(`["a"] ["b"] ["a","ab"]`) }
		switch {
		case name == "type":
			part = g.pick(`"object" "array" "integer" ["string","null"] ["number","boolean","object"]`)
		case name == "enum":
			part = g.pick(`[1,"a"] [null,[],{}] [{"a":1},[1]]`)
		case name == "const":
			part = g.value(1)
		case name == "multipleOf":
			part = g.pick("0.5 2")
		case name == "pattern":
			part = g.pick(`"^a" "c$" "^.$"`)
		case name == "format":
			part = g.pick(`"date" "email" "uri" "made-up"`)
		case name == "uniqueItems":
			part = g.pick("true false")
		case name == "required":
			part = keys()
		case name == "$ref" && g.old: // the library heeds a const beside it, which that draft ignores
			return `{"$ref":"#/definitions/d"}`
		case name == "$ref":
			part = `"#/definitions/d"`
		case name == "dependentRequired", name == "dependencies" && g.IntN(2) == 0:
			part = g.keyed("a b", keys)
		case name == "properties", name == "patternProperties", strings.HasPrefix(name, "depend"):
			part = g.keyed("a b", inner)
		case strings.HasSuffix(name, "Of"), name == "prefixItems", name == "items" && g.old && g.IntN(2) == 0:
			part = g.list(1, inner)
		case strings.HasPrefix(name, "m"), strings.HasPrefix(name, "exclusive"):
			part = g.pick("0 1 2")
		default:
			part = inner()
		}
		members[name] = fmt.Sprintf("%q:%s", name, part)
	}
	return "{" + strings.Join(slices.Sorted(maps.Values(members)), ",") + "}"
}

func decoded(t *testing.T, text string) any {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		t.Fatal(err, text)
	}
	return value
}

// lacks lists what the library finds missing, which is what an edit is taken back by.
func lacks(failure *jsonschema.ValidationError) (places []string) {
	switch broken := failure.ErrorKind.(type) {
	case *kind.Required:
		for _, key := range broken.Missing {
			places = append(places, fmt.Sprint(failure.InstanceLocation, key, 0))
		}
	case *kind.MinItems:
		places = append(places, fmt.Sprint(failure.InstanceLocation, "", broken.Want))
	case *kind.Contains, *kind.MinContains, *kind.PropertyNames:
		return nil // ours is the container's fault
	}
	for _, cause := range failure.Causes {
		places = append(places, lacks(cause)...)
	}
	return places
}

func TestAgreesWithALibrary(t *testing.T) {
	const schemas, values = 3000, 20
	random, valid := rand.New(rand.NewPCG(1, 2)), 0 //nolint:gosec // seeded to repeat
	for i := range schemas {
		g, dialect := maker{random, i%2 == 0}, "https://json-schema.org/draft/2020-12/schema"
		if g.old {
			dialect = "http://json-schema.org/draft-07/schema#"
		}
		schema := fmt.Sprintf(`{"$schema":%q,"definitions":{"d":{"items":{"$ref":"#/definitions/d"},"maxItems":1,`+
			`"properties":{"a":%s}}},"allOf":[%s]}`, dialect, g.schema(0), g.schema(3))
		compiler := jsonschema.NewCompiler()
		if err := compiler.AddResource("test:///s", decoded(t, schema)); err != nil {
			t.Fatal(err)
		}
		oracle := compiler.MustCompile("test:///s")
		for range values {
			value := g.value(3)
			failure, failed := errors.AsType[*jsonschema.ValidationError](oracle.Validate(decoded(t, value)))
			faults, checked := Check([]byte(schema), []byte(value))
			if !checked || failed != (faults != nil) {
				t.Fatalf("%s on %s: %v %v, but the library says %v", schema, value, faults, checked, failure)
			}
			if !failed {
				valid++
				continue
			}
			for _, place := range lacks(failure) {
				if !slices.ContainsFunc(faults, func(f Fault) bool { return fmt.Sprint(f.Path, f.Missing, f.MinItems) == place }) {
					t.Fatalf("%s on %s: %v, without %s", schema, value, faults, place)
				}
			}
		}
	}
	if valid < schemas*values/4 || valid > schemas*values*3/4 {
		t.Errorf("%d of %d values were valid", valid, schemas*values)
	}
}

func FuzzCheck(f *testing.F) {
	g := maker{Rand: rand.New(rand.NewPCG(3, 4))} //nolint:gosec // likewise
	for range 20 {
		f.Add(g.schema(3), g.value(3))
	}
	f.Add(`{"$id":"a/b","$defs":{"x":{"$id":"c","$anchor":"y"}},"items":{"$ref":"c#y"},"$ref":"#/$defs/x"}`, "[1]")
	f.Fuzz(func(t *testing.T, schema, value string) {
		faults, checked := Check([]byte(schema), []byte(value))
		if opposite, too := Check([]byte(`{"not":`+schema+`}`), []byte(value)); checked && too &&
			!strings.ContainsAny(schema, `$\`) && json.Valid([]byte(schema)) && (faults == nil) == (opposite == nil) {
			t.Errorf("%s on %s: %v, and its opposite %v", schema, value, faults, opposite)
		}
	})
}
