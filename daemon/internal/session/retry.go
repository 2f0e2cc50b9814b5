package session

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/internal/trim"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	joinedNote = "mcpguard: this call repeated one that was still running, so it was not run again. This is the result of that earlier call."
	lateNote   = "mcpguard: this call repeated one that was given up but finished anyway, so it was not run again. This is the late " +
		"result of that earlier call. To run it once more on purpose, call it again."
)

// unsettled is a call that may have run, and whose answer the client has not had.
type unsettled struct {
	attempt   attempt
	since     time.Time
	result    *mcp.Message // if it has come
	told      bool         // a retry has had outcome_unknown
	overtaken bool         // by another write, so its result no longer says how things stand
	note      *note
}

// attempt is equal for a call and its retry, which can take the same answer.
type attempt [16]byte

// harmless reports whether the client was told that running a tool twice does no more than running it once.
func (s *Session) harmless(tool string) bool {
	return s.readOnly(tool) || string(s.state.Listing.Hints(tool).Object().Get("idempotentHint").Raw) == "true"
}

func (s *Session) readOnly(tool string) bool {
	return string(s.state.Listing.Hints(tool).Object().Get("readOnlyHint").Raw) == "true"
}

func (s *Session) mayBeRetried(r *request) bool {
	return r.isCall() && s.servedBy.Join && !s.harmless(r.tool)
}

func (s *Session) attemptOf(r *request) attempt {
	if r.key == "" {
		return attempt{}
	}
	return attempt(s.salted(r.key + strconv.FormatBool(r.message.Modern()) + strconv.FormatBool(r.message.Params.Get("task").Present())))
}

// retried reports whether a call repeats one whose answer is still due. If so it has been answered, or will be with that one.
func (s *Session) retried(r *request) bool {
	if !s.mayBeRetried(r) || continues(r.message) {
		return false
	}
	var first *request
	for other := range s.requests {
		due := other.attempt == r.attempt && other.reply != nil && !other.overtaken
		if due && (other.unheard || r.began.Sub(other.began) >= limits.JoinAfter) && (first == nil || other.began.Before(first.began)) {
			first = other
		}
	}
	if first != nil {
		first.joined = append(first.joined, r)
		return true
	}
	return s.answerUnsettled(r)
}

func (s *Session) answerUnsettled(r *request) bool {
	s.forgetUnsettled()
	same := func(u *unsettled) bool { return u.attempt == r.attempt }
	if at := slices.IndexFunc(s.unsettled, func(u *unsettled) bool { return same(u) && u.result != nil }); at >= 0 {
		late := s.unsettled[at]
		r.note, late.note = late.note, nil
		s.forget(func(u *unsettled) bool { return u == late })
		s.share(r, late.result, lateNote)
		return true
	}
	if at := slices.IndexFunc(s.unsettled, func(u *unsettled) bool { return same(u) && !u.told }); at >= 0 {
		for _, u := range s.unsettled {
			if same(u) {
				u.told = true
				s.host.Journal.erase(u.note)
			}
		}
		s.refuse(r, refusal.Refusal{Reason: refusal.OutcomeUnknown, Text: fmt.Sprintf("the same call was cancelled, timed out or lost %v ago, "+
			"and may or may not have run. This repeat did not run. Check the effect of the first before you repeat it; "+
			"if you then make the call again, it will run.", time.Since(s.unsettled[at].since).Round(time.Second))})
		return true
	}
	r.again = slices.ContainsFunc(s.unsettled, same)
	s.forget(same)
	return false
}

// overtake ends the memory of the calls before a write: one of them made again is meant, as when a file is saved
// as A, B and A. Calls that came together are not before each other, and neither are those that are repeated
// together, so these keep their warning.
func (s *Session) overtake(write *request) {
	if !write.isCall() || s.readOnly(write.tool) || continues(write.message) {
		return
	}
	for _, u := range s.unsettled {
		if u.attempt != write.attempt {
			u.overtaken, u.result = true, nil
		}
	}
	if write.again {
		return
	}
	s.forget(func(u *unsettled) bool { return u.overtaken })
	for _, other := range s.process.inFlight {
		if other.attempt != write.attempt && write.began.Sub(other.began) >= limits.JoinAfter {
			other.overtaken = true
		}
	}
}

func (s *Session) forget(done func(*unsettled) bool) {
	s.unsettled = slices.DeleteFunc(s.unsettled, func(u *unsettled) bool {
		if !done(u) {
			return false
		}
		s.host.Journal.erase(u.note)
		return true
	})
}

// HungUp says that nobody will read the answer to a line, though its request was not cancelled.
func (s *Session) HungUp(line *Line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.requests {
		for _, twin := range append([]*request{r}, r.joined...) {
			twin.unheard = twin.unheard || twin.line == line
		}
	}
}

// unsettle remembers a call that was sent, and that ends here without its answer.
func (s *Session) unsettle(r *request) {
	if r.isCall() {
		r.unsettled = &unsettled{attempt: r.attempt, since: time.Now(), overtaken: r.overtaken, note: r.note}
		s.host.Journal.giveUp(r.note)
		r.note = nil
		s.unsettled = append(s.unsettled, r.unsettled)
		s.forgetUnsettled()
	}
}

// keepLate keeps the answer to a call that was given up, for its retry. An error is most often the
// server's way to confirm the cancellation, and says nothing of what had been done by then.
func (s *Session) keepLate(r *request, answer *mcp.Message) {
	u := r.unsettled
	switch kind, _ := answer.Result.Get("resultType").Text(); {
	case u == nil || u.overtaken || answer.Failed() || !slices.Contains(s.unsettled, u) || s.harmless(r.tool):
	case kind == "input_required": // it has stopped to ask, so its retry must run
		s.forget(func(other *unsettled) bool { return other == u })
	default:
		u.result, _ = mcp.Parse(bytes.Clone(answer.Raw))
		s.forgetUnsettled()
		s.wakeIn(time.Until(u.since.Add(limits.RetryMemory)))
	}
	r.unsettled = nil
}

func (s *Session) forgetUnsettled() {
	tooMany := len(s.unsettled) - limits.RetryCalls
	s.forget(func(u *unsettled) bool {
		tooMany--
		return tooMany >= 0 || time.Since(u.since) >= limits.RetryMemory
	})
	kept, size := 0, 0
	for _, u := range slices.Backward(s.unsettled) {
		if u.result == nil {
			continue
		}
		if kept, size = kept+1, size+len(u.result.Raw); kept > limits.LateResults || size > limits.LateBytes {
			u.result = nil // its retry is still warned
		}
	}
}

// share gives a retry the answer to the call that it repeats, and says so.
func (s *Session) share(r *request, answer *mcp.Message, note string) {
	answer, err := trim.Remark(answer, note, s.outputSchema(r.tool))
	if err == nil {
		answer, err = withValue(answer, answer.ID, r.message.ID.Raw)
	}
	if err != nil {
		s.refuse(r, unreadableAnswer(err))
		return
	}
	s.markRead(r)
	s.conclude(r, answer, audit.Joined)
}

// handOn lets a retry take the place of a call that the client has cancelled, since its work is still wanted.
func (s *Session) handOn(r *request) {
	heir := r.joined[0]
	heir.joined, r.joined = r.joined[1:], nil
	heir.began = r.began
	heir.turn, r.turn = r.turn, nil
	heir.committed, heir.overtaken = r.committed, r.overtaken
	if r.committed {
		heir.note, r.note = r.note, nil
	}
	heir.paid, heir.approved, heir.repeated, heir.needsSchema = r.paid, r.approved, r.repeated, r.needsSchema
	if at := slices.Index(s.waiting, r); at >= 0 {
		s.waiting[at] = heir
	} else {
		heir.wireID, heir.deadline, heir.inherited = r.wireID, r.deadline, true
		heir.progress = cmp.Or(r.progress, r.message.Meta(progressToken).Key())
		s.process.inFlight[mcp.Value{Raw: r.wireID}.Key()] = heir
		s.limitTime(s.process, heir)
	}
	s.abandon(r)
}
