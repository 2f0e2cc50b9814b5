package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

// BuiltinTools are the agents' own tools, by the names that they have for every agent, with their arguments.
var BuiltinTools = [][]string{
	{"shell", "command"}, {"read", "path"}, {"write", "path", "content"}, {"fetch", "url"}, {"search", "query"},
}

// builtinKeys are the guard keys that mean something for a call that mcpguard does not carry out.
const builtinKeys = "allow hide ask rules redact redact_except private untrusted outbound flow rate"

// builtin takes from [defaults] only what names no tool, since an `allow` or `ask` that was written for servers
// would stop the agent's every step. A configured server keeps its name.
func (c *Config) builtin() *Server {
	s := &Server{Name: "builtin", Builtin: true, Guards: settings.Guards{
		List: "auto", Pin: "off", Start: "eager", Redact: c.Defaults.Redact, RedactExcept: c.Defaults.RedactExcept,
		Flow: c.Defaults.Flow, Private: []string{"read"}, Untrusted: []string{"fetch", "search"},
		Outbound: []string{"fetch"},
	}}
	for c.Servers[s.Name] != nil {
		s.Name += "-tools"
	}
	return s
}

func onlyBuiltinKeys(value any) *keyError {
	table, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(strings.Fields(builtinKeys), key) {
			return badKey([]string{"builtin", key}, "built-in tools take only these keys: %s", builtinKeys)
		}
	}
	return nil
}

func (c *Config) readBuiltin(value any) *keyError {
	path := []string{"builtin"}
	if bad := onlyBuiltinKeys(value); bad != nil {
		return bad
	}
	c.Builtin = c.builtin()
	if value == nil {
		return nil
	}
	if bad := c.decode(reflect.ValueOf(&c.Builtin.Guards).Elem(), value, path); bad != nil {
		return bad
	}
	return validateGuards(c.Builtin.Guards, path)
}

// Named returns the server that the log and `revoke` know by a name, the agents' own tools among them, or nil.
func (c *Config) Named(name string) *Server {
	if name == c.Builtin.Name {
		return c.Builtin
	}
	return c.Servers[name]
}
