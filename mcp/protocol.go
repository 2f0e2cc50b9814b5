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
