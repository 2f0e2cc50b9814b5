package session

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/known"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// quickConn can send a small message without waiting, which spares a call the switch to another thread.
type quickConn interface {
	// TryWrite sends all of the message or none, and reports which.
	TryWrite(*mcp.Message) bool
}

// forward judges, records and sends what is queued. Nothing else gives a server a message. What the
// server cannot take at once goes to write, and the rest waits behind it.
func (s *Session) forward(p *process) {
	for p.conn != nil && p.writing == nil {
		r, message := s.next(p)
		if message == nil {
			return
		}
		if quick, ok := p.conn.(quickConn); ok && quick.TryWrite(message) {
			continue
		}
		p.writing = r
		if remote, ok := p.conn.(remoteConn); ok {
			bindings := s.bindings(p, r)
			p.slow <- func() error { return remote.WriteMirrored(message, bindings) }
		} else {
			p.slow <- func() error { return p.conn.Write(message) }
		}
	}
}

// write does the writes that may block, outside the lock, until the process is stopped.
func (s *Session) write(p *process) (err error) {
	for {
		select {
		case <-p.ctx.Done():
			return nil
		case send := <-p.slow:
			err = send()
		}
		if err != nil {
			p.deaf()
			return err
		}
		s.mu.Lock()
		p.writing = nil
		s.unlock()
	}
}

// next takes the first message that may go now. What is urgent passes a server that is not ready, and
// everything passes a call that waits for a tool list or for the user.
func (s *Session) next(p *process) (*request, *mcp.Message) {
	for p.ctx.Err() == nil && len(p.urgent) > 0 {
		r := p.urgent[0]
		p.urgent = slices.Delete(p.urgent, 0, 1)
		if message := s.release(p, r, nil); message != nil {
			return r, message
		}
	}
	for at := 0; p.ctx.Err() == nil && p.ready && at < len(s.waiting); {
		r := s.waiting[at]
		if !r.notBefore.IsZero() && time.Now().Before(r.notBefore) || r.turn.Waits() || s.awaitsSuccessor(p, r) {
			at++
			continue
		}
		verdict := s.judge(r)
		if verdict.Action == guard.ListFirst || r.needsSchema {
			s.fetchList(r)
			at++
			continue
		}
		if verdict.Action == guard.ResolveFirst {
			s.resolve(r)
			break // what follows keeps its order
		}
		allowed := verdict.Action == guard.Allow || verdict.Action == guard.Ask && s.consent(p, r, verdict)
		if verdict.Action == guard.Ask && !allowed && r.reply != nil || allowed && !s.hasTurn(r) {
			if r.ruling != nil {
				r.ruling.aged = true
			}
			at++
			continue
		}
		if allowed && r.ruling != nil && r.ruling.aged {
			r.ruling = nil
			continue
		}
		s.waiting = slices.Delete(s.waiting, at, at+1)
		if allowed {
			if message := s.release(p, r, verdict.Notes); message != nil {
				return r, message
			}
		} else if verdict.Action != guard.Ask { // which consent has answered
			s.refuse(r, verdict.Refusal)
		}
	}
	return nil, nil
}

// release records an allowed message and returns the bytes to send, or refuses it and returns nil.
func (s *Session) release(p *process, r *request, notes []guard.Note) *mcp.Message {
	if r.message.Kind != mcp.Request {
		s.rememberNotification(r.message)
		s.settle(r, nil)
		return r.message
	}
	// The client's id goes through unchanged, unless an answer to it could be taken for another's.
	id := r.message.ID
	taken := func(key string) bool { return p.inFlight[key] != nil }
	if r.reply == nil || taken(id.Key()) {
		id = s.freeID(taken)
	}
	message, err := withValue(r.message, r.message.ID, id.Raw)
	if err == nil && r.line != nil && r.line.Related != nil {
		message, err = s.claimProgress(p, r, message)
	}
	if err != nil {
		s.refuse(r, refusal.Unreadable(err))
		return nil
	}
	if r.call != 0 && !r.committed && !s.commit(p, r) {
		return nil
	}
	for _, note := range notes {
		_ = s.host.Record(s.event(r.source, r.call, note.Event, note.Detail))
	}
	r.wireID, r.method, p.inFlight[id.Key()] = id.Raw, r.message.Method, r
	if !p.worked && !opening(message) {
		p.worked, p.recording.whole = true, nil
	}
	if r.fresh = !p.worked; r.method != mcp.MethodPing {
		p.used = time.Now()
	}
	s.limitTime(p, r)
	return message
}

// commit does all that must be done before a call leaves, or refuses it.
func (s *Session) commit(p *process, r *request) bool {
	if !s.spend(r) {
		return false
	}
	if r.isCall() {
		if err := p.visit.Settle(); err != nil {
			s.refuse(r, refusal.NotSent(err))
			return false
		}
	}
	err := s.journalSent(r)
	if err == nil {
		err = s.host.Record(s.entry(r, audit.Sent, ""))
	}
	if err != nil {
		s.refuse(r, refusal.NotSent(fmt.Errorf("no call is passed on while it cannot be recorded: %w", err)))
		return false
	}
	r.committed = true
	s.overtake(r)
	if r.labels.Outbound {
		s.mark(r.tool, known.Labels{Outbound: true})
	}
	if timeout := s.servedBy.Timeout; timeout > 0 && r.isCall() {
		r.deadline = time.Now().Add(time.Duration(timeout))
	}
	return true
}

// refuseWaiting empties the queue when no server will take it. Subscriptions that the client believes
// to be open stay, for the next process.
func (s *Session) refuseWaiting(cause error) {
	waiting := s.waiting
	s.waiting = nil
	for _, r := range waiting {
		switch {
		case r.own != nil:
			r.own(nil, cause)
		case r.listens() && (s.ended != nil || r.acknowledged):
			s.waiting = append(s.waiting, r)
		default:
			s.rememberNotification(r.message)
			s.refuse(r, refusal.NotSent(cause))
		}
	}
}
