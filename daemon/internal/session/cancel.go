package session

import (
	"slices"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/mcp"
)

// Cancel withdraws a line's request, for a client that cancels by hanging up. Its id would not do:
// over HTTP several requests in flight may share one.
func (s *Session) Cancel(line *Line) {
	notice, _ := compose(mcp.Notification, mcp.MethodCancelled, []byte(`{"requestId":0,"reason":"the client closed the stream"}`))
	s.mu.Lock()
	defer s.unlock()
	s.cancel(notice, func(r *request) bool { return r.reply != nil && r.line == line })
}

func (s *Session) cancelByID(notice *mcp.Message) {
	key := notice.Params.Get("requestId").Key()
	s.cancel(notice, func(r *request) bool { return r.reply != nil && key != "" && r.message.ID.Key() == key })
}

// cancel withdraws a request that still waits, or tells the server ahead of every queue. One that has
// finished needs neither.
func (s *Session) cancel(notice *mcp.Message, meant func(*request) bool) {
	if at := slices.IndexFunc(s.waiting, meant); at >= 0 {
		s.abandon(s.waiting[at])
		s.waiting = slices.Delete(s.waiting, at, at+1)
		return
	}
	p := s.process
	if p == nil {
		return
	}
	id := notice.Params.Get("requestId")
	r := p.inFlight[id.Key()]
	if r == nil || !meant(r) {
		r = p.find(meant)
	}
	if r == nil {
		return
	}
	if notice, err := withValue(notice, id, r.wireID); err == nil {
		p.rush(notice)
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
