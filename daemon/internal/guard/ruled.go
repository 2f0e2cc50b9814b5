package guard

import (
	"fmt"

	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// ruled applies the user's argument rules, and `ask`.
func ruled(message *mcp.Message, facts Facts) Verdict {
	name, called := message.Called()
	switch result := facts.Ruling; {
	case !called:
		return allow
	case !facts.Checked: // neither its pin nor its schema is known for this process
		return Verdict{Action: ListFirst}
	case facts.Unruled:
		return Verdict{Action: ResolveFirst}
	case result.Failed && !result.Ask:
		return refuse(refusal.Refusal{Reason: refusal.Rule, Text: fmt.Sprintf("the call to %s breaks a rule that the user has set: %s. "+
			"It did not run, and the same call will be refused again. Keep within the rule, or tell the user, who can change it.", quoted(name), result.Text)})
	case result.Failed:
		return Verdict{Action: Ask, Why: result.Text}
	case facts.Guards.Asks(name):
		return Verdict{Action: Ask, Why: "the config has `ask` for this tool"}
	}
	return allow
}
