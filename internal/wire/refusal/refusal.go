// Package refusal is how mcpguard says no: the reasons, and the answer that carries one.
package refusal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// Key marks an answer as mcpguard's, in error.data or result._meta.
const Key = "mcpguard/refusal"

// Reason is why a message was refused.
type Reason string

// The reasons.
const (
	Malformed      Reason = "malformed"
	TooLarge       Reason = "too_large"
	Revoked        Reason = "revoked"
	Changed        Reason = "changed"
	Unlisted       Reason = "unlisted"
	Rule           Reason = "rule"
	Secret         Reason = "secret"
	Placeholder    Reason = "placeholder"
	Flow           Reason = "flow"
	Loop           Reason = "loop"
	Rate           Reason = "rate"
	Declined       Reason = "declined"
	NeedsApproval  Reason = "needs_approval"
	Login          Reason = "login"
	Unavailable    Reason = "unavailable"
	Timeout        Reason = "timeout"
	OutcomeUnknown Reason = "outcome_unknown"
)

var precedence = []Reason{
	Malformed, TooLarge, Revoked, Changed, Unlisted, Rule, Secret, Placeholder, Flow, Loop, Rate,
	Declined, NeedsApproval, Login, Unavailable, Timeout, OutcomeUnknown,
}

// Reasons lists them all.
func Reasons() []Reason { return slices.Clone(precedence) }

// Before reports whether r is the one to give when both apply.
func (r Reason) Before(other Reason) bool {
	return slices.Index(precedence, r) < slices.Index(precedence, other)
}

// Refusal is a reason with its explanation. Several editors show the model nothing but the text, so
// it says what happened, whether the call ran, whether trying again can help, and what the user can do.
type Refusal struct {
	Reason    Reason `json:"reason"`
	Retryable bool   `json:"retryable"`
	Text      string `json:"-"`
	Code      int    `json:"-"` // if set, the answer is this JSON-RPC error even for a call
}

// Unreadable refuses a client's message that mcp.Parse or a guard could not read.
func Unreadable(err error) Refusal {
	text := fmt.Sprintf(notPassedOn, err)
	switch {
	case errors.Is(err, mcp.ErrTooLarge):
		return Refusal{Reason: TooLarge, Text: text + "Send less at a time."}
	case errors.Is(err, mcp.ErrSyntax):
		return Refusal{Reason: Malformed, Text: text + "Send one JSON-RPC message at a time.", Code: mcp.CodeParse}
	default:
		return Invalid(mcp.CodeInvalidRequest, err)
	}
}

const notPassedOn = "the message was not passed on: %v. Nothing ran, and the same message will be refused again. "

// Invalid refuses a message that breaks the protocol, with the code that the specification gives.
func Invalid(code int, err error) Refusal {
	return Refusal{Reason: Malformed, Code: code, Text: fmt.Sprintf(notPassedOn+"Correct it and send it again.", err)}
}

// NotSent refuses a request that could not be passed on just now. cause names the fix.
func NotSent(cause error) Refusal {
	if final, is := errors.AsType[Final](cause); is {
		return Refusal{Reason: Revoked, Text: final.Text + ". The request did not run. " + isFinal}
	}
	if needed, is := errors.AsType[NeedsLogin](cause); is {
		return Refusal{
			Reason: Login, Retryable: true,
			Text: needed.Text + ". The request did not run; try it again once the user has done that.",
		}
	}
	return Refusal{Reason: Unavailable, Retryable: true,
		Text: fmt.Sprintf("%v. The request did not run; try it again once that is resolved.", cause)}
}

// Lost answers a request that was passed on, and whose answer will never come.
func Lost(cause error) Refusal {
	if final, is := errors.AsType[Final](cause); is {
		return Refusal{
			Reason: Revoked, Text: final.Text + ". The request was in flight and has been cancelled, so it may or " +
				"may not have run. " + isFinal,
		}
	}
	next := "; new requests can be sent now"
	if errors.Is(cause, ErrForGood) {
		next = ""
	}
	return Refusal{Reason: OutcomeUnknown,
		Text: fmt.Sprintf("%v. The request was in flight, so it may or may not have run, "+
			"and mcpguard will not send it again. Check its effect before you repeat it%s.", cause, next)}
}

// Answer is the response that gives the refusal to a request, valid in that request's revision.
// revision is the session's, if known; it matters only when the request has no id.
func (r Refusal) Answer(request *mcp.Message, revision string) []byte {
	id, text := request.ID.Raw, "mcpguard: "+r.Text
	if id == nil && revision < "2025-11-25" {
		id = []byte("null") // later revisions leave it out
	}
	marker := fmt.Appendf(nil, `{%q:{"reason":%q,"retryable":%t}}`, Key, r.Reason, r.Retryable)
	// A call that asks for a task must be answered with a task or an error.
	isCall := request.Kind == mcp.Request && request.Method == mcp.MethodCallTool
	if r.Code != 0 || !isCall || request.Params.Get("task").Present() {
		return wire.ErrorWith(id, r.errorCode(), text, marker)
	}
	// Of an unreadable request the revision is unknown, and the older ones allow the extra field.
	var kind string
	if request.Modern() || request.Raw == nil {
		kind = `"resultType":"complete",`
	}
	const form = `{%s"content":[%s],"isError":true,"_meta":%s}`
	return wire.Result(id, fmt.Appendf(nil, form, kind, wire.TextBlock(text), marker))
}

func (r Refusal) errorCode() int {
	switch {
	case r.Code != 0:
		return r.Code
	case r.Reason == TooLarge:
		return mcp.CodeInvalidRequest
	default:
		return mcp.CodeInternal
	}
}

// Failure is what a connection's Read returns when one request will get no answer. The connection goes on.
type Failure struct {
	ID    []byte // of the request; nil if the failure concerns none
	Cause error
	// Sent is set if the server may have acted on the request.
	Sent bool
	// Unauthorized is set if it got no further than the login.
	Unauthorized bool
	// Forgotten is set if the server no longer knows the session, which must be opened again.
	Forgotten bool
}

func (f *Failure) Error() string { return f.Cause.Error() }

func (f *Failure) Unwrap() error { return f.Cause }

// NeedsLogin is a cause that only the user can remove. Its text ends with the command to run.
type NeedsLogin struct{ Text string }

func (n NeedsLogin) Error() string { return n.Text }

// Final is a cause that the user chose: something was revoked or removed.
type Final struct{ Text string }

func (f Final) Error() string { return f.Text }

const isFinal = "This is final: do not try again, or seek another way to it. Only the user can give it back."

// ErrForGood is part of a cause that has ended the client's session, and not only its server.
var ErrForGood = errors.New("so no further request can be sent with it")
