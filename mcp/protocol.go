package mcp

import "strconv"

// The methods that mcpguard acts on. Every other passes without being understood.
const (
	MethodInitialize    = "initialize"
	MethodInitialized   = "notifications/initialized"
	MethodDiscover      = "server/discover"
	MethodListTools     = "tools/list"
	MethodCallTool      = "tools/call"
	MethodListPrompts   = "prompts/list"
	MethodGetPrompt     = "prompts/get"
	MethodElicit        = "elicitation/create"
	MethodToolsChanged  = "notifications/tools/list_changed"
	MethodCancelled     = "notifications/cancelled"
	MethodListen        = "subscriptions/listen"
	MethodAcknowledged  = "notifications/subscriptions/acknowledged"
	MethodSubscribe     = "resources/subscribe"
	MethodUnsubscribe   = "resources/unsubscribe"
	MethodSetLevel      = "logging/setLevel"
	MethodListRoots     = "roots/list"
	MethodPing          = "ping"
	MethodSample        = "sampling/createMessage"
	MethodListResources = "resources/list"
	MethodListTemplates = "resources/templates/list"
	MethodReadResource  = "resources/read"
)

// Keys of _meta, from revision 2026-07-28 on.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaClient       = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
)

// Modern reports whether a request names its own revision, as every one does from 2026-07-28 on.
func (m *Message) Modern() bool { return m.Meta(MetaVersion).Present() }

// Error codes, of JSON-RPC and of MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// Code is an error response's code, and zero for any other message.
func (m *Message) Code() int {
	code, _ := strconv.Atoi(string(m.Error.Get("code").Raw))
	return code
}

// Repeatable reports whether a request changes nothing on a new process, so that sending it again cannot do a thing
// twice.
func (m *Message) Repeatable() bool {
	return m.Opens() || m.Method == MethodSubscribe || m.Method == MethodUnsubscribe
}

// Opens reports whether a request leaves a process as it was started.
func (m *Message) Opens() bool {
	switch m.Method {
	case MethodInitialize, MethodDiscover, MethodListen, MethodSetLevel, MethodPing:
		return true
	}
	_, lists := Lists[m.Method]
	return lists
}

// Continues reports whether a request is a later round of one that asked for input.
func (m *Message) Continues() bool {
	return m.Params.Get("requestState").Present() || m.Params.Get("inputResponses").Present()
}

// AsksForInput reports whether an answer is such a question.
func (m *Message) AsksForInput() bool {
	kind, _ := m.Result.Get("resultType").Text()
	return kind == "input_required"
}

// Finished is false for an answer that asks for input, or stands for a task.
func (m *Message) Finished() bool {
	kind, _ := m.Result.Get("resultType").Text()
	return (kind == "" || kind == "complete") && !m.Result.Get("task").Present()
}

// Capabilities are the client's, as of a request. initialize is the params of its handshake, if it has had one.
func (m *Message) Capabilities(initialize []byte) Object {
	switch {
	case m.Modern():
		return m.Meta(MetaCapabilities).Object()
	case m.Method == MethodInitialize:
		return m.Params.Get("capabilities").Object()
	}
	return Value{Raw: initialize}.Object().Get("capabilities").Object()
}

// WantsChanges reports whether a subscription asks for the changes of "tools", "prompts" or "resources".
func (m *Message) WantsChanges(list string) bool {
	return m.Params.Get("notifications").Object().Get(list + "ListChanged").True()
}

// Fetches has, for each request that reads data without a tool, the schema of what the guards take as its
// arguments. Its method stands where a tool's name would.
var Fetches = map[string]Value{
	MethodReadResource: {Raw: []byte(`{"properties":{"uri":{}}}`)},
	MethodGetPrompt:    {Raw: []byte(`{"properties":{"name":{}}}`)},
}

// Called returns the name by which a request is guarded and recorded: its tool's, or its method if it is one of
// Fetches.
func (m *Message) Called() (name string, is bool) {
	if m.Method == MethodCallTool {
		name, _ = m.Params.Get("name").Text()
		return name, true
	}
	_, is = Fetches[m.Method]
	return m.Method, is
}

// Arguments is a call's. Those of a fetch are its params, less what belongs to the protocol.
func (m *Message) Arguments() Value {
	if m.Method == MethodCallTool {
		return m.Params.Get("arguments")
	}
	return Value{Raw: m.Params.Rewrite(func(name string, value []byte) []byte {
		if name == "_meta" || name == "requestState" || name == "inputResponses" {
			return nil
		}
		return value
	})}
}

// Serves returns the fetch that a message lists, watches or completes for, and which is of no use without it.
func (m *Message) Serves() (fetch string) {
	switch m.Method {
	case MethodListResources, MethodListTemplates, MethodSubscribe:
		return MethodReadResource
	case MethodListPrompts:
		return MethodGetPrompt
	case "completion/complete":
		if kind, _ := m.Params.Get("ref").Object().Get("type").Text(); kind == "ref/prompt" {
			return MethodGetPrompt
		}
		return MethodReadResource
	}
	return ""
}
