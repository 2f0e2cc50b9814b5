package telemetry

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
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
	s.id, isText = call.ID.Text()
	if !isText {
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
		{"jsonrpc.request.id", e.safe(s.id)}, {"mcp.protocol.version", e.safe(s.call.Revision)},
		{"mcp.session.id", e.safe(s.call.Session)},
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

// traceparent is W3C Trace Context's, with its ids in hexadecimal.
type traceparent struct {
	trace, span string
	flags       uint32
}

const (
	flagSampled = 1
	flagsKnown  = 3 // the second says that the trace's id is random
)

// parseTraceparent reads a later version as far as version 00 goes, as the standard asks.
func parseTraceparent(text string) (p traceparent, ok bool) {
	fields := strings.SplitN(text, "-", 5)
	if len(fields) < 4 || fields[0] == "ff" || fields[0] == "00" && len(fields) > 4 {
		return p, false
	}
	for i, length := range [...]int{2, 32, 16, 2} {
		isID := length > 2
		if len(fields[i]) != length || strings.Trim(fields[i], "0123456789abcdef") != "" ||
			isID && strings.Trim(fields[i], "0") == "" {
			return p, false
		}
	}
	flags, err := strconv.ParseUint(fields[3], 16, 8)
	// Cloned, so that a queued span does not keep a long text alive.
	return traceparent{strings.Clone(fields[1]), strings.Clone(fields[2]), uint32(flags) & flagsKnown}, err == nil
}

func (p traceparent) String() string {
	return "00-" + p.trace + "-" + p.span + "-0" + strconv.Itoa(int(p.flags))
}

func newID(size int) string {
	id := make([]byte, size)
	rand.Read(id)
	return hex.EncodeToString(id)
}

// validState reports whether text has the form of a tracestate: up to 32 of key=value, in plain ASCII.
func validState(text string) bool {
	if len(text) > limits.TraceState || strings.Count(text, ",") >= 32 {
		return false
	}
	return !slices.ContainsFunc(strings.Split(text, ","), func(member string) bool {
		member = strings.Trim(member, " \t")
		key, value, _ := strings.Cut(member, "=")
		return member != "" && (key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789_-*/@") != "" ||
			value == "" || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' || r == '=' }))
	})
}

// withTraceparent changes that one value. A call with no sound place for it goes on as it is.
func withTraceparent(call *mcp.Message, meta mcp.Object, p traceparent) *mcp.Message {
	if call.Params.Unambiguous("_meta") != nil || meta.Unambiguous("traceparent") != nil {
		return call
	}
	value := `"` + p.String() + `"`
	after := func(member mcp.Member, text string) mcp.Edit {
		return member.Replace(slices.Concat(member.Raw, []byte(text)))
	}
	var edit mcp.Edit
	switch old, holder := meta.Get("traceparent"), call.Params.Get("_meta"); {
	case old.Raw != nil:
		edit = old.Replace([]byte(value))
	case len(meta.Members) > 0:
		edit = after(meta.Members[len(meta.Members)-1], `,"traceparent":`+value)
	case meta.Raw != nil || holder.Raw != nil && !holder.Present():
		edit = holder.Replace([]byte(`{"traceparent":` + value + `}`))
	case holder.Raw == nil && len(call.Params.Members) > 0:
		edit = after(call.Params.Members[0], `,"_meta":{"traceparent":`+value+`}`)
	default:
		return call
	}
	if edited, err := call.Apply(edit); err == nil { // it may have been just under the limit of size
		return edited
	}
	return call
}
