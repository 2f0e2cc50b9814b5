package session

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/mirror"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/internal/known"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/internal/termtext"
	"github.com/mcpguard/mcpguard/mcp"
)

// Line is what a client sent: a message, or a batch of them.
type Line struct {
	Lost    bool               // an earlier daemon took it, and died
	Headers mirror.Lookup      // the HTTP headers that must repeat it, if any
	Related func(*mcp.Message) // takes its progress or its subscription's events, in place of Client.Send

	parts []part
}

// ReadLine parses a line, and keeps raw. err is mcp.ErrTooLarge if raw is only an outline.
func ReadLine(raw []byte, err error) *Line { return &Line{parts: read(raw, err)} }

// Message returns the line's one message, or nil if it is a batch.
func (l *Line) Message() (*mcp.Message, error) {
	if l.parts[0].batched {
		return nil, nil
	}
	return l.parts[0].message, l.parts[0].err
}

// Asks reports whether the line has a request in it.
func (l *Line) Asks() bool {
	return slices.ContainsFunc(l.parts, func(p part) bool { return p.message.Kind == mcp.Request })
}

// Receive takes a line from the client. It never waits for the server. If it returns false the
// session has ended, and the line was not acted on.
func (s *Session) Receive(line *Line, reply Reply) bool {
	parts := line.parts
	s.mu.Lock()
	for s.paused != nil {
		paused := s.paused
		s.mu.Unlock()
		<-paused
		s.mu.Lock()
	}
	defer s.unlock()
	if s.ended != nil {
		return false
	}
	if parts[0].batched {
		reply = gather(len(parts), reply)
	}
	for _, part := range parts {
		s.admit(&request{message: part.message, line: line, reply: reply, began: time.Now()}, part.err)
	}
	return true
}

func (s *Session) admit(r *request, unreadable error) {
	s.identify(r.message)
	if name, called := r.message.Called(); called {
		s.beginCall(r, name)
	}
	if unreadable == nil {
		unreadable = s.takeOurRound(r)
	}
	r.sent, r.method = r.message, r.message.Method
	r.attempt, r.source = s.attemptOf(r), s.source(r)
	s.hold(r, +1)
	r.acknowledged = r.line.Lost && r.listens() && s.state.Acknowledged[r.message.ID.Key()]
	switch {
	case r.message.Kind == mcp.Response:
		s.answerAsk(r.message, unreadable)
		s.settle(r, nil)
	case unreadable != nil:
		s.refuse(r, refusal.Unreadable(unreadable))
	case r.message.Kind == mcp.Notification && r.message.Method == mcp.MethodCancelled:
		s.cancelByID(r.message)
		s.settle(r, nil)
	case r.line.Lost && r.message.Kind == mcp.Request && !repeatable(r.message):
		cause := errors.New("the mcpguard daemon ended unexpectedly, and has been restarted")
		if s.wasHeld(r) {
			s.refuse(r, refusal.NotSent(cause))
		} else {
			s.refuse(r, refusal.Lost(cause))
		}
	default:
		s.enqueue(r)
	}
}

func (s *Session) beginCall(r *request, tool string) {
	s.callID++
	s.stats.calls++
	r.tool, r.call, r.key = tool, s.callID, s.callKey(r.message)
	if continues(r.message) {
		_, r.paid = s.paid.take(r.key)
	}
	s.mark(tool, known.Labels{})
	if r.message.Raw != nil && r.message.Method == mcp.MethodCallTool {
		r.span, r.message = s.host.Traces.Start(r.message, telemetry.Call{
			Server: s.origin.Server, Tool: tool, Session: s.state.ID, Client: s.state.Client, Revision: s.state.Revision,
			Remote: s.servedBy != nil && s.servedBy.Remote(),
		})
	}
}

// source is the name by which a request's answer is labelled and redacted.
func (s *Session) source(r *request) string {
	if r.isCall() || r.method == mcp.MethodReadResource {
		return r.tool
	}
	if task, named := s.task(r.message.Params); named {
		return s.host.Tasks.Tool(task)
	}
	return ""
}

// repeatable requests change nothing on a new process, so sending one again cannot do a thing twice.
func repeatable(message *mcp.Message) bool {
	return slices.Contains([]string{
		mcp.MethodInitialize, mcp.MethodDiscover, mcp.MethodListen, mcp.MethodListTools, mcp.MethodSubscribe,
		mcp.MethodUnsubscribe, mcp.MethodSetLevel, mcp.MethodListPrompts, mcp.MethodPing, mcp.MethodListResources, mcp.MethodListTemplates,
	}, message.Method)
}

// enqueue refuses at once what it can, so that a refusal does not depend on the server being up.
func (s *Session) enqueue(r *request) {
	verdict := s.judge(r)
	// A retry that is answered without running uses up no budget.
	overBudget := verdict.Refusal.Reason == refusal.Rate || verdict.Refusal.Reason == refusal.Loop
	if verdict.Action == guard.Refuse && !overBudget {
		s.refuse(r, verdict.Refusal)
		return
	}
	if s.held.requests > limits.InFlight || len(s.waiting) >= 2*limits.InFlight || s.held.bytes > limits.HeldBytes {
		s.refuse(r, refusal.Refusal{Reason: refusal.TooLarge, Retryable: true, Text: fmt.Sprintf(
			"this session is at its limit of %d requests or %d MiB in flight. The request did not run; try again when others have finished.",
			limits.InFlight, limits.HeldBytes>>20)})
		return
	}
	if s.retried(r) {
		return
	}
	if overBudget {
		s.refuse(r, verdict.Refusal)
		return
	}
	if r.message.Kind == mcp.Request {
		s.restart.stalled = false
	} else if s.restart.stalled { // nothing would take it, and it is no reason to try another start
		s.rememberNotification(r.message)
		s.settle(r, nil)
		return
	}
	s.waiting = append(s.waiting, r)
}

// identify learns the client's name and revision from whichever message first gives them.
func (s *Session) identify(message *mcp.Message) {
	info := message.Params.Get("clientInfo")
	if message.Method != mcp.MethodInitialize {
		if s.state.Revision != "" {
			return
		}
		revision, modern := message.Meta(mcp.MetaVersion).Text()
		if !modern {
			return
		}
		s.state.Revision, info = termtext.Line(revision, 32), message.Meta(mcp.MetaClient)
	}
	name, _ := info.Object().Get("name").Text()
	s.state.Client, s.unsaved = termtext.Line(s.host.Secrets.Text(name), 64), true
}
