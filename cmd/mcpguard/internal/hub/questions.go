package hub

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// question is a server's request of the client. It gets a number of the hub's, which is also its
// progress token, so that no two servers' can be confused.
type question struct {
	link     *link
	id       string
	serverID string // its key, if it came as a request
	method   string
	params   []byte
	token    []byte
	answered func(*mcp.Message) // with nil if no answer will come
}

// signed says in a question to the user which server asks, since the editor knows only the hub. The
// daemon has labelled every question that names mcpguard and is not its own.
func signed(l *link, request mcp.Object) []field {
	message := request.Get("params").Object().Get("message")
	if text(request.Get("method")) != mcp.MethodElicit || !message.Present() || message.Raw[0] != '"' ||
		strings.HasPrefix(text(message), "mcpguard: ") {
		return nil
	}
	return []field{{"message", append([]byte(`"[`+l.name+`] `), message.Raw[1:]...)}}
}

// ask puts a request to the client. It returns nil for one that the hub does not carry.
func (h *hub) ask(l *link, request mcp.Object, answered func(*mcp.Message)) *question {
	method, params := text(request.Get("method")), request.Get("params").Object()
	open, size := 0, len(params.Raw)
	for _, q := range h.questions {
		if q.link == l {
			open, size = open+1, size+len(q.params)
		}
	}
	if !slices.Contains([]string{mcp.MethodListRoots, mcp.MethodSample, mcp.MethodElicit}, method) ||
		open >= limits.InFlight || size > limits.MessageBytes {
		return nil
	}
	h.lastAsked++
	q := &question{
		link: l, id: strconv.Itoa(h.lastAsked), serverID: request.Get("id").Key(), method: method, answered: answered,
	}
	fields, meta := signed(l, request), params.Get("_meta").Object()
	q.token = meta.Get(progressToken).Raw
	if q.token != nil {
		fields = append(fields, field{"_meta", set(meta, field{progressToken, []byte(q.id)})})
	}
	if l.modern() && text(params.Get("mode")) == "url" { // which the older revision demands
		fields = append(fields, field{"elicitationId", wire.Quote("mcpguard-" + q.id)})
	}
	q.params, h.questions[q.key()] = set(params, fields...), q
	if !h.askable {
		l.unasked = append(l.unasked, q)
	} else {
		h.out.Put(wire.Request([]byte(q.id), method, q.params))
	}
	return q
}

// beginAsking sends the questions that have waited for the end of the handshake.
func (h *hub) beginAsking() {
	if h.askable || h.modern {
		return
	}
	h.askable = true
	for _, l := range h.sorted() {
		for _, q := range l.unasked {
			h.out.Put(wire.Request([]byte(q.id), q.method, q.params))
		}
		l.unasked = nil
	}
}

func (q *question) key() string { return mcp.Value{Raw: []byte(q.id)}.Key() }

// asked takes a request of a server's.
func (h *hub) asked(l *link, request *mcp.Message) {
	switch {
	case request.Method == mcp.MethodPing:
		l.session.Input.Put(wire.Result(request.ID.Raw, object()))
		return
	case l.modern(): // whose revision has no such requests
		l.session.Decline(request)
		return
	}
	q := h.ask(l, request.Envelope, func(answer *mcp.Message) {
		if answer == nil || answer.Raw == nil {
			l.session.Decline(request)
		} else {
			l.session.Input.Put(set(answer.Envelope, field{"id", request.ID.Raw}))
		}
	})
	if q == nil {
		l.session.Decline(request)
	}
	h.carry(l)
}

// answered takes the client's answer to a question.
func (h *hub) answered(key string, answer *mcp.Message) {
	if q := h.questions[key]; q != nil {
		delete(h.questions, key)
		q.answered(answer)
	}
}

// dismiss ends a question from the hub's side, and tells both ends.
func (h *hub) dismiss(q *question) {
	if h.questions[q.key()] == q {
		h.withdraw(q)
		q.answered(nil)
	}
}

// withdraw tells the client that nobody waits for an answer any more.
func (h *hub) withdraw(q *question) {
	delete(h.questions, q.key())
	if at := slices.Index(q.link.unasked, q); at >= 0 {
		q.link.unasked = slices.Delete(q.link.unasked, at, at+1)
		q.link.owedRoots = q.link.owedRoots || q.method == mcp.MethodListRoots
	} else if h.askable {
		h.out.Put(wire.Notification(mcp.MethodCancelled, object(field{"requestId", []byte(q.id)})))
	}
}

// gather plays a round of input_required for a client that knows none: it asks the server's questions
// as requests, and sends the call again with their answers.
func (h *hub) gather(c *call, round mcp.Object) {
	requests := round.Get("inputRequests").Object().Members
	var responses []field
	fail := func(why string) {
		h.refuse(c, refusal.Refusal{Reason: refusal.Unavailable, Text: fmt.Sprintf(
			"the server %q needs input to finish this request, and %s. It was not finished, and repeating it will "+
				"probably not help.", c.link.name, why)})
		h.abandon(c, nil)
	}
	next := func() {
		if len(responses) < len(requests) {
			return
		}
		answers := field{"inputResponses", nil}
		if responses != nil {
			answers.value = object(responses...)
		}
		h.send(c, set(reread(c.params), answers, field{"requestState", round.Get("requestState").Raw}))
	}
	c.rounds, c.questions = c.rounds+1, nil
	if c.rounds > limits.HubRounds {
		fail(fmt.Sprintf("has asked %d times", limits.HubRounds))
		return
	}
	for _, member := range requests {
		request := member.Object()
		q := h.ask(c.link, request, func(answer *mcp.Message) {
			switch {
			case c.key == "":
				return
			case answer != nil && answer.Result.Raw != nil:
				responses = append(responses, field{member.Name(), answer.Result.Raw})
			case text(request.Get("method")) == mcp.MethodElicit: // a form that could not be shown
				responses = append(responses, field{member.Name(), []byte(`{"action":"cancel"}`)})
			default:
				fail("the editor did not give it")
				return
			}
			next()
		})
		if q == nil {
			fail("the editor cannot be asked for it")
			return
		}
		c.questions = append(c.questions, q)
	}
	next()
}

// A client of 2026-07-28 takes no requests. So an older server's questions go to it as an
// input_required answer to a call, which stays in flight at the server, parked, until the client's
// retry brings the answers.

func (c *call) takesQuestions() bool {
	_, guarded := c.request.Called()
	return guarded && c.parked == nil && c.request.Modern()
}

// sendOrAsk first has the client answer what the server has asked between calls: its roots, most often.
func (h *hub) sendOrAsk(c *call) {
	l := c.link
	if len(l.unasked) > 0 && c.takesQuestions() {
		h.park(c)
		return
	}
	if l.owedRoots {
		l.owedRoots = false
		l.session.Input.Put(wire.Notification(rootsChanged, nil))
	}
	h.send(c, c.params)
}

// carry sends a server's questions with its newest call. A request does not say which call it is for.
func (h *hub) carry(l *link) {
	var newest *call
	for _, c := range h.calls {
		if c.link == l && c.takesQuestions() && (newest == nil || c.number > newest.number) {
			newest = c
		}
	}
	if newest != nil && len(l.unasked) > 0 {
		h.park(newest)
	}
}

func (h *hub) park(c *call) {
	var requests []field
	c.questions, c.link.unasked = c.link.unasked, nil
	for _, q := range c.questions {
		requests = append(requests, field{
			q.id, object(field{"method", wire.Quote(q.method)}, field{"params", q.params}),
		})
	}
	state := rand.Text()
	h.out.Put(wire.Result(c.request.ID.Raw, object(
		field{"resultType", wire.Quote("input_required")}, field{"inputRequests",
			object(requests...)}, field{"requestState", wire.Quote(state)})))
	key := parkedKey(state)
	h.file(c, key)
	c.parked = h.after(limits.ApprovalLife, func() {
		if c.key == key {
			h.abandon(c, nil)
		}
	})
}

// parkedKey is no id's key, since those begin with a quote, a sign or a digit.
func parkedKey(state string) string { return "state " + state }

// resume has a parked call go on as the client's retry. A state is good once, and for the same request.
func (h *hub) resume(retry *call) {
	c := h.calls[parkedKey(text(retry.request.Params.Get("requestState")))]
	if c == nil || c.link != retry.link || c.method != retry.method ||
		!sameTarget(reread(c.params), reread(retry.params)) {
		h.refuse(retry,
			refusal.Lost(
				errors.New("the hub knows no such requestState for this request: it has been used, or has lapsed")))
		return
	}
	key := retry.key
	h.file(retry, "")
	h.file(c, "")
	c.parked.Stop()
	c.request, c.parked = retry.request, nil
	h.file(c, key)
	responses := c.request.Params.Get("inputResponses").Object()
	for _, q := range c.questions {
		var answer *mcp.Message
		if result := responses.Get(q.id); result.Present() {
			answer, _ = mcp.Parse(wire.Result(c.request.ID.Raw, result.Raw))
		}
		h.answered(q.key(), answer)
	}
	c.questions = nil
	switch {
	case c.outcome != nil:
		h.deliver(c, c.outcome)
	case c.sent == 0:
		due := time.Now().Add(limits.HubRoots)
		h.await(c, func() time.Time { return due }, func() {
			if c.sent == 0 && c.parked == nil {
				h.send(c, c.params)
			}
		})
	}
	h.carry(c.link)
}

func sameTarget(a, b mcp.Object) bool {
	return bytes.Equal(a.Get("name").Raw, b.Get("name").Raw) && bytes.Equal(a.Get("uri").Raw, b.Get("uri").Raw)
}
