package mirror

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/mcpguard/mcpguard/mcp"
)

var schemas = map[string]string{
	`{"properties":{"a":{"type":"string","x-mcp-header":"A"}}}`:                                "[{A [a]}]",
	`{"properties":{"a":{"properties":{"b":{"type":["integer","null"],"x-mcp-header":"B"}}}}}`: "[{B [a b]}]",
	`{"properties":{"x-mcp-header":{"type":"object","default":{"x-mcp-header":1}}}}`:           "[]",

	`{"type":"string","x-mcp-header":"A"}`:                                                               "invalid",
	`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`:                                          "invalid",
	`{"properties":{"a":{"x-mcp-header":"A"}}}`:                                                          "invalid",
	`{"properties":{"a":{"type":"string","x-mcp-header":""}}}`:                                           "invalid",
	`{"properties":{"a":{"type":"string","x-mcp-header":"A\r\nB"}}}`:                                     "invalid",
	`{"properties":{"a":{"type":"string","x-mcp-header":"A"},"b":{"type":"string","x-mcp-header":"a"}}}`: "invalid",
	`{"properties":{"a":{"items":{"properties":{"b":{"type":"string","x-mcp-header":"A"}}}}}}`:           "invalid",
	`{"oneOf":[{"properties":{"a":{"type":"string","x-mcp-header":"A"}}}]}`:                              "invalid",
	`{"$defs":{"a":{"type":"string","x-mcp-header":"A"}},"properties":{"a":{"$ref":"#/$defs/a"}}}`:       "invalid",
}

func TestBindings(t *testing.T) {
	for schema, want := range schemas {
		found, err := Bindings(mcp.Value{Raw: []byte(schema)})
		if got := fmt.Sprint(found); (err != nil) != (want == "invalid") || err == nil && got != want {
			t.Errorf("%s: %s, %v", schema, got, err)
		}
	}
}

func call(value string) (*mcp.Message, error) {
	return mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":{"a":` + value +
		`},"_meta":{"` + mcp.MetaVersion + `":"2026-07-28","` + mcp.MetaCapabilities + `":{}}}}`))
}

var bound = []Binding{{"A", []string{"a"}}}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		value   string
		headers []string
		matches bool
	}{
		{`42`, []string{"42.0"}, true}, {`42`, []string{"43"}, false}, {`"42"`, []string{"42.0"}, false},
		{`true`, []string{"true"}, true}, {`true`, []string{"True"}, false},
		{`null`, nil, true}, {`null`, []string{"null"}, false}, {`""`, []string{""}, true}, {`""`, nil, false},
		{`"x"`, []string{"x", "y"}, false}, {`"=?base64?eA==?="`, []string{"=?base64?eA==?="}, false},
	} {
		message, _ := call(c.value)
		headers := http.Header{Version: {"2026-07-28"}, method: {"tools/call"}, name: {"t"}, param + "A": c.headers}
		if err := Check(headers.Values, message, bound); (err == nil) != c.matches {
			t.Errorf("%s against %q: %v", c.value, c.headers, err)
		}
	}
}

func FuzzBindings(f *testing.F) {
	for schema := range schemas {
		f.Add(schema)
	}
	f.Fuzz(func(t *testing.T, schema string) {
		found, _ := Bindings(mcp.Value{Raw: []byte(schema)})
		for _, binding := range found {
			if len(binding.Path) == 0 || !headerToken().MatchString(binding.Name) {
				t.Errorf("accepted %+v", binding)
			}
		}
	})
}
