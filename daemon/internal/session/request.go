package session

import (
	"bytes"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/approval"
	"github.com/mcpguard/mcpguard/daemon/internal/budget"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/known"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// request is a message on its way to the server: the client's, or mcpguard's own.
type request struct {
	message  *mcp.Message
	sent     *mcp.Message              // the client's, before any value was unmasked
	method   string                    // outlasts the message
	line     *Line                     // nil for mcpguard's own
	reply    Reply                     // the client's; nil once settled
	own      func(*mcp.Message, error) // mcpguard's; called under the lock with the answer, or why none will come
	wireID   []byte                    // the id that the server knows
	progress string                    // the key of the progress token that the server knows
	began    time.Time

	tool string
	call uint64 // ties the records of a call or a fetch together; zero for anything else
	key  string // equal for the same call
	span *telemetry.Span

	source    string // the tool whose words its answer has
	labels    known.Labels
	cargo     guard.Cargo
	inspected inspected
	ruling    *ruling

	attempt   attempt
	overtaken bool       // another write has followed it
	again     bool       // it is a repeat that has been warned of
	note      *note      // in the journal
	joined    []*request // its retries
	unheard   bool       // its client has hung up, without cancelling
	paid      bool       // it is a later round of a call that was counted
	inherited bool       // it is a retry, in the place of the call that it joined
	unsettled *unsettled
	turn      *budget.Turn
	deadline  time.Time
	timer     *time.Timer

	notBefore time.Time
	backOff   time.Duration

	question  *approval.Call // once it is known to need the user's word
	approved  bool
	dismissed bool // the editor closed our question unanswered

	committed    bool // it has been counted and recorded as sent
	repeated     bool // the server turned it away once, unrun
	needsSchema  bool // and it waits for a fresh list
	fresh        bool // it was sent to a process that had done no work
	cancelled    bool
	acknowledged bool // a subscription that the client knows to be open
	closed       bool // a subscription that the server has torn down
}

// isCall tells a tool's call from the other requests that are recorded, which only fetch.
func (r *request) isCall() bool { return r.method == mcp.MethodCallTool }

func (r *request) listens() bool { return r.reply != nil && r.message.Method == mcp.MethodListen }

// wants reports whether a subscription asks for the changes of "tools", "prompts" or "resources".
func (r *request) wants(list string) bool {
	return string(r.message.Params.Get("notifications").Object().Get(list+"ListChanged").Raw) == "true"
}

// awaited is false for a subscription, which never ends, and for a probe, which old servers ignore.
func (r *request) awaited() bool {
	return r.own != nil || r.reply != nil && r.message.Method != mcp.MethodListen && r.message.Method != mcp.MethodDiscover
}

// hold counts a client's message against the session's limits until it is settled.
func (s *Session) hold(r *request, sign int) {
	s.held.bytes += sign * len(r.sent.Raw)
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
	note := r.note
	r.note = nil
	s.later(func() {
		reply(answer)
		s.host.Journal.erase(note) // only now, or a crash would lose both the answer and the warning
	})
	r.stopTimer()
	if r.turn != nil && r.cancelled { // it may still be running
		time.AfterFunc(limits.SerialGrace, r.turn.Leave)
	} else {
		r.turn.Leave()
	}
	s.waiting, r.joined = append(s.waiting, r.joined...), nil // if it was answered with a question of ours
}

// requests yields those that wait, and those in flight.
func (s *Session) requests(yield func(*request) bool) {
	for _, r := range s.waiting {
		if !yield(r) {
			return
		}
	}
	if s.process != nil {
		maps.Values(s.process.inFlight)(yield)
	}
}

// refuse is the one exit for a message that gets no answer from its server.
func (s *Session) refuse(r *request, why refusal.Refusal) {
	outcome := outcomeOf(why.Reason, r.wireID != nil)
	if outcome == audit.Unknown && why.Reason != refusal.Revoked && (r.wireID != nil || r.line != nil && r.line.Lost) {
		s.unsettle(r)
		s.noteFailure(r, why.Reason)
	}
	r.span.End(outcome, string(why.Reason), why.Code)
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
		why.Text = s.discreet(r, why.Text)
		answer = why.Answer(r.message, s.state.Revision)
	}
	joined := r.joined
	r.joined = nil
	s.settle(r, answer)
	for _, retry := range joined {
		s.refuse(retry, why)
	}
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
