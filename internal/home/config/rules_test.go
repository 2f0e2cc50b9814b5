package config

import (
	"reflect"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

const withDefaults = `[defaults]
allow = ["get_*"]
hide = ["get_secret"]
ask = []
pin = "hold"
[[defaults.rules]]
tool = "*"
arg = "path"
under = ["${cwd}", "~/notes"]

[servers.a]
command = "x"
allow = ["*_issue", "get_secret"]
hide = ["delete_*"]
ask = ["close_*"]
[[servers.a.rules]]
tool = "*"
arg = "owner"
only = ["acme"]
`

func TestGuardsReplaceOrAddUp(t *testing.T) {
	path := file(t, withDefaults)
	must(t, AddServer(t.Context(), path, &Server{Name: "b", Launch: Launch{Command: "y"}}))
	cfg, err := Load(path)
	must(t, err)
	a := cfg.Servers["a"]
	for tool, want := range map[string]bool{"close_issue": true, "get_user": false, "get_secret": false, "delete_issue": false} {
		if a.Shows(tool) != want {
			t.Errorf("Shows(%s) is not %v", tool, want)
		}
	}
	if !a.Asks("close_issue") || a.Asks("get_issue") || a.Pin != "hold" || len(a.Rules) != 2 || len(cfg.Defaults.Rules) != 1 {
		t.Errorf("got %+v", a.Guards)
	}
	// setup --undo removes a server only if this holds.
	if b := cfg.Servers["b"]; !reflect.DeepEqual(b.Guards, cfg.Defaults) {
		t.Errorf("a server with no guards has %+v, not the defaults", b.Guards)
	}
	if !(settings.Guards{}).Shows("x") || (settings.Guards{Allow: []string{}}).Shows("x") {
		t.Error("no allow must show all, and an empty one none")
	}
	must(t, RemoveServer(t.Context(), path, "a"))
	if cfg, err = Load(path); err != nil || cfg.Servers["a"] != nil || len(cfg.Servers["b"].Rules) != 1 {
		t.Errorf("after remove: %+v, %v", cfg, err)
	}
}

func TestRuleErrors(t *testing.T) {
	const rule = "tool = '*'\narg = 'a'\n"
	for text, want := range map[string]string{
		"arg = 'a'\nonly = ['x']":               "rules.1.tool: must name",
		"tool = '*'\narg = 'a.'\nonly = ['x']":  ":22: servers.a.rules.1.arg: must name",
		rule:                                    ":20: servers.a.rules.1: must have exactly one",
		rule + "only = ['x']\nnever = ['y']":    "exactly one",
		rule + "never = []":                     "empty list",
		rule + "sql = 'readonly'":               `must be "read-only"`,
		rule + "only = ['x']\nelse = 'allow'":   `must be "deny" or "ask"`,
		rule + "under = ['src']":                ":23: servers.a.rules.1.under.0: must be a folder",
		rule + "under = ['~/src/*']":            "must be a folder",
		rule + "under = ['~/${env:PROJECT}/a']": "must be a folder",
	} {
		if _, err := Load(file(t, withDefaults+"[[servers.a.rules]]\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
