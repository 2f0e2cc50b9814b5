package session

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/internal/termtext"
	"github.com/mcpguard/mcpguard/mcp"
)

// Line is what a client sent: a message, or a batch of them. The session keeps Raw.
type Line struct {
	Raw  []byte
	Err  error // mcp.ErrTooLarge if Raw is only an outline
	Lost bool  // an earlier daemon took it, and died
}

// Receive takes a line from the client. It never waits for the server. If it returns false the
// session has ended, and the line was not acted on.
func (s *Session) Receive(line Line, reply Reply) bool {
	parts := read(line.Raw, line.Err)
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
		s.admit(&request{message: part.message, reply: reply, began: time.Now()}, part.err, line.Lost)
	}
	return true
}

func (s *Session) admit(r *request, unreadable error, lost bool) {
	s.hold(r, +1)
	s.identify(r.message)
	if tool, isCall := guard.Tool(r.message); isCall {
		s.callID++
		s.stats.calls++
		r.tool, r.call = tool, s.callID
	}
	switch {
	case r.message.Kind == mcp.Response:
		s.answerAsk(r.message, unreadable)
		s.settle(r, nil)
	case unreadable != nil:
		s.refuse(r, refusal.Unreadable(unreadable))
	case r.message.Kind == mcp.Notification && r.message.Method == mcp.MethodCancelled:
		s.cancel(r.message)
		s.settle(r, nil)
	case lost && r.message.Kind == mcp.Request && !repeatable(r.message):
		s.refuse(r, refusal.Lost(errors.New("the mcpguard daemon ended unexpectedly, and has been restarted")))
	default:
		s.enqueue(r)
	}
}

// repeatable requests change nothing on a new process, so sending one again cannot do a thing twice.
func repeatable(message *mcp.Message) bool {
	return slices.Contains([]string{
		mcp.MethodInitialize, mcp.MethodDiscover, mcp.MethodListen, mcp.MethodListTools, mcp.MethodSubscribe,
		mcp.MethodUnsubscribe, mcp.MethodSetLevel, "ping", "prompts/list", "resources/list", "resources/templates/list",
	}, message.Method)
}

// enqueue refuses at once what it can, so that a refusal does not depend on the server being up.
func (s *Session) enqueue(r *request) {
	if verdict := s.judge(r); verdict.Action == guard.Refuse {
		s.refuse(r, verdict.Refusal)
		return
	}
	if s.held.requests > limits.InFlight || len(s.waiting) >= 2*limits.InFlight || s.held.bytes > limits.HeldBytes {
		s.refuse(r, refusal.Refusal{Reason: refusal.TooLarge, Retryable: true, Text: fmt.Sprintf(
			"this session is at its limit of %d requests or %d MiB in flight. The request did not run; try again when others have finished.",
			limits.InFlight, limits.HeldBytes>>20)})
		return
	}
	if r.message.Kind == mcp.Request {
		s.restart.stalled = false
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

// cancel withdraws a request that still waits, or tells the server ahead of every queue. One that has
// finished needs neither.
func (s *Session) cancel(notice *mcp.Message) {
	id := notice.Params.Get("requestId")
	key := id.Key()
	meant := func(r *request) bool { return r.reply != nil && key != "" && r.message.ID.Key() == key }
	if at := slices.IndexFunc(s.waiting, meant); at >= 0 {
		s.abandon(s.waiting[at])
		s.waiting = slices.Delete(s.waiting, at, at+1)
		return
	}
	p := s.process
	if p == nil {
		return
	}
	r := p.inFlight[key]
	if r == nil || !meant(r) {
		r = p.find(meant)
	}
	if r == nil {
		return
	}
	if notice, err := withValue(notice, id, r.wireID); err == nil {
		p.urgent = append(p.urgent, &request{message: notice})
	}
	s.abandon(r)
	p.keepForLateAnswer(r)
}

func (s *Session) abandon(r *request) {
	if r.call != 0 {
		_ = s.host.Record(s.entry(r, audit.Cancelled, ""))
	}
	s.settle(r, nil)
}
