package session

import (
	"bytes"
	"fmt"
	"maps"

	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// ask is a server's request to the client: for sampling, roots or elicitation. It outlives its process,
// since the next one counts its ids from the start, and must not get the answer to this question.
type ask struct {
	from               *process // nil once that has ended
	serverID, clientID []byte
}

func (s *Session) ask(p *process, message *mcp.Message, unreadable error) {
	if len(s.asked) >= limits.InFlight {
		maps.DeleteFunc(s.asked, func(_ string, a *ask) bool { return a.from == nil })
	}
	if unreadable == nil && (len(s.asked) >= limits.InFlight || len(message.ID.Raw) > limits.AskID) {
		unreadable = fmt.Errorf("%w of %d requests in flight, with ids of %d bytes", mcp.ErrTooLarge, limits.InFlight, limits.AskID)
	}
	id, passed := message.ID, message
	if unreadable == nil && s.asked[id.Key()] != nil {
		id = s.freeID(func(key string) bool { return s.asked[key] != nil })
		passed, unreadable = withValue(message, message.ID, id.Raw)
	}
	if unreadable != nil {
		p.decline(message.ID.Raw, unreadable)
		return
	}
	s.asked[id.Key()], s.unsaved = &ask{p, bytes.Clone(message.ID.Raw), bytes.Clone(id.Raw)}, true
	s.later(func() { s.client.Send(passed) })
}

// answerAsk passes on the client's answer, if the process that asked is still there.
func (s *Session) answerAsk(answer *mcp.Message, unreadable error) {
	asked := s.asked[answer.ID.Key()]
	if asked == nil {
		return
	}
	delete(s.asked, answer.ID.Key())
	if s.unsaved = true; asked.from == nil {
		return
	}
	if unreadable == nil {
		answer, unreadable = withValue(answer, answer.ID, asked.serverID)
	}
	if unreadable != nil {
		asked.from.decline(asked.serverID, unreadable)
		return
	}
	asked.from.urgent = append(asked.from.urgent, &request{message: answer})
}

// decline answers a server's request with an error, so that the server does not wait for ever.
func (p *process) decline(id []byte, why error) {
	p.complain("declined a request", why.Error())
	if len(p.urgent) >= limits.InFlight || len(id) > limits.AskID {
		return // it is not reading its answers
	}
	asked := &mcp.Message{Kind: mcp.Request, ID: mcp.Value{Raw: id}}
	if answer, err := mcp.Parse(refusal.Unreadable(why).Answer(asked, "")); err == nil {
		p.urgent = append(p.urgent, &request{message: answer})
	}
}

// serverCancelled gives a server's cancellation the id that the client knows. It ends one of the
// server's own requests or, from 2026-07-28 on, a subscription. For anything else it returns nil.
func (s *Session) serverCancelled(p *process, notice *mcp.Message) (*mcp.Message, error) {
	id := notice.Params.Get("requestId")
	key := id.Key()
	for clientKey, asked := range s.asked {
		if asked.from == p && (mcp.Value{Raw: asked.serverID}).Key() == key {
			delete(s.asked, clientKey)
			return withValue(notice, id, asked.clientID)
		}
	}
	if r := p.inFlight[key]; r != nil && r.listens() {
		r.closed = true
		return withValue(notice, id, r.message.ID.Raw)
	}
	return nil, nil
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
	s.notify(mcp.MethodCancelled, `{"requestId":`+string(asked.clientID)+`,"reason":"mcpguard: the server that asked has ended"}`)
}
