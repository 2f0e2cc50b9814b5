package guard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Shown is the one decision that keeps a tool out of a list and refuses its call.
func Shown(name string, facts Facts) Verdict {
	switch {
	case slices.Contains(facts.Revoked, name):
		return refuse(refusal.NotSent(refusal.Final{Text: "the user has revoked the tool " + quoted(name)}))
	case !facts.Guards.Shows(name):
		return unlisted(name, notListed, "")
	case facts.Withheld != "":
		return changed("tool", name, facts.Withheld)
	}
	return allow
}

func shown(message *mcp.Message, facts Facts) Verdict {
	name, isCall := Tool(message)
	_, fetches := mcp.Fetches[message.Method]
	switch {
	case isCall && facts.Inspect:
		return unlisted(name, "cannot be called by a session that only inspects", "")
	case isCall:
		return Shown(name, facts)
	case fetches && facts.Withheld != "":
		name, _ = message.Params.Get("name").Text()
		return changed("prompt", name, facts.Withheld)
	case fetches:
		return Fetched(message.Method, facts)
	case message.Serves() != "" && !strings.HasSuffix(message.Method, "/list"): // a list is emptied instead
		return Fetched(message.Serves(), facts)
	}
	return allow
}

// Fetched is Shown for one of mcp.Fetches.
func Fetched(method string, facts Facts) Verdict {
	switch {
	case slices.Contains(facts.Revoked, method):
		return refuse(refusal.NotSent(refusal.Final{Text: "the user has revoked " + method + " on this server"}))
	case !facts.Guards.Shows(method):
		return refuse(refusal.Refusal{Reason: refusal.Unlisted, Code: mcp.CodeInvalidParams, Text: "the user's `allow` or `hide` leaves out " +
			method + " on this server. The request did not run, and repeating it will not help."})
	}
	return allow
}

func changed(kind, name, why string) Verdict {
	return refuse(refusal.Refusal{Reason: refusal.Changed, Code: mcp.CodeInvalidParams, Text: fmt.Sprintf(
		"the %s %s is withheld: %s. The request did not run, and repeating it will not help until the user has "+
			"looked at the change with `mcpguard review`.", kind, quoted(name), why)})
}
