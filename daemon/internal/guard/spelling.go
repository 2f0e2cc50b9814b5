package guard

import (
	"errors"
	"fmt"

	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// spelling refuses a call or a listing that a server could read differently from the other guards.
func spelling(message *mcp.Message, _ Facts) Verdict {
	if err := misspelled(message); err != nil {
		return refuse(refusal.Unreadable(err))
	}
	return allow
}

func misspelled(message *mcp.Message) error {
	switch message.Method {
	case mcp.MethodCallTool:
		if message.Kind != mcp.Request {
			return errors.New("a tools/call needs an id")
		}
		if _, isText := message.Params.Get("name").Text(); !isText {
			return errors.New("a tools/call needs the tool's name in params.name")
		}
		return message.Params.Unambiguous("name", "arguments", "_meta", "requestState", "inputResponses")
	case mcp.MethodGetPrompt:
		return message.Params.Unambiguous("name", "arguments", "inputResponses")
	case mcp.MethodReadResource, mcp.MethodSubscribe:
		return message.Params.Unambiguous("uri", "inputResponses")
	case mcp.MethodListPrompts, mcp.MethodInitialize, mcp.MethodDiscover:
		return nil
	case mcp.MethodListTools:
		return message.Params.Unambiguous("cursor")
	}
	for _, guarded := range []string{
		mcp.MethodCallTool, mcp.MethodListTools, mcp.MethodGetPrompt, mcp.MethodListPrompts, mcp.MethodInitialize, mcp.MethodDiscover,
		mcp.MethodReadResource, mcp.MethodSubscribe,
	} {
		if mcp.Resembles(message.Method, guarded) {
			return fmt.Errorf("its method is another spelling of %s", guarded)
		}
	}
	return message.Params.Unambiguous("inputResponses") // a task takes them too
}
