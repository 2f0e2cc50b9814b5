package refusal

import "errors"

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
