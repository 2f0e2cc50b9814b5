package session

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	joinedNote = "mcpguard: this call repeated one that was still running, so it was not run again. " +
		"This is the result of that earlier call."
	lateNote = "mcpguard: this call repeated one that was given up but finished anyway, so it was not run again. " +
		"This is the late result of that earlier call. To run it once more on purpose, call it again."
)

// harmless reports whether the client was told that running a tool twice does no more than running it once.
func (s *Session) harmless(tool string) bool {
	return s.readOnly(tool) || s.state.Listing.Hints(tool).Object().Get("idempotentHint").True()
}

func (s *Session) readOnly(tool string) bool {
	return s.state.Listing.Hints(tool).Object().Get("readOnlyHint").True()
}

func (s *Session) mayBeRetried(r *request) bool {
	return r.isCall() && s.servedBy.Join && !s.harmless(r.tool)
}

// answerRetry reports whether a call repeats one whose answer is still due. If so it has been answered, or will be
// with that one.
func (s *Session) answerRetry(r *request) bool {
	if !s.mayBeRetried(r) || r.message.Continues() {
		return false
	}
	var first *request
	for other := range s.requests {
		due := other.retry.Attempt == r.retry.Attempt && other.reply != nil && !other.retry.Overtaken
		apart := other.unheard || r.began.Sub(other.began) >= limits.JoinAfter
		if due && apart && (first == nil || other.began.Before(first.began)) {
			first = other
		}
	}
	if first != nil {
		first.joined = append(first.joined, r)
		return true
	}
	result, since, found := s.retries.Recall(&r.retry)
	if result != nil {
		s.share(r, result, lateNote)
	} else if found {
		s.storeJournal()
		s.refuse(r, refusal.Refusal{Reason: refusal.OutcomeUnknown, Text: fmt.Sprintf("the same call was cancelled, "+
			"timed out or lost %v ago, and may or may not have run. This repeat did not run. Check the effect of the "+
			"first before you repeat it; if you then make the call again, it will run.", time.Since(since).Round(
			time.Second))})
	}
	return found
}

// share gives a retry the answer to the call that it repeats, and says so.
func (s *Session) share(r *request, answer *mcp.Message, note string) {
	answer, err := results.Remark(answer, note, s.outputSchema(r.tool))
	if err == nil {
		answer, err = answer.With(answer.ID, r.message.ID.Raw)
	}
	if err != nil {
		s.refuse(r, unreadableAnswer(err))
		return
	}
	s.markRead(r)
	s.conclude(r, answer, audit.Joined)
}

// outputSchema is what the client may hold a tool's results to. It is absent if that is not known.
func (s *Session) outputSchema(tool string) mcp.Value {
	p := s.realProcess()
	if p == nil || !p.visit.Saw(pins.Tool, tool) {
		return mcp.Value{}
	}
	if schema := p.outputSchema(tool); schema.Present() {
		return schema
	}
	return mcp.Value{Raw: []byte("{}")}
}

// handOn lets a retry take the place of a call that the client has cancelled, since its work is still wanted.
func (s *Session) handOn(r *request) {
	heir := r.joined[0]
	heir.joined, r.joined = r.joined[1:], nil
	heir.began = r.began
	heir.turn, r.turn = r.turn, nil
	heir.committed = r.committed
	r.retry.HandOn(&heir.retry, r.committed)
	heir.paid, heir.approved, heir.repeated, heir.needsSchema = r.paid, r.approved, r.repeated, r.needsSchema
	if at := slices.Index(s.waiting, r); at >= 0 {
		s.waiting[at] = heir
	} else {
		heir.wireID, heir.flight, heir.deadline, heir.inherited = r.wireID, r.flight, r.deadline, true
		heir.progress = cmp.Or(r.progress, r.message.Meta(progressToken).Key())
		s.process.inFlight[mcp.Value{Raw: r.wireID}.Key()] = heir
		s.limitTime(s.process, heir)
	}
	s.abandon(r)
}

// HungUp says that nobody will read the answer to a line, though its request was not cancelled.
func (s *Session) HungUp(line *Line) {
	s.locked(func() {
		for r := range s.requests {
			for _, twin := range append([]*request{r}, r.joined...) {
				twin.unheard = twin.unheard || twin.line == line
			}
		}
	})
}

// storeJournal is for a note without which the next daemon is only less sure.
func (s *Session) storeJournal() { s.store(func() { _ = s.host.Journal.Flush() }) }

func (s *Session) noteHeld(r *request) {
	if r.call != 0 && !r.committed && s.retries.Hold(&r.retry) {
		s.storeJournal()
	}
}

// overtake has a write end the memory of the calls before it. Those that came together are not before each other.
func (s *Session) overtake(p *process, r *request) {
	if !s.retries.Overtake(&r.retry) {
		return
	}
	for _, other := range p.inFlight {
		if other.retry.Attempt != r.retry.Attempt && r.began.Sub(other.began) >= limits.JoinAfter {
			other.retry.Overtaken = true
		}
	}
}

// unsettle remembers a call that was sent, and that ends here without its answer.
func (s *Session) unsettle(r *request) {
	if r.isCall() {
		s.retries.GiveUp(&r.retry)
		s.storeJournal()
	}
}

func (s *Session) keepLate(r *request, answer *mcp.Message) {
	if s.harmless(r.tool) {
		return
	}
	if kept := s.retries.Late(&r.retry, answer); kept > 0 {
		s.wakeIn(kept)
	}
}

var answerSeed = maphash.MakeSeed()

// noteFailure lets the loop guard see a call that got no answer.
func (s *Session) noteFailure(r *request, reason refusal.Reason) {
	if r.isCall() && s.servedBy != nil && s.servedBy.Loop > 0 {
		s.loops.Note(r.key, guard.Answer{Digest: maphash.String(answerSeed, string(reason)), Failed: true},
			s.servedBy.Loop)
	}
}

// noteRepeat lets the loop guard see what a call came to.
func (s *Session) noteRepeat(r *request, answer *mcp.Message) {
	if !r.isCall() || s.servedBy.Loop == 0 || !answer.Finished() {
		return
	}
	seen := guard.Answer{Failed: failed(answer)}
	seen.Wrote = !seen.Failed && !s.readOnly(r.tool)
	for _, part := range [...]mcp.Value{answer.Error.Value, answer.Result.Get("content"),
		answer.Result.Get("structuredContent"), answer.Result.Get("isError")} {
		seen.Digest = seen.Digest*31 + maphash.Bytes(answerSeed, part.Raw)
	}
	s.loops.Note(r.key, seen, s.servedBy.Loop)
}
