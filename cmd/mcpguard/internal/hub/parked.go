package hub

import (
	"bytes"
	"crypto/rand"
	"errors"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// A client of 2026-07-28 takes no requests. So an older server's questions go to it as an
// input_required answer to a call, which stays in flight at the server, parked, until the client's
// retry brings the answers.

func (c *call) takesQuestions() bool {
	return c.parked == nil && c.request.Modern() && (c.method == mcp.MethodCallTool || c.method == mcp.MethodGetPrompt || c.method == mcp.MethodReadResource)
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
		l.session.Input.Put(compose(nil, rootsChanged, nil))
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
		requests = append(requests, field{q.id, object(field{"method", quote(q.method)}, field{"params", q.params})})
	}
	state := rand.Text()
	h.out.Put(response(c.request.ID, "result", object(
		field{"resultType", quote("input_required")}, field{"inputRequests", object(requests...)}, field{"requestState", quote(state)})))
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
	if c == nil || c.link != retry.link || c.method != retry.method || !sameTarget(reread(c.params), reread(retry.params)) {
		h.refuse(retry, refusal.Lost(errors.New("the hub knows no such requestState for this request: it has been used, or has lapsed")))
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
			answer, _ = mcp.Parse(response(c.request.ID, "result", result.Raw))
		}
		h.answered(q.key(), answer)
	}
	switch c.questions = nil; {
	case c.outcome != nil:
		h.deliver(c, c.outcome)
	case c.wire == 0:
		due := time.Now().Add(limits.HubRoots)
		h.await(c, func() time.Time { return due }, func() {
			if c.wire == 0 && c.parked == nil {
				h.send(c, c.params)
			}
		})
	}
	h.carry(c.link)
}

func sameTarget(a, b mcp.Object) bool {
	return bytes.Equal(a.Get("name").Raw, b.Get("name").Raw) && bytes.Equal(a.Get("uri").Raw, b.Get("uri").Raw)
}
