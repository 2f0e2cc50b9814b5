package session

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// codeRejected is how a client tells a server that its user has said no.
const codeRejected = -1

// question is a request to the client: a server's for sampling, roots or elicitation, or mcpguard's own form. It
// outlives its process, since the next one counts its ids from the start, and must not get the answer to this one.
type question struct {
	from               *process // nil once that has ended
	serverID, clientID []byte
	roots              bool
	ticket             string // if it is mcpguard's
}

// questions go by the key of the id that the client knows.
type questions map[string]*question

func (open questions) taken(key string) bool { return open[key] != nil }

func (open questions) any(match func(*question) bool) bool {
	for _, q := range open {
		if match(q) {
			return true
		}
	}
	return false
}

// room makes room for one more, or says why there is none.
func (open questions) room(id []byte) error {
	if len(open) >= limits.InFlight {
		maps.DeleteFunc(open, func(_ string, q *question) bool { return q.from == nil && q.ticket == "" })
	}
	if len(open) >= limits.InFlight || len(id) > limits.AskID {
		return fmt.Errorf("%w of %d requests in flight, with ids of %d bytes", mcp.ErrTooLarge, limits.InFlight,
			limits.AskID)
	}
	return nil
}

func rejected(text string) refusal.Refusal {
	return refusal.Refusal{Reason: refusal.Rule, Code: codeRejected, Text: text}
}

// question passes on a server's request.
func (s *Session) question(p *process, message *mcp.Message, unreadable error) {
	unreadable = cmp.Or(unreadable, s.questions.room(message.ID.Raw))
	if unreadable == nil && s.deniesSampling(message) {
		p.decline(message.ID.Raw, rejected("the user has denied this server sampling."))
		return
	}
	roots := message.Method == mcp.MethodListRoots
	if p.recorder.Asked(message.Method) && roots {
		s.state.AsksForRoots, s.unsaved = true, true
	}
	id, passed := message.ID, message
	if unreadable == nil && s.questions.taken(id.Key()) {
		id = s.freeID(s.questions.taken)
		passed, unreadable = message.With(message.ID, id.Raw)
	}
	if unreadable != nil {
		p.decline(message.ID.Raw, refusal.Unreadable(unreadable))
		return
	}
	s.questions[id.Key()] = &question{
		from: p, roots: roots, serverID: bytes.Clone(message.ID.Raw), clientID: bytes.Clone(id.Raw),
	}
	s.unsaved = true
	s.send(nil, passed)
}

// answerQuestion passes on the client's answer, if the process that asked is still there.
func (s *Session) answerQuestion(answer *mcp.Message, unreadable error) {
	q := s.questions[answer.ID.Key()]
	if q == nil {
		return
	}
	delete(s.questions, answer.ID.Key())
	s.unsaved = true
	if q.ticket != "" {
		s.later(func() { s.host.Desk.Hear(q.ticket, answer.Result) })
	}
	if q.from == nil {
		return
	}
	if unreadable == nil {
		answer, unreadable = answer.With(answer.ID, q.serverID)
	}
	if unreadable != nil {
		q.from.decline(q.serverID, refusal.Unreadable(unreadable))
		return
	}
	if s.judgeAnswer(q.from, answer) {
		q.from.rush(answer)
	} else { // the server learns nothing of what was in it
		q.from.decline(q.serverID, rejected("the client's answer was withheld."))
	}
	q.from.used = time.Now()
	if q.roots && q.from.awaitsRoots != nil {
		q.from.awaitsRoots.Reset(rootsSettle)
	}
}

// judgeAnswer holds an answer to what a call's arguments are held to. A question does not say which
// call it belongs to, so the answer is outbound if any call in flight is.
func (s *Session) judgeAnswer(p *process, answer *mcp.Message) (allowed bool) {
	verdict := guard.Judge(answer, guard.Facts{
		Cargo:    guard.Inspect(guard.Searched(answer), s.redaction(s.defined(s.host.Config()), "")),
		Outbound: p.find(func(r *request) bool { return r.labels.Outbound }) != nil,
	})
	allowed = verdict.Action == guard.Allow
	if !allowed {
		reason := string(verdict.Refusal.Reason)
		verdict.Notes = []guard.Note{{Event: "answer_withheld", Detail: reason}}
		s.warn("withheld an answer to the server's question: " + reason)
	}
	for _, note := range verdict.Notes {
		if s.findings.allow() {
			s.record(s.event("", 0, note.Event, note.Detail))
		}
	}
	return allowed
}

// decline answers a server's request with an error, so that the server does not wait for ever.
func (p *process) decline(id []byte, why refusal.Refusal) {
	p.complain("declined a request", why.Text)
	if len(id) > limits.AskID {
		return
	}
	asked := &mcp.Message{Kind: mcp.Request, ID: mcp.Value{Raw: id}}
	if answer, err := mcp.Parse(why.Answer(asked, "")); err == nil {
		p.rush(answer)
	}
}

// deniesSampling reports whether a message asks the model for something, and the user has forbidden that.
func (s *Session) deniesSampling(message *mcp.Message) bool {
	server := s.defined(s.host.Config())
	if server == nil || server.Sampling != "deny" || !guard.Samples(message) {
		return false
	}
	if s.findings.allow() {
		s.record(s.event("", 0, "sampling_denied", ""))
	}
	return true
}

var noSampling = refusal.Refusal{Reason: refusal.Rule,
	Text: "the server asked the model a question of its own (sampling), which the user " +
		"has denied it. The request got as far as that question, and no further. Repeating it will not help; " +
		"the user can change `sampling`."}

// serverCancelled gives a server's cancellation the id that the client knows. It ends one of the
// server's own requests or, from 2026-07-28 on, a subscription.
func (s *Session) serverCancelled(p *process, notice *mcp.Message) {
	id := notice.Params.Get("requestId")
	key := id.Key()
	pass := func(owner *request, clientID []byte) {
		if notice, err := notice.With(id, clientID); err == nil {
			s.send(owner, notice)
		}
	}
	for clientKey, asked := range s.questions {
		if asked.from == p && (mcp.Value{Raw: asked.serverID}).Key() == key {
			delete(s.questions, clientKey)
			pass(nil, asked.clientID)
			return
		}
	}
	if r := p.inFlight[key]; r != nil && r.listens() {
		r.closed = true
		pass(r, r.message.ID.Raw)
		if r.line.Related != nil { // its stream ends now; on stdio an answer may still follow
			s.settle(r, nil)
			p.keepForLateAnswer(r)
		}
	}
}

// withdrawQuestions tells the client that nobody waits for its answers to a process any more.
func (s *Session) withdrawQuestions(p *process) {
	for _, q := range s.questions {
		if q.from == p {
			q.from = nil
			s.withdrawQuestion(q)
		}
	}
}

func (s *Session) withdrawQuestion(q *question) {
	const reason = "mcpguard: nobody waits for this answer any more"
	s.notify(nil, mcp.MethodCancelled, fmt.Sprintf(`{"requestId":%s,"reason":%q}`, q.clientID, reason))
}
