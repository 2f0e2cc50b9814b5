package outputschema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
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
		{`{"not":{` + zod + `}}`, `"a"`, "[{[] not  0}] false"},
		{`{"items":{"enum":[1,"a"]}}`, `[1.0,"a",2]`, "[{[2] enum  0}] true"},
		{`{` + draft7 + `"items":{"const":1}}`, `[1,2]`, "[{[1] const  0}] true"},
		{`{` + draft7 + `"format":"date"}`, `"soon"`, "[{[] format  0}] true"},
		{`{"uniqueItems":true}`, `[{"a":1,"b":2},{"a":1}]`, "[] true"},
		{`{"uniqueItems":true}`, `[{"a":1,"b":2},{"b":2,"a":1}]`, "[{[] uniqueItems  0}] true"},
		{`{"format":"date"}`, `"soon"`, "[] true"},
		{`{"format":"duration"}`, `"` + mask.Formal(mask.Placeholder("a")) + `"`, "[{[] format  0}] true"},
		{`{"format":"uri"}`, `"https://example.com/` + mask.Formal(mask.Placeholder("a")) + `"`, "[] true"},
		{`{"additionalProperties":false}`, `{"mcpguard":1}`, "[{[] additionalProperties  0}] true"},
		{`{"multipleOf":0.01}`, `19.99`, "[] true"},
		{`{"$id":"Node","required":["n"],"properties":{"kid":{"$ref":"Node"}}}`, `{"n":1,"kid":{}}`, "[{[kid] required n 0}] true"},
		{`{"$defs":{"a":{"$anchor":"x","type":"null"}},"$ref":"#x"}`, `1`, "[{[] type  0}] true"},
		{`{"const":0}`, `-0.0`, "[] true"},
		{`{` + draft7 + `"prefixItems":[false]}`, `[1]`, "[] true"},
		{`{"multipleOf":2}`, `100000000000001`, "[{[] multipleOf  0}] true"},
		{`{` + draft7 + `"format":"date-time"}`, `"2016-12-31T23:59:60Z"`, "[] true"},
		{`{"$defs":{"a":{"$id":"#"},"b":false},"$ref":"#/$defs/b"}`, `1`, "[{[] schema  0}] true"},
		{`{"$defs":{"a":{"$id":"x"},"b":{"$id":"x"}},"$ref":"x"}`, `1`, "[] true"},
		{`{"$defs":{"a":{"$id":"x"},"b":{"$id":"x","not":{}}},"$ref":"x"}`, `1`, "[] false"},
		{`{"anyOf":[]}`, `1`, "[] false"},
		{`{"$ref":"#"}`, `1`, "[] false"},
		{`{"$ref":"#/$defs/none"}`, `1`, "[] false"},
		{`{"$dynamicRef":"#a"}`, `1`, "[] false"},
		{`{"type":7}`, `1`, "[] false"},
		{`{"uniqueItems":true}`, `[1e999999,2e999999]`, "[] false"},
	} {
		if faults, checked := Check([]byte(c.schema), []byte(c.value)); fmt.Sprint(faults, checked) != c.want {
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
			if _, checked := Check(fmt.Appendf(nil, `{%q:%q}`, keyword, address), []byte("1")); checked {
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
			if _, checked := Check(schema, []byte("1")); checked != want {
				t.Errorf("%s depth %d: checked is %v", draft, depth, checked)
			}
		}
	}
}

// Each of these is 10^7 or more steps that end at a missing key, a type or a false.
func TestNoKeywordEscapesTheMeter(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + item + "]" }
	for schema, value := range map[string]string{
		`{"items":{"required":` + list(`"a"`, 30_000) + `}}`:                  list("{}", 2000),
		`{"not":{"anyOf":` + list(`{"items":{"type":"string"}}`, 1000) + `}}`: list("2", 100_000),
		`{"items":{"anyOf":` + list(`false`, 1000) + `}}`:                     list("2", 100_000),
	} {
		if _, checked := Check([]byte(schema), []byte(value)); checked {
			t.Errorf("%.40s ran to its end", schema)
		}
	}
}

// What is allocated stands for the time, which a test cannot hold to a bar.
func TestAHostileSchemaCostsLittle(t *testing.T) {
	long := strings.Repeat("a/", 200)
	var named strings.Builder
	for i := range 15_000 {
		fmt.Fprintf(&named, `{"$id":"%d"},`, i)
	}
	for name, schema := range map[string]string{
		"branches after the end": `{"$id":"http://h/` + long + `","allOf":[{"$ref":"#"}` + strings.Repeat(`,{"$id":"b"}`, 900) + `]}`,
		"many names":             `{"$id":"http://h/` + long + `","x":[` + named.String() + `{}]}`,
		"long names":             `{"$id":"http://` + strings.Repeat("é", 1000) + `/","x":[` + named.String() + `{}]}`,
		"folded ranges":          `{"pattern":"(?i)` + strings.Repeat(`[B-\\x{1E942}]`, 250) + `"}`,
		"wide classes":           `{"pattern":"` + strings.Repeat(`\\pL`, 60_000) + `"}`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		faults, _ := Check([]byte(schema), []byte(`"a"`))
		runtime.ReadMemStats(&after)
		if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; spent > 20 || faults != nil {
			t.Errorf("%s: %d MiB, and %v", name, spent, faults)
		}
	}
}

func TestReadOnce(t *testing.T) {
	schema := []byte(`{"pattern":"once"}`)
	Check(schema, []byte(`"a"`))
	first := cached(schema).patterns["once"]
	if Check(schema, []byte(`"b"`)); first == nil || cached(schema).patterns["once"] != first {
		t.Error("the schema was read again")
	}
}
