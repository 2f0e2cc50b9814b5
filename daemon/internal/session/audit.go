package session

import (
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
)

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

// entry is the audit record of a step in a request's life. A call's first has its arguments.
func (s *Session) entry(r *request, outcome audit.Outcome, reason refusal.Reason) audit.Record {
	record := s.event(r.tool, r.call, "", "")
	record.Outcome, record.Reason = outcome, string(reason)
	switch {
	case r.call == 0:
		record.Event, record.Detail = "message", s.host.Secrets.Text(r.message.Method)
	case r.wireID == nil && !r.committed:
		record.Arguments = s.forLog(r.sent.Arguments().Raw)
		record.NamesOnly = s.host.Secrets.Partial.Load() || !s.canMask()
	default:
		record.Duration = time.Since(r.began)
	}
	return record
}

// canMask is false until this daemon has read the server's secrets. The log cannot be cleaned later.
func (s *Session) canMask() bool {
	if s.process != nil && s.process.conn != nil {
		return true
	}
	server := s.host.Config().Servers[s.origin.Server]
	return server != nil && !slices.ContainsFunc(server.SecretNames(), func(name string) bool { return !s.host.Secrets.Has(name) })
}

func (s *Session) event(tool string, call uint64, event, detail string) audit.Record {
	return audit.Record{
		Session: s.state.ID, Agent: s.origin.Agent, Client: s.state.Client, Server: s.origin.Server,
		Tool: s.host.Secrets.Text(tool), Call: call, Event: event, Detail: detail,
	}
}

// outcomeOf keeps `refused` for what did not run.
func outcomeOf(reason refusal.Reason, sent bool) audit.Outcome {
	switch {
	case reason == refusal.OutcomeUnknown || reason == refusal.Timeout || sent && reason == refusal.Revoked:
		return audit.Unknown
	case sent && (reason == refusal.Malformed || reason == refusal.TooLarge || reason == refusal.Rule): // its answer is withheld
		return audit.Error
	}
	return audit.Refused
}
