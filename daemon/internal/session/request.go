package session

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/retry"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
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
	flight   int                       // its place among those sent to the process
	progress string                    // the key of the progress token that the server knows
	began    time.Time

	tool string
	call uint64 // ties the records of a call or a fetch together; zero for anything else
	key  string // equal for the same call
	span *telemetry.Span

	source             string // the tool whose words its answer has
	labels             known.Labels
	cargo              guard.Cargo
	inspected          inspected
	ruling, textRuling *ruling // one that follows paths, and one that the disk has no say in

	retry     retry.Call
	joined    []*request // its retries
	unheard   bool       // its client has hung up, without cancelling
	paid      bool       // it is a later round of a call that was counted
	inherited bool       // it is a retry, in the place of the call that it joined
	turn      *guard.Turn
	deadline  time.Time
	timer     *time.Timer

	notBefore time.Time
	backOff   time.Duration

	question  *consent.Call // once it is known to need the user's word
	approved  bool
	hearing   bool // its answer to our question is being recorded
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

// settled reports whether a client's message has had its answer.
func (r *request) settled() bool { return r.line != nil && r.reply == nil }

// awaited is false for a subscription, which never ends, and for a probe, which old servers ignore.
func (r *request) awaited() bool {
	return r.own != nil || r.reply != nil &&
		r.message.Method != mcp.MethodListen && r.message.Method != mcp.MethodDiscover
}

// ownRequest builds a request of mcpguard's from valid JSON. Its id is set when it is sent.
func ownRequest(method string, params []byte, answered func(*mcp.Message, error)) (*request, error) {
	message, err := mcp.Parse(wire.Request([]byte("0"), method, params))
	return &request{message: message, own: answered, cancelled: answered == nil}, err
}

// queue is the messages that have not been sent yet, and the count of all that have no answer.
type queue struct {
	waiting []*request // in order of arrival
	held    struct{ requests, bytes int }
	lastID  int32
}

// hold counts a client's message against the session's limits until it is settled.
func (q *queue) hold(r *request, sign int) {
	q.held.bytes += sign * len(r.sent.Raw)
	if r.message.Kind == mcp.Request {
		q.held.requests += sign
	}
}

func (q *queue) full() bool {
	return q.held.requests > limits.InFlight || len(q.waiting) >= 2*limits.InFlight || q.held.bytes > limits.HeldBytes
}

var tooMuchInFlight = refusal.Refusal{Reason: refusal.TooLarge, Retryable: true, Text: fmt.Sprintf(
	"this session is at its limit of %d requests or %d MiB in flight. The request did not run; "+
		"try again when others have finished.", limits.InFlight, limits.HeldBytes>>20)}

// remove reports whether the message was waiting.
func (q *queue) remove(r *request) bool {
	at := slices.Index(q.waiting, r)
	if at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
	}
	return at >= 0
}

// repeat queues a request again that the server has said it did not run.
func (q *queue) repeat(r *request) {
	r.wireID, r.repeated = nil, true
	q.waiting = slices.Insert(q.waiting, 0, r)
}

// freeID returns an id that taken does not know. It fits 32 bits, as some servers demand, and counts
// down from the top, far from the ids of clients.
func (q *queue) freeID(taken func(key string) bool) mcp.Value {
	for {
		q.lastID--
		if q.lastID < math.MaxInt32/2 {
			q.lastID = math.MaxInt32 - 1
		}
		if id := (mcp.Value{Raw: strconv.AppendInt(nil, int64(q.lastID), 10)}); !taken(id.Key()) {
			return id
		}
	}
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

// listens lists the client's open subscriptions.
func (s *Session) listens() []*request {
	return slices.DeleteFunc(slices.Collect(s.requests), func(r *request) bool { return !r.listens() })
}

func (s *Session) idle() bool {
	asks := func(r *request) bool { return !r.listens() }
	return !slices.ContainsFunc(s.waiting, asks) && (s.process == nil || !s.process.busy())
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
	delivered := s.retries.Settle(&r.retry)
	s.later(func() {
		reply(answer)
		delivered()
	})
	stop(r.timer)
	if r.turn != nil && r.cancelled { // it may still be running
		time.AfterFunc(limits.SerialGrace, r.turn.Leave)
	} else {
		r.turn.Leave()
	}
	s.waiting, r.joined = append(s.waiting, r.joined...), nil // if it was answered with a question of ours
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
			s.record(s.explained(r, outcome, why.Reason, why.Text))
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

// refuseWaiting empties the queue when no server will take it. Subscriptions that the client believes
// to be open stay, for the next process.
func (s *Session) refuseWaiting(cause error) {
	waiting := s.waiting
	s.waiting = nil
	for _, r := range waiting {
		switch {
		case r.own != nil:
			r.own(nil, cause)
		case r.listens() && (s.ended != nil || r.acknowledged):
			s.waiting = append(s.waiting, r)
		default:
			s.rememberNotification(r.message)
			s.refuse(r, refusal.NotSent(cause))
		}
	}
}
