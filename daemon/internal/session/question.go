package session

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/internal/termtext"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	ourState    = "mcpguard:"
	ourQuestion = "mcpguard/approval"
	// The field keeps the form from being empty: some editors accept an empty one unasked.
	approvalForm = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Let this call run","default":true}},"required":["approve"]}`
)

// askUser asks in the editor where that is possible, and otherwise on the desktop.
func (s *Session) askUser(r *request) {
	ticket := r.question.ID
	elicitation := s.capabilities(r.message).Get("elicitation").Object()
	hasForms := elicitation.Raw != nil && (elicitation.Get("form").Present() || !elicitation.Get("url").Present())
	text, _ := json.Marshal(describe(r.question.Ticket))
	params := fmt.Sprintf(`{"message":%s,"requestedSchema":%s}`, text, approvalForm)
	switch {
	case !hasForms || r.dismissed || continues(r.message): // a round of the server's has no room for one of ours
		s.host.Desk.Announce(ticket)
	case r.message.Modern():
		state := ourState + rand.Text()
		s.states.put(state+r.question.Key, ticket)
		r.span.End(audit.Refused, string(refusal.NeedsApproval), 0)
		s.settle(r, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"input_required","inputRequests":{%q:{"method":%q,"params":%s}},"requestState":%q}}`,
			r.message.ID.Raw, ourQuestion, mcp.MethodElicit, params, state))
	case s.openQuestion(ticket) == nil:
		id := s.freeID(func(key string) bool { return s.asked[key] != nil })
		if question, err := mcp.Parse(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id.Raw, mcp.MethodElicit, params)); err == nil {
			s.asked[id.Key()], s.unsaved = &ask{clientID: id.Raw, ticket: ticket}, true
			s.send(r, question)
			s.wakeIn(limits.ApprovalLife)
		}
	}
}

// describe shows every argument on a line of its own, so that a long one cannot hide the next.
func describe(call control.Ticket) string {
	const valueRoom, argumentRoom = 600, 40
	lines := []string{"mcpguard: let this call run?", "Server: " + call.Server, "Tool: " + termtext.Line(call.Tool, 200), "Asked because " + termtext.Escape(call.Why)}
	arguments := mcp.Value{Raw: call.Arguments}.Object()
	cut := arguments.Raw == nil || len(arguments.Members) > argumentRoom
	for _, argument := range arguments.Members[:min(len(arguments.Members), argumentRoom)] {
		line := termtext.Escape(argument.Name() + " = " + string(argument.Raw))
		lines, cut = append(lines, "  "+termtext.Cut(line, valueRoom)), cut || termtext.Cut(line, valueRoom) != line
	}
	if cut {
		lines = append(lines, "NOT ALL IS SHOWN. `mcpguard review` has the whole arguments.")
	}
	return strings.Join(lines, "\n")
}

// hear acts on the client's answer to our question, and reports whether it was one either way.
func (s *Session) hear(ticket string, answer mcp.Object) (decided bool) {
	const where = "in the editor"
	action, _ := answer.Get("action").Text()
	switch tick := answer.Get("content").Object().Get("approve"); {
	case action == "accept" && string(tick.Raw) == "true":
		_ = s.host.Desk.Approve(ticket, 0, where) // it may have lapsed, and is then asked anew
	case action == "accept" && string(tick.Raw) == "false" || action == "decline":
		_ = s.host.Desk.Deny(ticket, where)
	default: // also an accept without the tick, which no person gave
		s.host.Desk.Announce(ticket)
		return false
	}
	return true
}

// takeOurRound takes our state and its answer off a request, valid or not, so that no server sees them.
// The state is good once, in this session, for the very call that it was given to.
func (s *Session) takeOurRound(r *request) (err error) {
	state, _ := r.message.Params.Get("requestState").Text()
	if !strings.HasPrefix(state, ourState) {
		return nil
	}
	if ticket, good := s.states.take(state + r.key); good && r.call != 0 {
		r.dismissed = !s.hear(ticket, r.message.Params.Get("inputResponses").Object().Get(ourQuestion).Object())
	}
	r.message, err = r.message.Apply(r.message.Params.Without(func(m mcp.Member) bool {
		return mcp.Resembles(m.Name(), "requestState") || mcp.Resembles(m.Name(), "inputResponses")
	})...)
	return err
}

func (s *Session) openQuestion(ticket string) *ask {
	for _, asked := range s.asked {
		if asked.ticket == ticket {
			return asked
		}
	}
	return nil
}

// withdrawQuestions closes our dialogs whose ticket was answered elsewhere, or has lapsed. One that
// outlasts its call stays: an answer to it lets the same call through later.
func (s *Session) withdrawQuestions() {
	for key, asked := range s.asked {
		if asked.ticket != "" && !s.host.Desk.Waits(asked.ticket) {
			delete(s.asked, key)
			s.withdrawAsk(asked)
		}
	}
}

// Wake has the session look again at what waits.
func (s *Session) Wake() {
	s.mu.Lock()
	s.withdrawQuestions()
	s.forgetUnsettled()
	s.unlockAside()
}
