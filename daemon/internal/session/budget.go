package session

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/budget"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/glob"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// hasTurn reports whether no other serial call of the server is ahead of this one. If one is, the session is woken in time.
func (s *Session) hasTurn(r *request) bool {
	if r.turn == nil && r.isCall() && slices.ContainsFunc(s.servedBy.Serial, func(pattern string) bool { return glob.Match(pattern, r.tool) }) {
		r.turn = s.host.Lanes.Join(s.origin.Server, s.Wake)
	}
	return !r.turn.Waits()
}

// spend counts a call against its server's rate, or refuses it. A later round of a call was counted with the first.
func (s *Session) spend(r *request) bool {
	if r.paid || !r.isCall() {
		return true
	}
	wait := s.host.Rates.Take(s.origin.Server, s.servedBy.Rate)
	if wait > 0 {
		s.refuse(r, guard.OverRate(s.servedBy.Rate, wait))
	}
	return wait == 0
}

// limitTime gives a call in flight up at its deadline, if it has one.
func (s *Session) limitTime(p *process, r *request) {
	if r.deadline.IsZero() {
		return
	}
	why := refusal.Refusal{Reason: refusal.Timeout, Retryable: s.harmless(r.tool), Text: fmt.Sprintf("the server did not answer in the %v that the "+
		"user allows, so the call has been cancelled. It may have run, or still be running. Check its effect before you repeat it; "+
		"other calls can be made now, and the user can raise the server's `timeout`.", time.Duration(s.servedBy.Timeout))}
	r.stopTimer()
	r.timer = time.AfterFunc(time.Until(r.deadline), func() {
		s.mu.Lock()
		defer s.unlock()
		if r.reply != nil && p.inFlight[mcp.Value{Raw: r.wireID}.Key()] == r {
			s.recall(p, r, "timeout", why)
		}
	})
}

func (r *request) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

var answerSeed = maphash.MakeSeed()

// noteFailure lets the loop guard see a call that got no answer.
func (s *Session) noteFailure(r *request, reason refusal.Reason) {
	if r.isCall() && s.servedBy != nil && s.servedBy.Loop > 0 {
		s.loops.Note(r.key, budget.Answer{Digest: maphash.String(answerSeed, string(reason)), Failed: true}, s.servedBy.Loop)
	}
}

// noteRepeat lets the loop guard see what a call came to.
func (s *Session) noteRepeat(r *request, answer *mcp.Message) {
	if !r.isCall() || s.servedBy.Loop == 0 || !finished(answer) {
		return
	}
	seen := budget.Answer{Failed: failed(answer)}
	seen.Wrote = !seen.Failed && !s.readOnly(r.tool)
	for _, part := range [...]mcp.Value{answer.Error.Value, answer.Result.Get("content"), answer.Result.Get("structuredContent"), answer.Result.Get("isError")} {
		seen.Digest = seen.Digest*31 + maphash.Bytes(answerSeed, part.Raw)
	}
	s.loops.Note(r.key, seen, s.servedBy.Loop)
}
