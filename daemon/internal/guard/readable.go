package guard

import (
	"bytes"
	"encoding/base64"
	"slices"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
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

// file is the base64 of a resource, or of an image or audio block.
type file struct {
	mcp.Value
	media bool
}

// mayHoldFiles goes by the colon after a key, which is far rarer in text than any of the key's letters.
func mayHoldFiles(doc []byte) bool {
	for {
		colon := bytes.IndexByte(doc, ':')
		if colon < 0 {
			return false
		}
		key := bytes.TrimSpace(doc[:colon])
		if bytes.HasSuffix(key, []byte(`blob"`)) || bytes.HasSuffix(key, []byte(`data"`)) {
			return true
		}
		doc = doc[colon+1:]
	}
}

// redactFiles masks inside the files of a message. One that is text is treated as text, whatever it is
// called. Of the others, a resource loses the keystore's secrets, and real media stay as they are.
func (r Redaction) redactFiles(message *mcp.Message, answers string, found *Found) (*mcp.Message, error) {
	if !mayHoldFiles(message.Raw) {
		return message, nil
	}
	masked := map[string][]byte{}
	for _, f := range handlesOf(message, answers).files {
		const sniffed = 1 << 10
		start, _ := base64.StdEncoding.AppendDecode(nil,
			bytes.ReplaceAll(f.Raw[1:min(sniffed, len(f.Raw))], []byte(`\/`), []byte("/")))
		binary := bytes.IndexByte(start, 0) >= 0 // every format of image and sound has a NUL near its start
		if binary && (f.media || r.Secrets.Plain(f.Raw)) {
			continue
		}
		encoded, _ := f.Text()
		content, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight([]byte(encoded), "=\r\n"))
		if err != nil {
			continue // no client can read it either
		}
		text := append(content, mask.Gap) //nolint:gocritic // so that only a flood reaches the end
		within, tags := Redaction{Secrets: r.Secrets}, []mask.Span(nil)
		if !binary {
			within, tags = r, removals(detect.Tags(text))
		}
		spans, names := within.masks(text, tags, true)
		if mask.Flooded(text, spans) {
			return nil, errFlooded
		}
		if len(spans) > 0 {
			masked[string(f.Raw)] = append(base64.StdEncoding.AppendEncode([]byte(`"`), mask.Replace(content, spans)),
				'"')
			found.add(names)
			found.Hidden = found.Hidden || len(tags) > 0
		}
	}
	if len(masked) == 0 {
		return message, nil
	}
	// structuredContent often has the same file again.
	var spans []mask.Span
	for start, end := range stringsOf(message.Raw) {
		if with := masked[string(message.Raw[start:end])]; with != nil {
			spans = append(spans, mask.Span{Start: start, End: end, With: string(with)})
		}
	}
	return mcp.Parse(mask.Replace(message.Raw, spans))
}

func (f *Found) add(names []string) {
	for _, name := range names {
		if !slices.Contains(f.Masked, name) {
			f.Masked = append(f.Masked, name)
		}
	}
}
