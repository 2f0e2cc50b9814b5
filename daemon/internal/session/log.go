package session

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// record logs what has happened, and cannot be refused any more.
func (s *Session) record(record audit.Record) { s.store(func() { _ = s.host.Record(record) }) }

// entry is the audit record of a step in a request's life. A call's first has its arguments.
func (s *Session) entry(r *request, outcome audit.Outcome, reason refusal.Reason) audit.Record {
	record := s.event(r.tool, r.call, "", "")
	record.Outcome, record.Reason = outcome, string(reason)
	switch {
	case r.call == 0:
		record.Event, record.Detail = "message", s.host.Secrets.Text(r.message.Method)
	case r.wireID == nil && !r.committed, r.inherited && outcome != audit.AfterCancel:
		record.Arguments = s.forLog(r.sent.Arguments().Raw)
		record.NamesOnly = s.host.Secrets.Partial.Load() || !s.canMask()
	default:
		record.Duration = max(time.Since(r.began), time.Microsecond)
	}
	return record
}

// explained is an entry with what the client was told, which may quote the call's arguments.
func (s *Session) explained(r *request, outcome audit.Outcome, reason refusal.Reason, text string) audit.Record {
	record := s.entry(r, outcome, reason)
	if r.call != 0 && !s.host.Secrets.Partial.Load() && s.canMask() {
		text = guard.WithoutNamedIn(r.sent.Arguments().Raw, textutil.Cut(text, limits.AuditArgumentBytes))
		record.Why = s.textForLog(text)
	}
	return record
}

// complaint is the first text of an answer that failed.
func complaint(answer *mcp.Message) string {
	text, _ := answer.Error.Get("message").Text()
	for _, block := range answer.Result.Get("content").ItemsUpTo(limits.RuleValues) {
		if text == "" {
			text, _ = block.Object().Get("text").Text()
		}
	}
	return text
}

func (s *Session) event(tool string, call uint64, event, detail string) audit.Record {
	return audit.Record{
		Session: s.state.ID, Agent: s.origin.Agent, Client: s.state.Client, Server: s.origin.Server,
		Folder: string(s.origin.Cwd), Tool: s.host.Secrets.Text(tool), Call: call, Event: event, Detail: detail,
	}
}

// outcomeOf keeps `refused` for what did not run.
func outcomeOf(reason refusal.Reason, sent bool) audit.Outcome {
	switch {
	case reason == refusal.OutcomeUnknown || reason == refusal.Timeout || sent && reason == refusal.Revoked:
		return audit.Unknown
	case sent && (reason == refusal.Malformed || reason == refusal.TooLarge ||
		reason == refusal.Rule): // its answer is withheld
		return audit.Error
	}
	return audit.Refused
}

// canMask is false until this daemon has read the server's secrets. The log cannot be cleaned later.
func (s *Session) canMask() bool {
	if s.connected() {
		return true
	}
	server := s.defined(s.host.Config())
	return server != nil && !slices.ContainsFunc(server.SecretNames(), func(name string) bool {
		return !s.host.Secrets.Has(name)
	})
}

// forLog masks JSON that is to be stored or shown. No exception for a tool or a format counts there.
func (s *Session) forLog(value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	r := s.redaction(s.defined(s.host.Config()), "")
	r.Formats, r.Except = true, nil
	return guard.ForLog(value, r)
}

func (s *Session) textForLog(text string) string {
	text, _ = mcp.Value{Raw: s.forLog(wire.Quote(text))}.Text()
	return text
}

// discreet masks a text of ours about a request, which may quote a value that was unmasked.
func (s *Session) discreet(r *request, text string) string {
	if r.sent != nil && r.message != r.sent {
		text = s.textForLog(text)
	}
	return s.host.Secrets.Text(text)
}

// noteFound records what was done to a message, and what was seen in it.
func (s *Session) noteFound(found guard.Found, about subject, message *mcp.Message) {
	note := func(event, detail string) {
		if about.call != 0 || s.findings.allow() {
			record := s.event(about.tool, about.call, event, detail)
			s.later(func() { _ = s.host.Record(record) })
		}
	}
	if len(found.Masked) > 0 {
		note("masked", strings.Join(found.Masked, ", "))
	}
	if found.Hidden {
		note("hidden_text", "removed")
	}
	if found.Suspect != "" {
		note("suspect", found.Suspect)
	}
	if found.Hidden || found.Suspect != "" {
		s.markUntrusted(cmp.Or(about.tool, about.method, message.Method))
	}
}

// quota keeps a flood of messages that are not even calls from filling the log.
type quota struct {
	since time.Time
	used  int
}

func (q *quota) allow() bool {
	if time.Since(q.since) > time.Minute {
		*q = quota{since: time.Now()}
	}
	q.used++
	return q.used <= limits.DoorRecords
}
