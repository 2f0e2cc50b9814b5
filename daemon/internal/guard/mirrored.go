package guard

import (
	"cmp"
	"errors"

	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// mirrored refuses a request whose HTTP headers disagree with its body.
func mirrored(message *mcp.Message, facts Facts) Verdict {
	if facts.Headers == nil {
		return allow
	}
	var bindings []mirror.Binding
	if tool, isCall := Tool(message); isCall {
		bindings = facts.Listing.Bindings(tool)
	}
	switch err := mirror.Check(facts.Headers, cmp.Or(facts.Sent, message), bindings); {
	case errors.Is(err, mirror.ErrNoIdentity):
		return refuse(refusal.Invalid(mcp.CodeInvalidParams, err))
	case err != nil:
		return refuse(refusal.Invalid(mcp.CodeHeaderMismatch, err))
	}
	return allow
}
