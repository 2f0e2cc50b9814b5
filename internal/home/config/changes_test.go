package config

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

func TestLoosened(t *testing.T) {
	load := func(keys string) *Config {
		cfg, _, err := parse("config.toml", []byte("[servers.s]\ncommand = 'x'\nenv.T = '${secret:t}'\n"+keys))
		if err != nil {
			t.Fatal(keys, err)
		}
		return cfg
	}
	// Each is the key, a tight value and a loose one.
	cases := [][3]string{
		{"list", "'strict'", ""}, {"folders", "['/a']", "['/a', '/b']"}, {"by_name", "true", ""}, {"harden", "", "false"},
		{"allow", "[]", ""}, {"hide", "['a']", ""}, {"ask", "['a']", "[]"}, {"rules", "[{tool='a', arg='b', only=['c']}]", ""},
		{"pin", "'hold'", "'off'"}, {"new_tools", "", "'allow'"}, {"stage", "'dev'", ""}, {"redact", "", "[]"},
		{"redact_except", "", "['a']"}, {"unmask", "", "true"}, {"sampling", "'deny'", ""}, {"max_result", "'1KB'", "'2KB'"},
		{"drop_fields", "['a']", ""}, {"private", "['*']", "[]"}, {"untrusted", "['*']", ""}, {"outbound", "['a']", "[]"},
		{"flow", "'deny'", "'ask'"}, {"timeout", "'1s'", ""}, {"rate", "'1/m'", "'1/s'"}, {"serial", "['a']", ""},
		{"loop", "", "0"}, {"join", "", "false"}, {"preset", "'read-only'", "'careful'"}, {"preset", "'careful'", "'none'"},
		{"scope", "['a/b']", "['a/*']"}, {"scope", "['a/b']", ""},
		{"pass_env", "[]", ""}, {"locked", "'a'", ""}, {"sandbox", "{}", ""}, {"sandbox.base", "", "'fence'"},
		{"sandbox.read", "[]", "['/a']"}, {"sandbox.write", "[]", "['/a']"}, {"sandbox.hosts", "[]", "['a.test']"},
		{"sandbox.partial", "false", "true"}, {"sandbox.fixed", "{A='b'}", "{}"},
	}
	for _, c := range cases {
		with := func(value string) *Config {
			if value == "" {
				return load(map[bool]string{true: "sandbox = {}"}[strings.HasPrefix(c[0], "sandbox.")])
			}
			return load(c[0] + " = " + value)
		}
		tight, loose := with(c[1]), with(c[2])
		if got, back := loose.Loosened(tight), tight.Loosened(loose); len(got) != 1 || !strings.HasPrefix(got[0], "s: "+c[0]) || back != nil {
			t.Errorf("%s: %q, and back %q", c[0], got, back)
		}
	}
	keys, _ := keysOf(reflect.TypeFor[settings.Guards]())
	for _, key := range keys {
		if key != "start" && key != "idle" && !slices.ContainsFunc(cases, func(c [3]string) bool { return c[0] == key }) {
			t.Errorf("nothing says when %s is loosened", key)
		}
	}
}
