package results

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	const draft7, zod = `"$schema":"http://json-schema.org/draft-07/schema#",`, `"pattern":"^(?!\\.).+@"`
	for _, c := range []struct{ schema, value, want string }{
		{`{"required":["a"]}`, `{"a":1}`, "[] true"},
		{`{"properties":{"l":{"items":{"required":["a"]}}}}`, `{"l":[{}]}`, "[{[l 0] required a 0}] true"},
		{`{` + draft7 + `"definitions":{"l":{"minItems":2}},"properties":{"l":{"$ref":"#/definitions/l"}}}`, `{"l":[]}`, "[{[l] minItems  2}] true"},
		{`{"pattern":"^a+$"}`, `"aa"`, "[] true"},
		{`{"pattern":"^a+$"}`, `"ab"`, "[{[] pattern  0}] true"},
		{`{` + zod + `}`, `"a@b"`, "[] true"},
		{`{` + zod + `}`, `"a@` + CutMark + `]"`, "[{[] format  0}] true"},
		{`{` + draft7 + `"format":"byte"}`, `"` + CutMark + `]"`, "[{[] format  0}] true"},
		{`{"not":{` + zod + `}}`, `"a"`, "[{[] schema  0}] false"},
		{`{"items":{"enum":[1,"a"]}}`, `[1.0,"a",2]`, "[{[2] enum  0}] true"},
		{`{` + draft7 + `"items":{"const":1}}`, `[1,2]`, "[{[1] const  0}] true"},
		{`{` + draft7 + `"format":"date"}`, `"soon"`, "[{[] format  0}] true"},
		{`{"uniqueItems":true}`, `[{"a":1,"b":2},{"a":1}]`, "[] true"},
		{`{"uniqueItems":true}`, `[{"a":1,"b":2},{"b":2,"a":1}]`, "[{[] uniqueItems  0}] true"},
		{`{"type":7}`, `1`, "[] false"},
		{`{"uniqueItems":true}`, `[1e999999,2e999999]`, "[] false"},
	} {
		if faults, checked := CheckSchema([]byte(c.schema), []byte(c.value)); fmt.Sprint(faults, checked) != c.want {
			t.Errorf("%s on %s: %v %v, want %s", c.schema, c.value, faults, checked, c.want)
		}
	}
}

func TestNothingIsLoaded(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{server.URL, "file://" + filepath.ToSlash(file), file} {
		for _, keyword := range []string{"$ref", "$schema"} {
			if _, checked := CheckSchema(fmt.Appendf(nil, `{%q:%q}`, keyword, address), []byte("1")); checked {
				t.Errorf("%s %s was read", keyword, address)
			}
		}
	}
}

// Without the meter the deep schemas take 2^60 steps.
func TestCostIsBounded(t *testing.T) {
	for _, draft := range []string{"", `"$schema":"http://json-schema.org/draft-07/schema#",`} {
		for depth, want := range map[int]bool{5: true, 60: false} {
			var levels strings.Builder
			for i := range depth {
				fmt.Fprintf(&levels, `"d%d":{"allOf":[{"$ref":"#/definitions/d%d"},{"$ref":"#/definitions/d%[2]d"}]},`, i, i+1)
			}
			schema := fmt.Appendf(nil, `{%s"definitions":{%s"d%d":true},"allOf":[{"$ref":"#/definitions/d0"}]}`, draft, &levels, depth)
			if _, checked := CheckSchema(schema, []byte("1")); checked != want {
				t.Errorf("%s depth %d: checked is %v", draft, depth, checked)
			}
		}
	}
}

// Each of these is 10^7 or more steps that end at an enum, a type or a false.
func TestNoKeywordEscapesTheMeter(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + item + "]" }
	for schema, value := range map[string]string{
		`{"items":{"enum":` + list("1", 30_000) + `}}`:                        list("2", 2000),
		`{"not":{"anyOf":` + list(`{"items":{"type":"string"}}`, 1000) + `}}`: list("2", 100_000),
		`{"items":{"anyOf":` + list(`false`, 1000) + `}}`:                     list("2", 100_000),
	} {
		if _, checked := CheckSchema([]byte(schema), []byte(value)); checked {
			t.Errorf("%.40s ran to its end", schema)
		}
	}
}

func TestCompiledOnce(t *testing.T) {
	schema := []byte(`{"title":"once"}`)
	CheckSchema(schema, []byte("1"))
	first := cached(schema).schema
	if CheckSchema(schema, []byte("2")); first == nil || cached(schema).schema != first {
		t.Error("the schema was compiled again")
	}
}
