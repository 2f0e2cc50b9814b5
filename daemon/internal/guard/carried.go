package guard

import (
	"cmp"
	"fmt"

	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Written is the part of a request that a model writes.
func Written(message *mcp.Message) mcp.Value {
	switch message.Method {
	case mcp.MethodCallTool, mcp.MethodGetPrompt:
		return message.Params.Get("arguments")
	case mcp.MethodReadResource, mcp.MethodSubscribe:
		return message.Params.Get("uri")
	}
	return mcp.Value{}
}

// Searched is the JSON of all that a client's message can carry off: what is written, and the answers
// to a server's questions in either protocol form. It is nil if there is neither.
func Searched(message *mcp.Message) []byte {
	written, answers := Written(message), message.Params.Get("inputResponses")
	switch {
	case message.Kind == mcp.Response:
		return message.Raw
	case !answers.Present():
		return written.Raw
	case !written.Present():
		return answers.Raw
	}
	return fmt.Appendf(nil, "[%s,%s]", written.Raw, answers.Raw)
}

// carried keeps secrets from leaving, and masks from being written over the values that they stand for.
func carried(_ *mcp.Message, facts Facts) Verdict {
	const final = "The request did not run, and the same one will be refused again. "
	cargo := facts.Cargo
	format := cmp.Or(cargo.Credential, cargo.Personal)
	what := map[bool]string{true: "a credential", false: "personal data"}[cargo.Credential != ""]
	switch {
	case cargo.Flooded:
		return refuse(refusal.Unreadable(errFlooded))
	case cargo.Secret != "":
		return refuse(refusal.Refusal{Reason: refusal.Secret, Text: fmt.Sprintf("the request holds the user's secret %s, which a server "+
			"gets only from mcpguard. "+final+"Leave the secret out.", quoted(cargo.Secret))})
	case format != "" && facts.Outbound:
		return refuse(refusal.Refusal{Reason: refusal.Secret, Text: fmt.Sprintf("the request holds %s (%s), and this tool sends data to others. "+
			final+"Leave it out, or tell the user, who can allow it with `redact_except`.", what, format)})
	case cargo.Mask:
		return refuse(refusal.Refusal{Reason: refusal.Placeholder, Text: "the request holds a mask that mcpguard put in place of a real value, " +
			"which would be overwritten. " + final + "Edit around the masked value: change only the lines that you must, " +
			"and leave the mask out of what you send. If the value itself must move, ask the user to do it."})
	case format != "":
		return Verdict{Action: Allow, Notes: []Note{{"carried", what + ": " + format}}}
	}
	return allow
}
