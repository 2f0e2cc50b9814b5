package session

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	joinedNote = "mcpguard: this call repeated one that was still running, so it was not run again. This is the result of that earlier call."
	lateNote   = "mcpguard: this call repeated one that was given up but finished anyway, so it was not run again. This is the late " +
		"result of that earlier call. To run it once more on purpose, call it again."
)

// unsettled is a call that may have run, and whose answer the client has not had.
type unsettled struct {
	attempt string
	since   time.Time
	result  *mcp.Message // if it has come
	told    bool         // a retry has had outcome_unknown
}

// harmless reports whether the client was told that running a tool twice does no more than running it once.
func (s *Session) harmless(tool string) bool {
	hints := s.state.Listing.Hints(tool).Object()
	return string(hints.Get("readOnlyHint").Raw) == "true" || string(hints.Get("idempotentHint").Raw) == "true"
}

// attempt is equal for a call and its retry, which can take the same answer.
func attempt(r *request) string {
	if r.key == "" {
		return ""
	}
	form := byte(0)
	if r.message.Modern() {
		form |= 1
	}
	if r.message.Params.Get("task").Present() {
		form |= 2
	}
	return r.key + string(form)
}

// retried reports whether a call repeats one whose answer is still due. If so it has been answered, or will be with that one.
func (s *Session) retried(r *request) bool {
	if r.attempt == "" || continues(r.message) || !s.servedBy.Join {
		return false
	}
	var first *request
	for other := range s.requests {
		if other.attempt == r.attempt && other.reply != nil && (other.unheard || r.began.Sub(other.began) >= limits.JoinAfter) &&
			(first == nil || other.began.Before(first.began)) {
			first = other
		}
	}
	if first == nil && len(s.unsettled) == 0 || s.harmless(r.tool) {
		return false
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
		result := s.unsettled[at].result
		s.unsettled = slices.Delete(s.unsettled, at, at+1)
		s.share(r, result, lateNote)
		return true
	}
	if at := slices.IndexFunc(s.unsettled, func(u *unsettled) bool { return same(u) && !u.told }); at >= 0 {
		for _, u := range s.unsettled {
			u.told = u.told || same(u)
		}
		s.refuse(r, refusal.Refusal{Reason: refusal.OutcomeUnknown, Text: fmt.Sprintf("the same call was cancelled, timed out or lost %v ago, "+
			"and may or may not have run. This repeat did not run. Check the effect of the first before you repeat it; "+
			"if you then make the call again, it will run.", time.Since(s.unsettled[at].since).Round(time.Second))})
		return true
	}
	s.unsettled = slices.DeleteFunc(s.unsettled, same)
	return false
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
	if r.attempt != "" {
		r.unsettled = &unsettled{attempt: r.attempt, since: time.Now()}
		s.unsettled = append(s.unsettled, r.unsettled)
		s.forgetUnsettled()
	}
}

// keepLate keeps the answer to a call that was given up, for its retry. An error is most often the
// server's way to confirm the cancellation, and says nothing of what had been done by then.
func (s *Session) keepLate(r *request, answer *mcp.Message) {
	u := r.unsettled
	switch kind, _ := answer.Result.Get("resultType").Text(); {
	case u == nil || answer.Failed() || !slices.Contains(s.unsettled, u) || s.harmless(r.tool):
	case kind == "input_required": // it has stopped to ask, so its retry must run
		s.unsettled = slices.DeleteFunc(s.unsettled, func(other *unsettled) bool { return other == u })
	default:
		u.result, _ = mcp.Parse(bytes.Clone(answer.Raw))
		s.forgetUnsettled()
		s.wakeIn(time.Until(u.since.Add(limits.RetryMemory)))
	}
	r.unsettled = nil
}

func (s *Session) forgetUnsettled() {
	s.unsettled = slices.DeleteFunc(s.unsettled, func(u *unsettled) bool { return time.Since(u.since) >= limits.RetryMemory })
	s.unsettled = slices.Delete(s.unsettled, 0, max(len(s.unsettled)-limits.RetryCalls, 0))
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
	answer, err := answer.Apply(append(noted(answer, note), answer.ID.Replace(r.message.ID.Raw))...)
	if err != nil {
		s.refuse(r, unreadableAnswer(err))
		return
	}
	s.markRead(r)
	s.conclude(r, answer, audit.Joined)
}

func noted(answer *mcp.Message, note string) []mcp.Edit {
	if text := answer.Error.Get("message"); text.Present() && text.Raw[0] == '"' {
		return []mcp.Edit{text.Replace(append([]byte(`"`+note+" "), text.Raw[1:]...))}
	}
	content := answer.Result.Get("content")
	items := content.Items()
	if items == nil {
		return nil
	}
	quoted, _ := json.Marshal(note)
	list := bytes.Clone(content.Raw[:len(content.Raw)-1])
	if len(items) > 0 {
		list = append(list, ',')
	}
	return []mcp.Edit{content.Replace(fmt.Appendf(list, `{"type":"text","text":%s}]`, quoted))}
}

// handOn lets a retry take the place of a call that the client has cancelled, since its work is still wanted.
func (s *Session) handOn(r *request) {
	heir := r.joined[0]
	heir.joined, r.joined = r.joined[1:], nil
	heir.began = r.began
	heir.turn, r.turn = r.turn, nil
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
