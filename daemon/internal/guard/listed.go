package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const notListed = "is not in the tool list that this session was given"

// listed is the gate: a call passes only if its exact name is in the session's last tool list.
func listed(message *mcp.Message, facts Facts) Verdict {
	name, isCall := Tool(message)
	list := facts.Listing
	switch {
	case !isCall:
		return allow
	case facts.Guards.List == "strict" && !list.Given():
		return unlisted(name, "cannot be called before this session has asked for tools/list", "List the tools, then call one of them.")
	case !list.Known():
		return Verdict{Action: ListFirst}
	case list.Has(name) && facts.Dropped:
		return unlisted(name, "was listed earlier, but has been withdrawn: the server was restarted, and lists it no more", "List the tools again.")
	case list.Has(name):
		return allow
	}
	what := notListed
	if list.Withdrawn[name] {
		what = "was listed earlier, but has been withdrawn from this session's tool list"
	}
	advice := "That list is empty."
	offered := slices.DeleteFunc(slices.Collect(maps.Keys(list.names)), func(other string) bool {
		return !facts.Guards.Shows(other) || slices.Contains(facts.Revoked, other)
	})
	if near := textutil.Nearest(name, offered, 3); len(near) > 0 {
		for i := range near {
			near[i] = quoted(near[i])
		}
		advice = "Nearest listed tools: " + strings.Join(near, ", ") + "."
	}
	return unlisted(name, what, advice+" If the server has added the tool since, the user can reconnect the server to list again.")
}

func unlisted(name, what, advice string) Verdict {
	return refuse(refusal.Refusal{Reason: refusal.Unlisted, Code: mcp.CodeInvalidParams,
		Text: strings.TrimSpace(fmt.Sprintf("the tool %s %s. The call did not run, and repeating it will not help. %s", quoted(name), what, advice))})
}

func quoted(name string) string {
	return `"` + strings.ReplaceAll(textutil.Line(name, 128), `"`, `\"`) + `"`
}
