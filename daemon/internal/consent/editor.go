package consent

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	ourState    = "mcpguard:"
	ourQuestion = "mcpguard/approval"
	// The field keeps the form from being empty: some editors accept an empty one unasked.
	approvalForm = `{"type":"object","properties":{"approve":` +
		`{"type":"boolean","title":"Let this call run","default":true}},"required":["approve"]}`
)

// HasForms reports whether a client of these capabilities can put a question to its user.
func HasForms(capabilities mcp.Object) bool {
	elicitation := capabilities.Get("elicitation").Object()
	return elicitation.Raw != nil && (elicitation.Get("form").Present() || !elicitation.Get("url").Present())
}

// Form is the params of the elicitation that asks about a call.
func Form(call *Call) []byte {
	text, _ := json.Marshal(describe(call.Ticket))
	return fmt.Appendf(nil, `{"message":%s,"requestedSchema":%s}`, text, approvalForm)
}

// describe shows every argument on a line of its own, so that a long one cannot hide the next.
func describe(call control.Ticket) string {
	const valueRoom, argumentRoom = 600, 40
	lines := []string{
		"mcpguard: let this call run?", "Server: " + call.Server, "Tool: " + textutil.Line(call.Tool, 200),
		"Asked because " + textutil.Escape(call.Why),
	}
	arguments := mcp.Value{Raw: call.Arguments}.Object()
	cut := arguments.Raw == nil || len(arguments.Members) > argumentRoom
	for _, argument := range arguments.Members[:min(len(arguments.Members), argumentRoom)] {
		line := textutil.Escape(argument.Name() + " = " + string(argument.Raw))
		lines, cut = append(lines, "  "+textutil.Cut(line, valueRoom)), cut || textutil.Cut(line, valueRoom) != line
	}
	if cut {
		lines = append(lines, "NOT ALL IS SHOWN. `mcpguard review` has the whole arguments.")
	}
	return strings.Join(lines, "\n")
}

// Hear acts on the editor's answer to a form, and reports whether it was one either way.
func (d *Desk) Hear(ticket string, answer mcp.Object) (decided bool) {
	const where = "in the editor"
	action, _ := answer.Get("action").Text()
	switch tick := answer.Get("content").Object().Get("approve"); {
	case action == "accept" && tick.True():
		_ = d.Approve(ticket, 0, where) // it may have lapsed, and is then asked anew
	case action == "accept" && string(tick.Raw) == "false" || action == "decline":
		_ = d.Deny(ticket, where)
	default: // also an accept without the tick, which no person gave
		d.Announce(ticket)
		return false
	}
	return true
}

// Rounds follows a session's calls through input_required, where the client makes a call again with its answers.
// key is equal for the same call. It is not safe for concurrent use.
type Rounds struct {
	ours     vouchers // the rounds in which mcpguard has asked
	paid     vouchers // those in which the server has
	approved vouchers // likewise, in calls that the user has approved
}

// Ask is the result that puts the form to the user in a round of ours.
func (r *Rounds) Ask(call *Call) []byte {
	state := ourState + rand.Text()
	r.ours.put(state+call.Key, call.ID)
	return fmt.Appendf(nil, `{"resultType":"input_required","inputRequests":{%q:{"method":%q,"params":%s}},`+
		`"requestState":%q}`, ourQuestion, mcp.MethodElicit, Form(call), state)
}

// TakeOurs takes our state and its answer off a request, valid or not, so that no server sees them. The state is
// good once, for the very call that it was given to: then ticket is what the answer is about.
func (r *Rounds) TakeOurs(
	key string, request *mcp.Message,
) (_ *mcp.Message, ticket string, answer mcp.Object, err error) {
	state, _ := request.Params.Get("requestState").Text()
	if !strings.HasPrefix(state, ourState) {
		return request, "", answer, nil
	}
	ticket, _ = r.ours.take(state + key)
	answer = request.Params.Get("inputResponses").Object().Get(ourQuestion).Object()
	request, err = request.Apply(request.Params.Without(func(m mcp.Member) bool {
		return mcp.Resembles(m.Name(), "requestState") || mcp.Resembles(m.Name(), "inputResponses")
	})...)
	return request, ticket, answer, err
}

// Note lets a call go on when its server asks for input: it is not counted again, nor asked about again.
func (r *Rounds) Note(key string, approved bool, answer *mcp.Message) {
	if !answer.AsksForInput() {
		return
	}
	r.paid.put(key, "")
	if approved {
		r.approved.put(roundKey(key, answer.Result.Get("requestState")), "")
	}
}

// Paid reports whether a request is a later round of a call that was counted.
func (r *Rounds) Paid(key string, request *mcp.Message) bool {
	if !request.Continues() {
		return false
	}
	_, noted := r.paid.take(key)
	return noted
}

// Approved reports whether it is a later round of one that the user has approved.
func (r *Rounds) Approved(key string, request *mcp.Message) bool {
	if len(r.approved) == 0 || !request.Continues() {
		return false
	}
	_, noted := r.approved.take(roundKey(key, request.Params.Get("requestState")))
	return noted
}

func roundKey(key string, state mcp.Value) string {
	sum := sha256.Sum256([]byte(key + state.Key()))
	return string(sum[:])
}

// vouchers are each good once, for as long as an approval.
type vouchers []voucher

type voucher struct {
	key, value string
	until      time.Time
}

func (v *vouchers) put(key, value string) {
	until := time.Now().Add(limits.ApprovalLife)
	*v = append((*v)[max(len(*v)+1-limits.Tickets, 0):], voucher{key, value, until})
}

func (v *vouchers) take(key string) (value string, good bool) {
	at := slices.IndexFunc(*v, func(other voucher) bool { return other.key == key })
	if at < 0 {
		return "", false
	}
	found := (*v)[at]
	*v = slices.Delete(*v, at, at+1)
	if limits.Passed(found.until) {
		return "", false
	}
	return found.value, true
}
