package guard

import (
	"slices"

	"github.com/mcpguard/mcpguard/mcp"
)

// Samples reports whether a server's message asks the model for something, in either protocol form.
func Samples(message *mcp.Message) bool {
	return slices.ContainsFunc(questions(message), func(question mcp.Object) bool { return asks(question, mcp.MethodSample) })
}

// questions is all in a server's message that may be a request to the client: the message itself, and
// those inside an input_required result or a task's state.
func questions(message *mcp.Message) []mcp.Object {
	found := []mcp.Object{message.Envelope}
	for _, body := range [...]mcp.Object{message.Result, message.Params} {
		for _, member := range body.Members {
			if member.Raw[0] == '{' && mcp.Resembles(member.Name(), "inputRequests") {
				for _, request := range member.Object().Members {
					found = append(found, request.Object())
				}
			}
		}
	}
	return found
}

func asks(question mcp.Object, method string) bool {
	return slices.ContainsFunc(question.Members, func(m mcp.Member) bool {
		if m.Raw[0] != '"' || !mcp.Resembles(m.Name(), "method") {
			return false
		}
		text, _ := m.Text()
		return mcp.Resembles(text, method)
	})
}
