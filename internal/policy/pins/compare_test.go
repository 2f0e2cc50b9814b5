package pins

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestCanonical(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`{"b":1, "a":"\u00e9\/"}`, `{"a":"é/","b":1.0}`, true},
		{`[100,0.05,-0,1e40,12.5]`, `[1E+2,5e-2,0.0,10e39,125e-1]`, true},
		{`9007199254740993`, `9007199254740992`, false},
		{`[1,-1]`, `[1,1]`, false},
		{`"\ud800"`, `"\ud801"`, false},
		{`{"inputSchema":{"required":["a","b"],"properties":{"default":{"enum":[1,"x"]}}}}`, `{"inputSchema":{"required":["b","a"],"properties":{"default":{"enum":["x",1.0]}}}}`, true},
		{`{"inputSchema":{"default":{"enum":[1,2]}}}`, `{"inputSchema":{"default":{"enum":[2,1]}}}`, false},
		{`{"x":1}`, `{"x":2}`, false},
	} {
		if a, b := Canonical([]byte(c.a)), Canonical([]byte(c.b)); bytes.Equal(a, b) != c.same {
			t.Errorf("%s and %s: want same = %v", a, b, c.same)
		}
	}
}

func withProperty(schema string) []byte {
	return []byte(`{"name":"t","inputSchema":{"type":"object","properties":{"p":` + schema + `}}}`)
}

func TestBreaking(t *testing.T) {
	const ref, tree = `"$ref":"#/properties/p/$defs/d"`, `{"type":"object","properties":{"kid":{"$ref":"#/properties/p"},"v":{"type":"%s"}}}`
	const a, b = `{"properties":{"k":{"const":"a"},"x":{}}}`, `{"properties":{"k":{"const":"b"}}}`
	for _, c := range [][3]string{
		{`{"type":"string"}`, `{"type":"string","description":"d","default":"x","$schema":"s"}`, ``},
		{`{"properties":{}}`, `{"type":"object","properties":{"n":{}},"additionalProperties":false}`, ``},
		{`{"type":"integer"}`, `{"type":"number"}`, ``},
		{`{"default":true}`, `{"default":false}`, `"p" now defaults to false, not true`},
		{`{"default":true}`, `{}`, `"p" no longer defaults to true`},
		{`{"default":null}`, `{}`, ``},
		{`{"default":10}`, `{"anyOf":[{` + ref + `},{"type":"null"}],"$defs":{"d":{"default":1e1}}}`, ``},
		{`{` + ref + `,"$defs":{"d":{"default":1}}}`, `{` + ref + `,"$defs":{"d":{"default":2}}}`, `"p" now defaults to 2, not 1`},
		{`{"type":"number"}`, `{"type":"integer"}`, `"p" no longer takes fractions`},
		{`{"type":["string","null"]}`, `{"anyOf":[{"type":"null"},{"type":"string"}]}`, ``},
		{`{"type":["string","null"]}`, `{"type":"string","nullable":true}`, ``},
		{`{"anyOf":[{"type":"null"},{"type":"string"}]}`, `{"type":"string"}`, `"p" no longer takes null`},
		{`{"enum":["a","b"]}`, `{"oneOf":[{"const":"b"},{"const":"a"},{"const":"c"}]}`, ``},
		{`{"enum":["a","b"]}`, `{"enum":["a"]}`, `"p" no longer takes "b"`},
		{`{"type":"string"}`, `{"enum":["a"]}`, `"p" now takes only listed values`},
		{`{"type":"array","items":{"properties":{"x":{}}}}`, `{"type":"array","items":{"required":["y"]}}`, `"p[].y" is now required; "p[].x" was removed`},
		{`{"type":"array","items":[{"type":"number"}]}`, `{"type":"array","prefixItems":[{"type":"integer"}]}`, `"p[0]" no longer takes fractions`},
		{`{"type":"string"}`, `{"allOf":[{` + ref + `}],"$defs":{"d":{"type":"string"}}}`, ``},
		{`{` + ref + `,"$defs":{"d":{"enum":[1,2]}}}`, `{"anyOf":[{` + ref + `},{"type":"null"}],"$defs":{"d":{"enum":[1]}}}`, `"p" no longer takes 2`},
		{fmt.Sprintf(tree, "number"), fmt.Sprintf(tree, "integer"), `"p.v" no longer takes fractions; "p.kid.v" no longer takes fractions`},
		{`{"anyOf":[` + a + `,` + b + `]}`, `{"anyOf":[` + b + `,` + a + `]}`, ``},
		{`{"anyOf":[` + a + `,` + b + `]}`, `{"anyOf":[` + a + `]}`, `"p.k" no longer takes "b"`},
	} {
		got := Breaking(Tool, withProperty(c[0]), withProperty(c[1]))
		if want := set(strings.Split(c[2], "; ")); fmt.Sprint(set(strings.Split(strings.Join(got, "; "), "; "))) != fmt.Sprint(want) {
			t.Errorf("%s to %s: %q, want %s", c[0], c[1], got, c[2])
		}
	}
	got := Breaking(Prompt, []byte(`{"arguments":[{"name":"a"},{"name":"b"}]}`), []byte(`{"arguments":[{"name":"a","required":true},{"name":"c"}]}`))
	if strings.Join(got, "; ") != `"a" is now required; "b" was removed` {
		t.Errorf("prompt: %q", got)
	}
}

func TestOnlyAVastSchemaIsTooIntricate(t *testing.T) {
	var doubling, values, uses strings.Builder
	for i := range 60 {
		fmt.Fprintf(&doubling, `"%d":{"anyOf":[{"$ref":"#/properties/p/$defs/%d"},{"$ref":"#/properties/p/$defs/%[2]d"}]},`, i, i+1)
		fmt.Fprintf(&uses, `"u%d":{"anyOf":[{"$ref":"#/properties/p/$defs/zone"},{"type":"null"}]},`, i)
	}
	for i := range 600 {
		fmt.Fprintf(&values, `"Zone/%d",`, i)
	}
	for body, want := range map[string]string{
		`"$ref":"#/properties/p/$defs/0","$defs":{` + doubling.String() + `"60":{}}}`:                       "the input schema is too intricate to compare",
		`"properties":{` + uses.String() + `"z":{}},"$defs":{"zone":{"enum":[` + values.String() + `""]}}}`: "",
	} {
		if got := strings.Join(Breaking(Tool, withProperty(`{`+body), withProperty(`{"title":"x",`+body)), ""); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzDefinition(f *testing.F) {
	f.Add(withProperty(`{"anyOf":[{"$ref":"#"},{"enum":[1e2,"\ud800"]}],"items":[{}]}`), []byte(`{"name":"t","annotations":{"readOnlyHint":true}}`))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		once := Canonical(a)
		if twice := Canonical(once); !bytes.Equal(once, twice) {
			t.Fatalf("%s became %s", once, twice)
		}
		Breaking(Tool, a, b)
		if digestOf(Tool, a) != "" && parse(standIn(Tool, a, b)) == nil {
			t.Fatalf("the stand-in of %s is not JSON", a)
		}
	})
}
