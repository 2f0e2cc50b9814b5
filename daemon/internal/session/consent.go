package session

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/daemon/internal/approval"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// consent reports whether the user has approved a call. If not, the call has been answered, or waits.
func (s *Session) consent(p *process, r *request, verdict guard.Verdict) bool {
	if r.approved = r.approved || s.continuesRound(r); r.approved {
		return true
	}
	if why := s.discreet(r, verdict.Why); r.question == nil || r.question.Why != why {
		arguments := r.sent.Arguments()
		if len(arguments.Raw) > limits.TicketBytes {
			s.refuse(r, refusal.Unreadable(fmt.Errorf("it needs the user's approval, and its arguments are %w of %d KiB that can be shown",
				mcp.ErrTooLarge, limits.TicketBytes>>10)))
			return false
		}
		if !arguments.Present() {
			arguments.Raw = []byte("{}")
		}
		r.question = &approval.Call{Key: r.key, Ticket: control.Ticket{
			Server: s.origin.Server, Tool: r.tool, Agent: s.origin.Agent, Client: s.state.Client, Folder: string(s.origin.Cwd),
			Why: why, Arguments: slices.Clone(s.forLog(arguments.Raw)),
		}}
		for _, arg := range s.origin.Args.Strings() {
			r.question.Args = append(r.question.Args, s.host.Secrets.Text(arg))
		}
	}
	_, digest := p.visit.Definition(r.tool) // as of now: it may change while the call waits
	r.question.Definition = digest + s.target(p)
	if s.servedBy.Flow == "ask" && slices.ContainsFunc(verdict.Notes, func(n guard.Note) bool { return n.Event == guard.EventFlow }) {
		r.question.Definition += guard.EventFlow // a word that was given before the agent read those does not count
	}
	left := limits.ApprovalHold - time.Since(r.began)
	switch answer, ticket := s.host.Desk.Decide(r.question); {
	case answer == approval.Approved:
		r.approved = true
	case answer == approval.Declined:
		s.refuse(r, refusal.Refusal{Reason: refusal.Declined, Text: "the user has declined this call. It did not run. " +
			"That is final: do not repeat it, or try to get the same effect another way."})
	case answer == approval.Full:
		s.refuse(r, refusal.Refusal{Reason: refusal.NeedsApproval, Retryable: true, Text: "this call needs the user's approval, and the user " +
			"was not asked, because too many others wait or were just declined. It did not run. Try again in ten minutes."})
	case left <= 0:
		s.host.Desk.Announce(ticket)
		s.refuse(r, refusal.Refusal{Reason: refusal.NeedsApproval, Retryable: true, Text: "this call needs the user's approval, and has " +
			"none yet. It did not run. Ask the user to look at `mcpguard review`; once they have approved it, exactly the same call will pass."})
	case ticket != r.question.ID:
		r.question.ID = ticket
		s.wakeIn(left)
		s.askUser(r)
	}
	return r.approved
}

// target is all that the editor has filled into the server's definition. One definition may serve for
// staging and for production, and a word about the one says nothing of the other.
func (s *Session) target(p *process) string {
	if p.target == "" {
		_, variables := p.config.Servers[s.origin.Server].SplitEnvironment(s.origin.Env.Strings())
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", s.origin.Cwd, s.origin.Args, variables))
		p.target = string(sum[:])
	}
	return p.target
}

// callKey is equal for the same call by the same agent, in whatever order its keys come. Numbers and
// strings count as they are spelt, so no two calls that a server could tell apart share a key.
func (s *Session) callKey(call *mcp.Message) string {
	name, _ := call.Called()
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %s", s.origin.Agent, s.origin.Server, call.Method, name, canonical(call.Arguments())))
	return string(key[:])
}

var sorted = []jsontext.Options{jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(true), jsontext.AllowInvalidUTF8(true)}

// canonical is an object without spaces, its keys in order. An absent one is empty.
func canonical(object mcp.Value) []byte {
	if !object.Present() {
		return []byte("{}")
	}
	text, _ := jsontext.AppendFormat(nil, object.Raw, sorted...) // it has been parsed
	return text
}

// noteRound lets a call go on when its server asks for input: it is not counted again, nor asked about again.
func (s *Session) noteRound(r *request, answer *mcp.Message) {
	if kind, _ := answer.Result.Get("resultType").Text(); kind != "input_required" {
		return
	}
	if s.paid.put(r.key, ""); r.approved {
		s.rounds.put(roundKey(r, answer.Result.Get("requestState")), "")
	}
}

func (s *Session) continuesRound(r *request) bool {
	if len(s.rounds) == 0 || !continues(r.message) {
		return false
	}
	_, noted := s.rounds.take(roundKey(r, r.message.Params.Get("requestState")))
	return noted
}

func roundKey(call *request, state mcp.Value) string {
	key := sha256.Sum256([]byte(call.key + state.Key()))
	return string(key[:])
}

func continues(call *mcp.Message) bool {
	return call.Params.Get("requestState").Present() || call.Params.Get("inputResponses").Present()
}

// vouchers are each good once, for as long as an approval.
type vouchers []voucher

type voucher struct {
	key, value string
	until      time.Time
}

func (v *vouchers) put(key, value string) {
	*v = append((*v)[max(len(*v)+1-limits.Tickets, 0):], voucher{key, value, time.Now().Round(0).Add(limits.ApprovalLife)})
}

func (v *vouchers) take(key string) (value string, good bool) {
	at := slices.IndexFunc(*v, func(other voucher) bool { return other.key == key })
	if at < 0 {
		return "", false
	}
	found := (*v)[at]
	*v = slices.Delete(*v, at, at+1)
	return found.value, time.Now().Before(found.until)
}
