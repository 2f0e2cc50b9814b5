package session

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/approval"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// request is a message on its way to the server: the client's, or mcpguard's own.
type request struct {
	message  *mcp.Message
	line     *Line                     // nil for mcpguard's own
	reply    Reply                     // the client's; nil once settled
	own      func(*mcp.Message, error) // mcpguard's; called under the lock with the answer, or why none will come
	wireID   []byte                    // the id that the server knows
	progress string                    // the key of the progress token that the server knows
	began    time.Time

	tool string
	call uint64 // ties the records of a tools/call together; zero for anything else

	notBefore time.Time
	backOff   time.Duration

	question  *approval.Call // once it is known to need the user's word
	approved  bool
	dismissed bool // the editor closed our question unanswered

	repeated     bool // the server turned it away once, unrun
	needsSchema  bool // and it waits for a fresh list
	cancelled    bool
	acknowledged bool // a subscription that the client knows to be open
	closed       bool // a subscription that the server has torn down
}

func (r *request) listens() bool { return r.reply != nil && r.message.Method == mcp.MethodListen }

// awaited is false for a subscription, which never ends, and for a probe, which old servers ignore.
func (r *request) awaited() bool {
	return r.own != nil || r.reply != nil && r.message.Method != mcp.MethodListen && r.message.Method != mcp.MethodDiscover
}

// hold counts a client's message against the session's limits until it is settled.
func (s *Session) hold(r *request, sign int) {
	s.held.bytes += sign * len(r.message.Raw)
	if r.message.Kind == mcp.Request {
		s.held.requests += sign
	}
}

// settle is the only place where a client's message gets its answer, so that it gets one at most.
func (s *Session) settle(r *request, answer []byte) {
	reply := r.reply
	if reply == nil {
		return
	}
	if r.acknowledged {
		delete(s.state.Acknowledged, r.message.ID.Key())
		s.unsaved = true
	}
	s.hold(r, -1)
	r.reply = nil
	s.later(func() { reply(answer) })
}

// refuse is the one exit for a message that gets no answer from its server.
func (s *Session) refuse(r *request, why refusal.Refusal) {
	outcome := audit.Refused
	if why.Reason == refusal.OutcomeUnknown {
		outcome = audit.Unknown
	}
	if r.call != 0 || why.Reason == refusal.Malformed || why.Reason == refusal.TooLarge {
		if outcome == audit.Refused {
			s.stats.refused++
		}
		if r.call != 0 || s.garbage.allow() {
			_ = s.host.Record(s.entry(r, outcome, why.Reason))
		}
	}
	var answer []byte
	if kind := r.message.Kind; kind == mcp.Request || kind == mcp.Unknown {
		why.Text = s.host.Secrets.Text(why.Text)
		answer = why.Answer(r.message, s.state.Revision)
	}
	s.settle(r, answer)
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

// entry is the audit record of a step in a request's life. A call's first has its arguments.
func (s *Session) entry(r *request, outcome audit.Outcome, reason refusal.Reason) audit.Record {
	record := audit.Record{
		Session: s.state.ID, Agent: s.origin.Agent, Client: s.state.Client, Server: s.origin.Server,
		Tool: s.host.Secrets.Text(r.tool), Call: r.call, Outcome: outcome, Reason: string(reason),
	}
	switch {
	case r.call == 0:
		record.Event, record.Detail = "message", s.host.Secrets.Text(r.message.Method)
	case r.wireID == nil && !r.repeated:
		record.Arguments = s.host.Secrets.JSON(r.message.Params.Get("arguments").Raw)
		record.NamesOnly = !s.canMask()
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

// freeID returns an id that taken does not know. It fits 32 bits, as some servers demand, and counts
// down from the top, far from the ids of clients.
func (s *Session) freeID(taken func(key string) bool) mcp.Value {
	for {
		if s.lastID--; s.lastID < math.MaxInt32/2 {
			s.lastID = math.MaxInt32 - 1
		}
		if id := (mcp.Value{Raw: strconv.AppendInt(nil, int64(s.lastID), 10)}); !taken(id.Key()) {
			return id
		}
	}
}

// withValue returns the message with one of its values set to text. That is most often what it is already.
func withValue(message *mcp.Message, value mcp.Value, text []byte) (*mcp.Message, error) {
	if bytes.Equal(value.Raw, text) {
		return message, nil
	}
	return message.Apply(value.Replace(text))
}

// compose builds a message of mcpguard's own from valid JSON. A request's id is set when it is sent.
func compose(kind mcp.Kind, method string, params []byte) (*mcp.Message, error) {
	raw := []byte(`{"jsonrpc":"2.0",`)
	if kind == mcp.Request {
		raw = append(raw, `"id":0,`...)
	}
	raw = append(raw, `"method":"`+method+`"`...)
	if params != nil {
		raw = append(append(raw, `,"params":`...), params...)
	}
	return mcp.Parse(append(raw, '}'))
}
