package hub

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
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
	if text(request.Get("method")) != mcp.MethodElicit || !message.Present() || message.Raw[0] != '"' || strings.HasPrefix(text(message), "mcpguard: ") {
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
	if !slices.Contains([]string{mcp.MethodListRoots, mcp.MethodSample, mcp.MethodElicit}, method) || open >= limits.InFlight || size > limits.MessageBytes {
		return nil
	}
	h.lastAsked++
	q := &question{link: l, id: strconv.Itoa(h.lastAsked), serverID: request.Get("id").Key(), method: method, answered: answered}
	fields, meta := signed(l, request), params.Get("_meta").Object()
	if q.token = meta.Get(progressToken).Raw; q.token != nil {
		fields = append(fields, field{"_meta", set(meta, field{progressToken, []byte(q.id)})})
	}
	if l.modern() && text(params.Get("mode")) == "url" { // which the older revision demands
		fields = append(fields, field{"elicitationId", quote("mcpguard-" + q.id)})
	}
	q.params, h.questions[q.key()] = set(params, fields...), q
	if !h.askable {
		l.unasked = append(l.unasked, q)
	} else {
		h.out.Put(compose([]byte(q.id), method, q.params))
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
			h.out.Put(compose([]byte(q.id), q.method, q.params))
		}
		l.unasked = nil
	}
}

func (q *question) key() string { return mcp.Value{Raw: []byte(q.id)}.Key() }

// asked takes a request of a server's.
func (h *hub) asked(l *link, request *mcp.Message) {
	switch {
	case request.Method == mcp.MethodPing:
		l.session.Input.Put(response(request.ID, "result", object()))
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
		h.out.Put(compose(nil, mcp.MethodCancelled, object(field{"requestId", []byte(q.id)})))
	}
}

// gather plays a round of input_required for a client that knows none: it asks the server's questions
// as requests, and sends the call again with their answers.
func (h *hub) gather(c *call, round mcp.Object) {
	requests := round.Get("inputRequests").Object().Members
	var responses []field
	fail := func(why string) {
		h.refuse(c, refusal.Refusal{Reason: refusal.Unavailable, Text: fmt.Sprintf(
			"the server %q needs input to finish this request, and %s. It was not finished, and repeating it will probably not help.", c.link.name, why)})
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
	if c.rounds, c.questions = c.rounds+1, nil; c.rounds > limits.HubRounds {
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
