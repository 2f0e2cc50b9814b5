package session

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/pins"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/internal/trim"
	"github.com/mcpguard/mcpguard/mcp"
)

// subject is what a server's message is about.
type subject struct {
	method string // of the request that it answers
	tool   string // whose result it may hold
	call   uint64
	schema mcp.Value // of that result
}

func (s *Session) subject(p *process, message *mcp.Message) (about subject) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := p.inFlight[message.ID.Key()]; r != nil && message.Kind == mcp.Response {
		about = subject{method: r.method, tool: r.source, call: r.call}
	} else if task, named := s.task(message.Params); named {
		about.tool = s.host.Tasks.Tool(task)
	}
	if about.tool != "" {
		about.schema = p.outputSchema(about.tool)
	}
	return about
}

func (p *process) outputSchema(tool string) mcp.Value {
	live, digest := p.visit.Definition(tool)
	schema, found := p.schemas[digest]
	if !found {
		schema = mcp.Value{Raw: live}.Object().Get("outputSchema")
		put(&p.schemas, digest, schema)
	}
	return schema
}

// clean makes a server's message fit for the model. It takes time, so the lock is not held.
func (s *Session) clean(message *mcp.Message, about subject) (*mcp.Message, guard.Found, error) {
	server := s.host.Config().Servers[s.origin.Server]
	message, found, err := guard.Redact(message, about.method, s.redaction(server, about.tool))
	if err != nil || server == nil || about.tool == "" || about.method == mcp.MethodReadResource {
		return message, found, err
	}
	if about.call != 0 && finished(message) && !failed(message) {
		s.host.Drift.Observe(server.Name, about.tool, about.schema.Raw, message.Result.Raw)
	}
	if len(found.Masked) > 0 && (about.call != 0 || about.method == methodTaskResult) {
		message, _ = trim.Conform(message, about.schema) // with an error it is unchanged
	}
	if server.MaxResult == 0 && len(server.DropFields) == 0 {
		return message, found, nil
	}
	if about.call != 0 || about.method == methodTaskResult {
		return s.shrink(message, server, about.schema), found, nil
	}
	// A task's state has its result inside it.
	if body(message).Get("result").Present() {
		message, err = s.shrinkInside(message, server, about.schema)
	}
	return message, found, err
}

// shrink never loses a result: one that cannot be made smaller passes whole.
func (s *Session) shrink(answer *mcp.Message, server *config.Server, schema mcp.Value) *mcp.Message {
	answer, dropErr := trim.Drop(answer, server.DropFields, schema)
	answer, capErr := trim.Cap(answer, int(server.MaxResult), schema, s.host.Spool.Keep)
	if err := errors.Join(dropErr, capErr); err != nil {
		s.host.Log.Warn("a result was not made smaller", "server", server.Name, "error", err)
	}
	return answer
}

func (s *Session) shrinkInside(state *mcp.Message, server *config.Server, schema mcp.Value) (*mcp.Message, error) {
	result := body(state).Get("result")
	answer, err := mcp.Parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":0,"result":%s}`, result.Raw))
	if err != nil {
		return nil, err
	}
	return withValue(state, result, s.shrink(answer, server, schema).Envelope.Get("result").Raw)
}

func body(message *mcp.Message) mcp.Object {
	if message.Kind == mcp.Response {
		return message.Result
	}
	return message.Params
}

// finished is false for an answer that asks for input, or stands for a task.
func finished(answer *mcp.Message) bool {
	kind, _ := answer.Result.Get("resultType").Text()
	return (kind == "" || kind == "complete") && !answer.Result.Get("task").Present()
}

func failed(answer *mcp.Message) bool {
	return answer.Failed() || string(answer.Result.Get("isError").Raw) == "true"
}

// noteFound records what was done to a message, and what was seen in it.
func (s *Session) noteFound(found guard.Found, about subject, message *mcp.Message) {
	note := func(event, detail string) {
		if about.call != 0 || s.findings.allow() {
			record := s.event(about.tool, about.call, event, detail)
			s.later(func() { _ = s.host.Record(record) })
		}
	}
	if len(found.Masked) > 0 {
		note("masked", strings.Join(found.Masked, ", "))
	}
	if found.Hidden {
		note("hidden_text", "removed")
	}
	if found.Suspect != "" {
		note("suspect", found.Suspect)
	}
	if found.Hidden || found.Suspect != "" {
		s.markUntrusted(cmp.Or(about.tool, about.method, message.Method))
	}
}

// deniesSampling reports whether a message asks the model for something, and the user has forbidden that.
func (s *Session) deniesSampling(message *mcp.Message) bool {
	server := s.host.Config().Servers[s.origin.Server]
	if server == nil || server.Sampling != "deny" || !guard.Samples(message) {
		return false
	}
	if s.findings.allow() {
		_ = s.host.Record(s.event("", 0, "sampling_denied", ""))
	}
	return true
}

var noSampling = refusal.Refusal{Reason: refusal.Rule, Text: "the server asked the model a question of its own (sampling), which the user " +
	"has denied it. The request got as far as that question, and no further. Repeating it will not help; the user can change `sampling`."}

// outputSchema is what the client may hold a tool's results to. It is absent if that is not known.
func (s *Session) outputSchema(tool string) mcp.Value {
	p := s.process
	if p == nil || !p.visit.Saw(pins.Tool, tool) {
		return mcp.Value{}
	}
	if schema := p.outputSchema(tool); schema.Present() {
		return schema
	}
	return mcp.Value{Raw: []byte("{}")}
}
