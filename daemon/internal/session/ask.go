package session

import (
	"bytes"
	"fmt"
	"maps"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// codeRejected is how a client tells a server that its user has said no.
const codeRejected = -1

// ask is a server's request to the client: for sampling, roots or elicitation. It outlives its process,
// since the next one counts its ids from the start, and must not get the answer to this question.
type ask struct {
	from               *process // nil once that has ended
	serverID, clientID []byte
	roots              bool
	ticket             string // if the question is mcpguard's own
}

func (s *Session) ask(p *process, message *mcp.Message, unreadable error) {
	if len(s.asked) >= limits.InFlight {
		maps.DeleteFunc(s.asked, func(_ string, a *ask) bool { return a.from == nil && a.ticket == "" })
	}
	if unreadable == nil && (len(s.asked) >= limits.InFlight || len(message.ID.Raw) > limits.AskID) {
		unreadable = fmt.Errorf("%w of %d requests in flight, with ids of %d bytes", mcp.ErrTooLarge, limits.InFlight, limits.AskID)
	}
	if unreadable == nil && s.deniesSampling(message) {
		p.decline(message.ID.Raw, refusal.Refusal{Reason: refusal.Rule, Code: codeRejected, Text: "the user has denied this server sampling."})
		return
	}
	s.noteHabit(p, message)
	id, passed := message.ID, message
	if unreadable == nil && s.asked[id.Key()] != nil {
		id = s.freeID(func(key string) bool { return s.asked[key] != nil })
		passed, unreadable = withValue(message, message.ID, id.Raw)
	}
	if unreadable != nil {
		p.decline(message.ID.Raw, refusal.Unreadable(unreadable))
		return
	}
	s.asked[id.Key()], s.unsaved = &ask{from: p, roots: message.Method == mcp.MethodListRoots, serverID: bytes.Clone(message.ID.Raw), clientID: bytes.Clone(id.Raw)}, true
	s.later(func() { s.client.Send(passed) })
}

// answerAsk passes on the client's answer, if the process that asked is still there.
func (s *Session) answerAsk(answer *mcp.Message, unreadable error) {
	asked := s.asked[answer.ID.Key()]
	if asked == nil {
		return
	}
	delete(s.asked, answer.ID.Key())
	if asked.ticket != "" {
		s.hear(asked.ticket, answer.Result)
	}
	if s.unsaved = true; asked.from == nil {
		return
	}
	if unreadable == nil {
		answer, unreadable = withValue(answer, answer.ID, asked.serverID)
	}
	if unreadable != nil {
		asked.from.decline(asked.serverID, refusal.Unreadable(unreadable))
		return
	}
	if s.judgeAnswer(asked.from, answer) {
		asked.from.rush(answer)
	} else { // the server learns nothing of what was in it
		asked.from.decline(asked.serverID, refusal.Refusal{Reason: refusal.Rule, Code: codeRejected, Text: "the client's answer was withheld."})
	}
	asked.from.used = time.Now()
	if asked.roots {
		asked.from.gaveRoots()
	}
}

// judgeAnswer holds an answer to what a call's arguments are held to. A question does not say which
// call it belongs to, so the answer is outbound if any call in flight is.
func (s *Session) judgeAnswer(p *process, answer *mcp.Message) (allowed bool) {
	verdict := guard.Judge(answer, guard.Facts{
		Cargo:    guard.Inspect(guard.Searched(answer), s.redaction(s.host.Config().Servers[s.origin.Server], "")),
		Outbound: p.find(func(r *request) bool { return r.labels.Outbound }) != nil,
	})
	if allowed = verdict.Action == guard.Allow; !allowed {
		reason := string(verdict.Refusal.Reason)
		verdict.Notes = []guard.Note{{Event: "answer_withheld", Detail: reason}}
		s.later(func() {
			s.client.Stderr([]byte("mcpguard: withheld an answer to the server's question: " + reason + "\n"))
		})
	}
	for _, note := range verdict.Notes {
		if s.findings.allow() {
			_ = s.host.Record(s.event("", 0, note.Event, note.Detail))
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

// withdrawAsks tells the client that nobody waits for its answers any more.
func (s *Session) withdrawAsks(p *process) {
	for _, asked := range s.asked {
		if asked.from == p {
			asked.from = nil
			s.withdrawAsk(asked)
		}
	}
}

func (s *Session) withdrawAsk(asked *ask) {
	s.notify(nil, mcp.MethodCancelled, `{"requestId":`+string(asked.clientID)+`,"reason":"mcpguard: nobody waits for this answer any more"}`)
}
