package telemetry

import (
	"cmp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Call is what a span says of a call, beside its message's method and id.
type Call struct {
	Server, Tool, Session, Client, Revision string
	Remote                                  bool
}

// Span is a call in flight. A nil Span is one that nobody asked for.
type Span struct {
	exporter   *Exporter
	began      time.Time
	call       Call
	method, id string
	own        traceparent
	parent     string
	state      string
	ended      atomic.Bool
}

// Start begins a call's span, and returns the message to send, which makes the server's span its child.
// With no endpoint, or if the caller is not sampling this trace, it returns nil and the same message.
func (e *Exporter) Start(call *mcp.Message, c Call) (*Span, *mcp.Message) {
	if e.sender.Load() == nil {
		return nil, call
	}
	meta := call.Params.Get("_meta").Object()
	text, _ := meta.Get("traceparent").Text()
	parent, continued := parseTraceparent(text)
	if !continued {
		parent = traceparent{trace: newID(16), flags: flagSampled}
	} else if parent.flags&flagSampled == 0 {
		return nil, call
	}
	s := &Span{exporter: e, began: time.Now(), call: c, method: call.Method, parent: parent.span}
	s.own = traceparent{parent.trace, newID(8), parent.flags}
	if state, _ := meta.Get("tracestate").Text(); continued && validState(state) && e.secrets.Text(state) == state {
		s.state = state
	}
	var isText bool
	if s.id, isText = call.ID.Text(); !isText {
		s.id = string(call.ID.Raw)
	}
	return s, withTraceparent(call, meta, s.own)
}

// End queues the span. code is the JSON-RPC error's, or 0. Only the first End counts.
func (s *Span) End(outcome audit.Outcome, reason string, code int) {
	if s == nil || s.ended.Swap(true) {
		return
	}
	e := s.exporter
	to := e.sender.Load()
	if to == nil {
		return
	}
	tool := e.safe(s.call.Tool)
	span := &otlpSpan{
		TraceID: s.own.trace, SpanID: s.own.span, ParentSpanID: s.parent, TraceState: s.state, Flags: s.own.flags,
		Name: s.method, Kind: kindClient, Start: s.began.UnixNano(), End: s.began.Add(time.Since(s.began)).UnixNano(),
	}
	// Backends index spans by name, and a model can guess names without end.
	if tool != "" && reason != string(refusal.Unlisted) {
		span.Name += " " + tool
	}
	var status string
	if code != 0 {
		status = strconv.Itoa(code)
	}
	failure := cmp.Or(status, errorType(outcome, reason))
	if failure != "" {
		span.Status.Code = statusError // with no message, since a server's may quote the arguments
	}
	transport, protocol := "pipe", ""
	if s.call.Remote {
		transport, protocol = "tcp", "http"
	}
	span.Attributes = attributes{
		{"mcp.method.name", s.method}, {"gen_ai.operation.name", "execute_tool"}, {"gen_ai.tool.name", tool},
		{"jsonrpc.request.id", e.safe(s.id)}, {"mcp.protocol.version", e.safe(s.call.Revision)}, {"mcp.session.id", e.safe(s.call.Session)},
		{"network.transport", transport}, {"network.protocol.name", protocol},
		{"error.type", failure}, {"rpc.response.status_code", status},
		{"mcpguard.server", e.safe(s.call.Server)}, {"mcpguard.client", e.safe(s.call.Client)},
		{"mcpguard.outcome", string(outcome)}, {"mcpguard.reason", reason},
	}
	to.add(item{span: span})
}

func errorType(outcome audit.Outcome, reason string) string {
	switch outcome {
	case audit.Error:
		return "tool_error"
	case audit.Refused, audit.Unknown, audit.Cancelled, audit.AfterCancel:
		return cmp.Or(reason, string(outcome))
	}
	return ""
}
