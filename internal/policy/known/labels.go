// Package known recognises widely used MCP servers, and labels their tools for the flow guard.
package known

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

//go:embed servers.toml
var data string

type entry struct{ Names, Hosts, Private, Untrusted, Outbound []string }

var servers = sync.OnceValue(func() (byID map[string]entry) {
	if err := toml.NewDecoder(strings.NewReader(data)).DisallowUnknownFields().Decode(&byID); err != nil {
		panic(err) // the data is part of the build
	}
	return byID
})

// Labels says what a call to a tool can do to an agent.
type Labels struct {
	Private   bool // its result may hold what outsiders must not see
	Untrusted bool // its result may hold what an outsider wrote
	Outbound  bool // its arguments may reach an outsider
}

// Label labels a tool of the server that Identify called id, which may be empty.
func Label(id string, guards settings.Guards, tool string, annotations mcp.Value) Labels {
	var builtIn entry
	if id != "" {
		builtIn = servers()[id]
	}
	open, writes := hints(annotations.Object())
	return Labels{
		Private:   covers(guards.Private, builtIn.Private, tool),
		Untrusted: covers(guards.Untrusted, builtIn.Untrusted, tool) || open,
		Outbound:  covers(guards.Outbound, builtIn.Outbound, tool) || open && writes,
	}
}

func covers(own, builtIn []string, tool string) (covered bool) {
	for _, pattern := range own {
		covered = covered || textutil.Glob(pattern, tool)
	}
	if own != nil {
		return covered
	}
	for _, pattern := range builtIn {
		if pattern, except := strings.CutPrefix(pattern, "!"); except == covered && textutil.Glob(pattern, tool) {
			covered = !except
		}
	}
	return covered
}

// hints reads whether a tool says that it deals with the open world, and whether it may write there.
func hints(annotations mcp.Object) (open, writes bool) {
	says := func(hint, value string) bool { return string(annotations.Get(hint).Raw) == value }
	// mcp-go spells out all four defaults for a tool whose author said nothing.
	unsaid := says("readOnlyHint", "false") && says("destructiveHint", "true") && says("idempotentHint", "false")
	return says("openWorldHint", "true") && !unsaid, !says("readOnlyHint", "true")
}
