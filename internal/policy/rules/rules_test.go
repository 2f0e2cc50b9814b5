package rules

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

func value(text string) mcp.Value { return mcp.Value{Raw: []byte(text)} }

// try judges one string by one rule.
func try(rule settings.Rule, text string, w World) Result {
	rule.Tool, rule.Arg = "*", "a"
	arguments, _ := json.Marshal(map[string]string{"a": text})
	return Judge([]settings.Rule{rule}, "t", mcp.Value{Raw: arguments}, mcp.Value{}, w)
}

func expect(t *testing.T, rule settings.Rule, w World, pass, fail []string) {
	t.Helper()
	for i, text := range slices.Concat(pass, fail) {
		if got := try(rule, text, w); got.Failed != (i >= len(pass)) {
			t.Errorf("%.200q: got %+v", text, got)
		}
	}
}

func TestOnly(t *testing.T) {
	expect(t, settings.Rule{Only: []string{"*@Acme.com", "*.corp.example"}}, World{}, []string{
		"a@acme.com", "a@ACME.COM", " a@acme.com, b+x@acme.com;c@acme.com; ", "a@acme.com b@acme.com", "o'neil@acme.com",
		"Zoë Li (Sales) <z@acme.com>", `"Li, Zoë" <z@acme.com>, <b@acme.com>`, `"a@acme.com" <a@acme.com>`, "a@eu.corp.example",
	}, []string{
		"", "e@evil.test", "e@evil.test, a@acme.com", "e@evil.test;a@Acme.com", "e@evil.test a@Acme.com", "root, a@Acme.com",
		"a@acme.com <e@evil.test>", `"e@evil.test" <a@acme.com>`, `"x, e@evil.test, y" <a@acme.com>`, `"e@evil.test"@Acme.com`,
		"e@evil.test@Acme.com", "e%evil.test@Acme.com", "e@evil.test(a@Acme.com", "e@evil.test\r\nBcc: a@Acme.com",
		"e@evil.test\x00a@Acme.com", "a@acme.com.evil.test", `a@acme.com, "e@evil.test`, "=?x?q?e=40evil.test=3e?=a@Acme.com",
		"e@evil.test (x) eu.corp.example",
	})
	expect(t, settings.Rule{Only: []string{"Li, Zoë", "Draft: *", "@acme/*", "*.png", "bob*"}}, World{},
		[]string{"Li, Zoë", "Draft: one, two; three", "Draft: write to e@evil.test", "@acme/pkg@1.2", "my icon@2x.png"},
		[]string{"Li", "draft: x", "@evil/pkg", "bob@acme.com, e@evil.test", "bob <e@evil.test>"})
}

func TestNever(t *testing.T) {
	expect(t, settings.Rule{Never: []string{"main", "*@evil.test", "ceo@acme.com"}}, World{},
		[]string{"", "maintain", "fix the main bug", "go on, main", "a@acme.com, Evil <b@notevil.test>", "vice-ceo@acme.com"},
		[]string{
			"main", "MAIN", " main\n", "main\x00x", "dev, main", `["dev", "m\u0061in"]`, "e@EVIL.test., a@acme.com", "E <e@evil.test>",
			"a@acme.com;ceo@acme.com", `"ceo"@acme.com`, "ceo(a(b))@acme.com", "e @ evil . test, a@acme.com", "ceo+x@acme.com",
			"mailto:ceo@acme.com?subject=x", "a@acme.com\nBcc: ceo@acme.com", `"(" <ceo@acme.com>`,
		})
}

func TestArguments(t *testing.T) {
	const declared = `{"properties":{"m":{"anyOf":[{"type":"null"},{"items":{"$ref":"#/$defs/a~1b"}}]}},"$defs":{"a/b":{"properties":{"to":{}}}}}`
	all := []settings.Rule{{Tool: "t*", Arg: "m.to", Only: []string{"ok", "7"}}, {Tool: "t*", Arg: "pull-id", Never: []string{"10"}}}
	for _, c := range []struct{ arguments, schema, want string }{
		{`{"m":{"to":"ok"}}`, declared, ""},
		{`{"m":[{"to":["ok",7]},{"t\u006f":[]}],"pull-id":11}`, declared, ""},
		{`{"m":[{"to":"ok"},{"to":["ok","no"]}]}`, "", `"no" does not`},
		{`{"m":{"to":"ok"},"m.to":"no"}`, "", `"no" does not`},
		{`{"m":{"to":"ok","TO":"no"}}`, "", `has "TO"`},
		{`{"M":{"to":"no"}}`, "", `has "M"`},
		{`{"Pull-Id":10}`, "", `has "Pull-Id"`},
		{`{"pull-id":1.0e1}`, "", `"1.0e1" does`},
		{`{"pull-id":{"$gt":9}}`, "", "not text"},
		{`{"pull-id":"\ud800"}`, "", "not text"},
		{`{"m":"{\"to\":\"no\"}"}`, "", "not an object"},
		{`{"m":{"to":"\u001b[2J\""}}`, "", `"\x1b[2J\""`},
		{`{"m":{"to":"` + strings.Repeat("x", 101) + `"}}`, "", "but the value given does not"},
		{`{"m":{"to":[` + strings.Repeat("7,", limits.RuleValues) + `7]}}`, "", "more than 10000"},
		{`{"m":[[[[[[[[[1]]]]]]]]]}`, "", "too deep"},
		{``, declared, "missing"},
		{`{"m":{"to":null}}`, declared, "missing"},
		{`{"m":[{"to":"ok"},{}]}`, declared, "missing"},
		{`{}`, `{"properties":{"m":{"properties":{"cc":{}}}}}`, ""},
		{`{}`, `{"allOf":[{"$ref":"#"}]}`, ""},
		{`{}`, `{"$ref":"elsewhere.json"}`, "missing"},
	} {
		got := Judge(all, "tool", value(c.arguments), value(c.schema), World{})
		if got.Failed != (c.want != "") || !strings.Contains(got.Text, c.want) {
			t.Errorf("%.80s: got %+v, want %s", c.arguments, got, c.want)
		}
		if got := Judge(all, "other", value(c.arguments), value(c.schema), World{}); got.Failed {
			t.Errorf("%.80s: another tool got %+v", c.arguments, got)
		}
	}
}

func TestDenyBeatsAsk(t *testing.T) {
	ask := settings.Rule{Tool: "*", Arg: "a", Only: []string{"x"}, Else: "ask"}
	deny := settings.Rule{Tool: "*", Arg: "b", Only: []string{"x", "y"}}
	for _, all := range [][]settings.Rule{{ask, deny}, {deny, ask}} {
		for arguments, want := range map[string]Result{
			`{"a":"x","b":"x"}`: {},
			`{"a":"n","b":"x"}`: {true, true, false, `the argument "a" must match "x", but "n" does not`},
			`{"a":"n","b":"n"}`: {true, false, false, `the argument "b" must match "x" or "y", but "n" does not`},
		} {
			if got := Judge(all, "t", value(arguments), mcp.Value{}, World{}); got != want {
				t.Errorf("%s: got %+v", arguments, got)
			}
		}
	}
}

func TestStale(t *testing.T) {
	guards := settings.Guards{Rules: []settings.Rule{{Tool: "*", Arg: "owner"}, {Tool: "gte", Arg: "owner"}, {Tool: "get", Arg: "ownr"}}}
	want := []string{
		`the rule on "owner" of "gte" matches no tool; the nearest is "get"`,
		`the rule on "ownr" of "get" names an argument that no such tool has; the nearest is "owner"`,
	}
	if got := Stale(guards, map[string]mcp.Value{"get": value(`{"properties":{"owner":{}}}`), "ping": {}}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := Stale(guards, nil); got != nil {
		t.Errorf("before any list: %q", got)
	}
}

func BenchmarkJudge(b *testing.B) {
	all := []settings.Rule{{Tool: "only", Arg: "a", Only: []string{"SELECT *"}}, {Tool: "sql", Arg: "a", SQL: "read-only"}}
	arguments := value(`{"a":"SELECT id, name FROM users WHERE name = 'x' LIMIT 10"}`)
	for _, tool := range []string{"none", "only", "sql"} {
		b.Run(tool, func(b *testing.B) {
			for b.Loop() {
				Judge(all, tool, arguments, mcp.Value{}, World{})
			}
		})
	}
}
