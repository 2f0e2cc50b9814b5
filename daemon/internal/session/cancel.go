package session

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Cancel withdraws a line's request, for a client that cancels by hanging up. Its id would not do:
// over HTTP several requests in flight may share one.
func (s *Session) Cancel(line *Line) {
	meant := func(r *request) bool { return r.reply != nil && r.line == line }
	s.do(func() { s.cancel(cancellation("the client closed the stream"), meant) })
}

func cancellation(reason string) *mcp.Message {
	notice, _ := mcp.Parse(wire.Notification(mcp.MethodCancelled, []byte(`{"requestId":0,"reason":"`+reason+`"}`)))
	return notice
}

func (s *Session) cancelByID(notice *mcp.Message) {
	key := notice.Params.Get("requestId").Key()
	s.cancel(notice, func(r *request) bool { return r.reply != nil && key != "" && r.message.ID.Key() == key })
}

// cancel withdraws a request that still waits, or tells the server ahead of every queue. One that has
// finished needs neither.
func (s *Session) cancel(notice *mcp.Message, meant func(*request) bool) {
	p, r := s.process, (*request)(nil)
	for other := range s.requests {
		if at := slices.IndexFunc(other.joined, meant); at >= 0 {
			s.abandon(other.joined[at])
			other.joined = slices.Delete(other.joined, at, at+1)
			return
		}
		if meant(other) && (r == nil || other.began.Before(r.began)) {
			r = other
		}
	}
	switch {
	case r == nil:
	case len(r.joined) > 0:
		s.handOn(r)
	case s.remove(r):
		s.abandon(r)
	default:
		p.tellCancelled(r, notice)
		s.unsettle(r)
		s.abandon(r)
		p.keepForLateAnswer(r)
	}
}

func (s *Session) abandon(r *request) {
	if r.call != 0 {
		s.record(s.entry(r, audit.Cancelled, ""))
		r.span.End(audit.Cancelled, "", 0)
	}
	s.settle(r, nil)
}

// recall cancels a call in flight of mcpguard's own accord, and answers it.
func (s *Session) recall(p *process, r *request, reason string, why refusal.Refusal) {
	p.tellCancelled(r, cancellation(reason))
	s.refuse(r, why)
	p.keepForLateAnswer(r)
}

func (p *process) tellCancelled(r *request, notice *mcp.Message) {
	r.cancelled, p.used = true, time.Now()
	if notice, err := notice.With(notice.Params.Get("requestId"), r.wireID); err == nil {
		p.rush(notice)
	}
}

// Withdraw takes the server away now. The channel is closed once its processes are gone; it is nil if
// there are none. The next request may try to start another.
func (s *Session) Withdraw(cause error) (gone <-chan struct{}) {
	s.doAside(func() { gone = s.withdraw(cause) })
	return gone
}

// lastWrites is how long a server that is taken away has to take what is on its way to it.
const lastWrites = 100 * time.Millisecond

func (s *Session) withdraw(cause error) <-chan struct{} {
	s.refuseWaiting(cause)
	p := s.process
	if p == nil {
		return nil
	}
	s.recallAll(p, cause, func(r *request) bool { return r.call != 0 })
	if len(p.urgent) == 0 {
		p.stop(cause)
	} else { // by the writer, after the cancellations
		p.leaving = cause
		time.AfterFunc(lastWrites, func() { p.stop(cause) })
	}
	return p.gone
}

// recallAll cancels calls in flight, and answers them with cause.
func (s *Session) recallAll(p *process, cause error, affected func(*request) bool) {
	for _, r := range slices.Collect(maps.Values(p.inFlight)) {
		if r.reply != nil && affected(r) {
			s.recall(p, r, "revoked", refusal.Lost(cause))
		}
	}
}

// recallRevoked ends the calls to tools that have been revoked by name. Once the channel is closed, none is on
// its way any more.
func (s *Session) recallRevoked(tools []string) <-chan struct{} {
	p := s.process
	if p == nil || len(tools) == 0 {
		return nil
	}
	affected := func(r *request) bool { return r.call != 0 && slices.Contains(tools, r.tool) }
	s.recallAll(p, refusal.Final{Text: "the user has revoked this tool"}, affected)
	out := p.writing
	if out == nil || !affected(out.request) {
		return nil
	}
	over := make(chan struct{})
	go func() {
		defer close(over)
		select {
		case <-out.over:
		case <-time.After(lastWrites): // half written, it would still arrive
			p.stop(errors.New("the server was restarted to stop a call to a revoked tool"))
			<-p.gone
		}
	}()
	return over
}

// Disconnect ends the connection to the server now, whatever is in flight. The next request opens another.
func (s *Session) Disconnect(cause error) {
	s.doAside(func() {
		if s.process != nil {
			s.process.stop(cause)
		}
	})
}
