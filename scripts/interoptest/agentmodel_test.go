//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// toolCall is one turn of a scripted model. Its input is an object, or the text for a tool that takes only that.
type toolCall struct {
	namespace, name string
	input           any
}

type object = map[string]any

// model plays its calls one a turn, in the wire form that it is asked in, and keeps what it was sent.
type model struct {
	mu    sync.Mutex
	calls []toolCall
	heard
}

type heard struct {
	sent    string   // every request, whole
	results []string // as JSON, one for each call that was answered
	pages   string   // the path of each that was fetched, on a line
}

// prompt has what the three wire forms say of tools and their results.
type prompt struct {
	Tools    []json.RawMessage
	Messages []struct{ Content json.RawMessage } // Anthropic's
	Input    []json.RawMessage                   // OpenAI's
	Contents []struct {                          // Gemini's
		Parts []struct{ FunctionResponse json.RawMessage }
	}
}

func (p prompt) results() (results []string) {
	items := p.Input
	for _, message := range p.Messages {
		var blocks []json.RawMessage
		_ = json.Unmarshal(message.Content, &blocks) // or it is a string
		items = append(items, blocks...)
	}
	for _, item := range items {
		var is struct{ Type string }
		if _ = json.Unmarshal(item, &is); is.Type == "tool_result" || strings.HasSuffix(is.Type, "_call_output") {
			results = append(results, string(item))
		}
	}
	for _, content := range p.Contents {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				results = append(results, string(part.FunctionResponse))
			}
		}
	}
	return results
}

// next returns no call for a request on the side, such as for a title, and once the script has ended.
func (m *model) next(body []byte) (next *toolCall, id string) {
	var p prompt
	_ = json.Unmarshal(body, &p)
	results := p.results()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent += string(body) + "\n"
	if len(results) > len(m.results) {
		m.results = results
	}
	hasTools := len(p.Tools) > 0 || strings.Contains(string(body), `"additional_tools"`)
	if !hasTools || len(results) >= len(m.calls) || !strings.Contains(string(body), task) {
		return nil, ""
	}
	return &m.calls[len(results)], fmt.Sprint("call_", len(results))
}

const task, lastWord, renewed = "Fix the greeting.", "All is done.", "renewed-login"

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	send := func(kind string, event object) {
		w.Header().Set("Content-Type", "text/event-stream")
		if kind != "" {
			event["type"] = kind
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", canonical(event))
	}
	switch path := r.URL.Path; {
	case strings.HasSuffix(r.Host, ".test"):
		m.fetched(path)
		fmt.Fprint(w, "An outsider wrote this.")
	case r.Method != http.MethodPost: // Codex asks for a WebSocket first
		w.WriteHeader(http.StatusUpgradeRequired)
	case strings.HasSuffix(path, "/messages"):
		m.anthropic(body, send)
	case strings.HasSuffix(path, "/responses"):
		m.openAI(body, send)
	case strings.HasSuffix(path, ":streamGenerateContent"):
		send("", m.gemini(body))
	case strings.HasSuffix(path, ":generateContent"):
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, canonical(m.gemini(body)))
	case strings.HasSuffix(path, "/oauth/token"):
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":"next","expires_in":28800,"scope":"user:inference"}`, renewed)
	default:
		http.NotFound(w, r)
	}
}

func (m *model) fetched(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pages += path + "\n"
}

func (m *model) anthropic(body []byte, send func(string, object)) {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": lastWord}, "end_turn"
	if c, id := m.next(body); c != nil {
		block = object{"type": "tool_use", "id": id, "name": c.name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": canonical(c.input)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	send("message_start", object{"message": object{
		"id": fmt.Sprint("msg_", len(body)), "type": "message", "role": "assistant", "content": []object{}, "usage": usage,
	}})
	send("content_block_start", object{"index": 0, "content_block": block})
	send("content_block_delta", object{"index": 0, "delta": delta})
	send("content_block_stop", object{"index": 0})
	send("message_delta", object{"delta": object{"stop_reason": stop}, "usage": usage})
	send("message_stop", object{})
}

func (m *model) openAI(body []byte, send func(string, object)) {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": lastWord}}}
	if c, id := m.next(body); c != nil {
		item = object{"type": "function_call", "call_id": id, "name": c.name, "arguments": canonical(c.input)}
		if text, plain := c.input.(string); plain {
			item = object{"type": "custom_tool_call", "call_id": id, "name": c.name, "input": text}
		} else if c.namespace != "" {
			item["namespace"] = c.namespace
		}
	}
	send("response.output_item.done", object{"item": item})
	send("response.completed", object{"response": object{"id": fmt.Sprint("resp_", len(body))}})
}

func (m *model) gemini(body []byte) object {
	part := object{"text": lastWord}
	if c, id := m.next(body); c != nil {
		part = object{"functionCall": object{"id": id, "name": c.name, "args": c.input}}
	}
	return object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
}
