package session

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

var (
	declined = refusal.Refusal{Reason: refusal.Declined, Text: "the user has declined this call. It did not run. " +
		"That is final: do not repeat it, or try to get the same effect another way."}
	notAsked = refusal.Refusal{Reason: refusal.NeedsApproval, Retryable: true, Text: "this call needs the user's " +
		"approval, and the user was not asked, because too many others wait or were just declined. It did not run. " +
		"Try again in ten minutes."}
	notAnswered = refusal.Refusal{Reason: refusal.NeedsApproval, Retryable: true, Text: "this call needs the user's " +
		"approval, and has none yet. It did not run. Ask the user to look at `mcpguard review`; once they have " +
		"approved it, exactly the same call will pass."}
	tooLongToShow = refusal.Unreadable(fmt.Errorf("it needs the user's approval, and its arguments are %w of %d KiB "+
		"that can be shown", mcp.ErrTooLarge, limits.TicketBytes>>10))
)

// askUser turns a verdict of Ask into the user's, or leaves it while they have given none.
func (s *Session) askUser(p *process, r *request, verdict guard.Verdict) guard.Verdict {
	allowed := guard.Verdict{Action: guard.Allow, Notes: verdict.Notes}
	r.approved = r.approved || s.rounds.Approved(r.key, r.message)
	if r.approved {
		return allowed
	}
	if s.origin.Builtin && s.origin.Asks {
		return s.leaveToAgent(r, verdict)
	}
	if why := s.discreet(r, verdict.Why); r.question == nil || r.question.Why != why {
		if len(r.sent.Arguments().Raw) > limits.TicketBytes {
			return guard.Verdict{Refusal: tooLongToShow}
		}
		r.question = s.ticketFor(r, why)
	}
	r.question.Scope = s.scope(p, r.tool, verdict) // as of now: the tool may change while the call waits
	left := limits.ApprovalHold - time.Since(r.began)
	switch answer, ticket := s.host.Desk.Decide(r.question, s.store); {
	case answer == consent.Approved:
		r.approved = true
		return allowed
	case answer == consent.Declined:
		return guard.Verdict{Refusal: declined}
	case answer == consent.Full:
		return guard.Verdict{Refusal: notAsked}
	case left <= 0:
		s.host.Desk.Announce(ticket)
		return guard.Verdict{Refusal: notAnswered}
	case ticket != r.question.ID:
		r.question.ID = ticket
		s.wakeIn(left)
		s.showForm(r)
	}
	return verdict
}

func (s *Session) scope(p *process, tool string, verdict guard.Verdict) consent.Scope {
	_, digest := p.visit.Definition(tool)
	isFlow := func(n guard.Note) bool { return n.Event == guard.EventFlow }
	return consent.Scope{
		Target: s.target(p), Definition: digest,
		Exposed: s.servedBy.Flow == "ask" && slices.ContainsFunc(verdict.Notes, isFlow),
	}
}

// endOutdated drops what the user has said of tools that the process has now listed with another definition.
func (s *Session) endOutdated(p *process) {
	s.host.Desk.Clear(func(c *consent.Call) bool {
		if c.Agent != s.origin.Agent || c.Server != s.origin.Server || c.Target != s.target(p) {
			return false
		}
		_, digest := p.visit.Definition(c.Tool)
		return digest != "" && digest != c.Definition
	})
}

// Held is the set of the tickets whose calls still wait.
func (h *Host) Held() map[string]bool {
	held := map[string]bool{}
	for _, s := range h.Sessions() {
		s.locked(func() {
			for _, r := range s.waiting {
				if r.question != nil {
					held[r.question.ID] = true
				}
			}
		})
	}
	return held
}

func (s *Session) ticketFor(r *request, why string) *consent.Call {
	arguments := []byte("{}")
	if given := r.sent.Arguments(); given.Present() {
		arguments = slices.Clone(s.forLog(given.Raw))
	}
	call := &consent.Call{Key: r.key, Ticket: control.Ticket{
		Server: s.origin.Server, Tool: r.tool, Agent: s.origin.Agent, Client: s.state.Client,
		Folder: string(s.origin.Cwd), Why: why, Arguments: arguments,
	}}
	for _, arg := range s.origin.Args.Strings() {
		call.Args = append(call.Args, s.host.Secrets.Text(arg))
	}
	return call
}

// target is all that the editor has filled into the server's definition. One definition may serve for
// staging and for production, and a word about the one says nothing of the other.
func (s *Session) target(p *process) string {
	if p.target == "" {
		_, variables := s.base(p.config).SplitEnvironment(s.origin.Env.Strings())
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", s.origin.Cwd, s.origin.Args, variables))
		p.target = string(sum[:])
	}
	return p.target
}

// showForm asks in the editor where that is possible, and otherwise on the desktop.
func (s *Session) showForm(r *request) {
	ticket, hasForms := r.question.ID, consent.HasForms(r.message.Capabilities(s.state.Initialize))
	switch {
	case !hasForms || r.dismissed || r.message.Continues(): // a round of the server's has no room for one of ours
		s.host.Desk.Announce(ticket)
	case r.message.Modern():
		r.span.End(audit.Refused, string(refusal.NeedsApproval), 0)
		s.settle(r, wire.Result(r.message.ID.Raw, s.rounds.Ask(r.question)))
	case !s.questions.any(func(q *question) bool { return q.ticket == ticket }):
		id := s.freeID(s.questions.taken)
		if form, err := mcp.Parse(wire.Request(id.Raw, mcp.MethodElicit, consent.Form(r.question))); err == nil {
			s.questions[id.Key()], s.unsaved = &question{clientID: id.Raw, ticket: ticket}, true
			s.send(r, form)
			s.wakeIn(limits.ApprovalLife)
		}
	}
}

// takeOurRound acts on the answer to our form that a request may bring.
func (s *Session) takeOurRound(r *request) error {
	message, ticket, answer, err := s.rounds.TakeOurs(r.key, r.message)
	if err != nil {
		return err
	}
	r.message, r.hearing = message, ticket != ""
	if r.hearing {
		s.later(func() {
			decided := s.host.Desk.Hear(ticket, answer)
			s.do(func() { r.hearing, r.dismissed = false, !decided })
		})
	}
	return nil
}

// withdrawForms closes our dialogs whose ticket was answered elsewhere, or has lapsed. One that
// outlasts its call stays: an answer to it lets the same call through later.
func (s *Session) withdrawForms() {
	for key, q := range s.questions {
		if q.ticket != "" && !s.host.Desk.Waits(q.ticket) {
			delete(s.questions, key)
			s.withdrawQuestion(q)
		}
	}
}
