package guard

import (
	"bytes"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

// handles is strings of a message.
type handles struct {
	quotes map[*byte]bool // that open them
	files  []file
}

// readable decodes a message's strings, less those that no model reads as text and that work only as they are:
// binary data, and what goes back to the server. Each counts only in its place in the protocol.
func readable(message *mcp.Message, answers string) []byte {
	return mask.Strings(message.Raw, handlesOf(message, answers).quotes)
}

func handlesOf(message *mcp.Message, answers string) *handles {
	h := &handles{quotes: map[*byte]bool{}}
	h.add(message.Envelope, "id")
	h.request(message.Method, message.Params)
	h.result(message.Result)
	if answers == "tasks/get" {
		h.result(message.Result.Get("result").Object())
	}
	return h
}

func (h *handles) add(object mcp.Object, names ...string) {
	for _, name := range names {
		if raw := object.Get(name).Raw; len(raw) > 0 && raw[0] == '"' {
			h.quotes[&raw[0]] = true
		}
	}
}

func (h *handles) file(object mcp.Object, name string) {
	if value := object.Get(name); bytes.HasPrefix(value.Raw, []byte(`"`)) {
		h.quotes[&value.Raw[0]], h.files = true, append(h.files, file{value, name == "data"})
	}
}

func (h *handles) meta(body mcp.Object) {
	meta := body.Get("_meta").Object()
	h.add(meta, "progressToken", mcp.MetaSubscription)
	h.add(meta.Get("io.modelcontextprotocol/related-task").Object(), "taskId")
}

func (h *handles) request(method string, params mcp.Object) {
	h.meta(params)
	switch method {
	case "notifications/progress":
		h.add(params, "progressToken")
	case mcp.MethodCancelled:
		h.add(params, "requestId")
	case mcp.MethodElicit, "notifications/elicitation/complete":
		h.add(params, "elicitationId")
	case "sampling/createMessage":
		h.messages(params)
	case "notifications/tasks", "notifications/tasks/status", "tasks/get", "tasks/result", "tasks/cancel":
		h.add(params, "taskId")
		h.result(params.Get("result").Object())
	}
}

func (h *handles) result(result mcp.Object) {
	h.meta(result)
	h.add(result, "nextCursor", "requestState", "taskId")
	h.add(result.Get("task").Object(), "taskId")
	for _, task := range result.Get("tasks").Items() {
		h.add(task.Object(), "taskId")
	}
	for _, resource := range result.Get("contents").Items() {
		h.file(resource.Object(), "blob")
	}
	for _, member := range result.Get("inputRequests").Object().Members {
		request := member.Object()
		if method, _ := request.Get("method").Text(); method == "sampling/createMessage" {
			h.messages(request.Get("params").Object())
		}
	}
	h.content(result.Get("content"), false)
	h.messages(result)
}

func (h *handles) messages(holder mcp.Object) {
	for _, message := range holder.Get("messages").Items() {
		h.content(message.Object().Get("content"), true)
	}
}

// content takes one block or a list of them.
func (h *handles) content(content mcp.Value, nests bool) {
	if !mayHoldFiles(content.Raw) {
		return // to look is much faster than to parse
	}
	for _, item := range append(content.Items(), content) {
		block := item.Object()
		switch kind, _ := block.Get("type").Text(); {
		case kind == "image" || kind == "audio":
			h.file(block, "data")
		case kind == "resource":
			h.file(block.Get("resource").Object(), "blob")
		case kind == "tool_result" && nests:
			h.content(block.Get("content"), false)
		}
	}
}
