package session

import (
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Cancel withdraws a line's request, for a client that cancels by hanging up. Its id would not do:
// over HTTP several requests in flight may share one.
func (s *Session) Cancel(line *Line) {
	s.mu.Lock()
	defer s.unlock()
	s.cancel(cancellation("the client closed the stream"), func(r *request) bool { return r.reply != nil && r.line == line })
}

func cancellation(reason string) *mcp.Message {
	notice, _ := compose(mcp.Notification, mcp.MethodCancelled, []byte(`{"requestId":0,"reason":"`+reason+`"}`))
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
	switch at := slices.Index(s.waiting, r); {
	case r == nil:
	case len(r.joined) > 0:
		s.handOn(r)
	case at >= 0:
		s.abandon(r)
		s.waiting = slices.Delete(s.waiting, at, at+1)
	default:
		p.tellCancelled(r, notice)
		s.unsettle(r)
		s.abandon(r)
		p.keepForLateAnswer(r)
	}
}

// recall cancels a call in flight of mcpguard's own accord, and answers it.
func (s *Session) recall(p *process, r *request, reason string, why refusal.Refusal) {
	p.tellCancelled(r, cancellation(reason))
	s.refuse(r, why)
	p.keepForLateAnswer(r)
}

func (p *process) tellCancelled(r *request, notice *mcp.Message) {
	r.cancelled, p.used = true, time.Now()
	if notice, err := withValue(notice, notice.Params.Get("requestId"), r.wireID); err == nil {
		p.rush(notice)
	}
}

func (s *Session) abandon(r *request) {
	if r.call != 0 {
		_ = s.host.Record(s.entry(r, audit.Cancelled, ""))
		r.span.End(audit.Cancelled, "", 0)
	}
	s.settle(r, nil)
}

// answeredLate records that a call went on after it was given up. The answer is not delivered: some
// clients drop the connection on an id that they have forgotten.
func (s *Session) answeredLate(p *process, r *request, answer *mcp.Message, unreadable error) {
	p.late = slices.DeleteFunc(p.late, func(other *request) bool { return other == r })
	r.turn.Leave()
	if r.call == 0 {
		return
	}
	record := s.entry(r, audit.AfterCancel, "")
	if unreadable == nil {
		s.noteAccepted(r, answer)
		s.keepLate(r, answer)
		if failed(answer) {
			record.Reason = string(audit.Error)
		}
	}
	_ = s.host.Record(record)
}
