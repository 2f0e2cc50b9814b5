package session

import (
	"errors"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/refusal"
)

// Withdraw takes the server away now. The channel is closed once its processes are gone; it is nil if
// there are none. The next request may try to start another.
func (s *Session) Withdraw(cause error) <-chan struct{} {
	s.mu.Lock()
	defer s.unlockAside()
	return s.withdraw(cause)
}

func (s *Session) withdraw(cause error) <-chan struct{} {
	s.refuseWaiting(cause)
	p := s.process
	if p == nil {
		return nil
	}
	s.recallAll(p, cause, func(r *request) bool { return r.call != 0 })
	s.forward(p) // the cancellations, if the server takes them at once
	p.stop(cause)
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

// recallRevoked ends the calls to tools that have been revoked by name.
func (s *Session) recallRevoked(tools []string) <-chan struct{} {
	p := s.process
	if p == nil || len(tools) == 0 {
		return nil
	}
	cause := refusal.Final{Text: "the user has revoked this tool"}
	affected := func(r *request) bool { return r.call != 0 && slices.Contains(tools, r.tool) }
	s.recallAll(p, cause, affected)
	if p.writing == nil || !affected(p.writing) {
		return nil
	}
	// One that is half written would still arrive, after the user has been told that none can.
	p.stop(errors.New("the server was restarted to stop a call to a revoked tool"))
	return p.gone
}
