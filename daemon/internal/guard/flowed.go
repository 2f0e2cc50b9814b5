package guard

import (
	"fmt"

	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// flowed watches the way out, once an agent has read both what is private and what a stranger wrote.
func flowed(message *mcp.Message, facts Facts) Verdict {
	name, isCall := Tool(message)
	if !isCall || !facts.Outbound || facts.Exposure == "" {
		return allow
	}
	why := "this tool sends data out, and the agent has read " + facts.Exposure
	noted := []Note{{EventFlow, why}}
	switch facts.Guards.Flow {
	case "deny":
		return refuse(refusal.Refusal{Reason: refusal.Flow, Text: fmt.Sprintf("the call to %s was refused, because %s. It did not run, and "+
			"will be refused again. Tell the user what you meant to send; they can send it, or lift this with `mcpguard flow clear`.", quoted(name), why)})
	case "ask":
		return Verdict{Action: Ask, Why: why, Notes: noted}
	}
	return Verdict{Action: Allow, Notes: noted}
}

// EventFlow notes a call that could carry private data out on a stranger's word.
const EventFlow = "flow"
