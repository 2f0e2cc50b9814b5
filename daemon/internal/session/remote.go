package session

import (
	"errors"
	"time"

	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// remoteConn is a server behind a URL. Unlike a process, it can fail one request and go on.
type remoteConn interface {
	// WriteMirrored is Write, with the arguments that the called tool wants repeated in headers.
	WriteMirrored(*mcp.Message, []mirror.Binding) error
	// Unsent lists the ids of the requests that still waited for a login. It is due once Read has failed.
	Unsent() []string
}

func (p *process) mirrors(r *request) bool {
	_, remote := p.conn.(remoteConn)
	return remote && r.message.Modern()
}

// staleHeaders reports whether a call was turned away for headers that a newer schema may put right.
func (p *process) staleHeaders(r *request, answer *mcp.Message) bool {
	return r.isCall() && !r.repeated && answer.Code() == mcp.CodeHeaderMismatch && p.mirrors(r)
}

// failed settles a request that a remote server will not answer.
func (s *Session) failed(p *process, failure *refusal.Failure) {
	r := p.take(mcp.Value{Raw: failure.ID})
	if failure.Forgotten && (r == nil || !r.cancelled) {
		time.AfterFunc(maxHold, func() { p.stop(failure) }) // other calls in flight get this long
		// To the session that is a process to replace: the next gets the handshake and subscriptions again.
		p.ready, p.outdated, s.supervisor.wanted = false, true, true
	}
	switch {
	case failure.ID == nil && !failure.Forgotten:
		text := s.host.Secrets.Text(failure.Error())
		p.complain("a notification or an answer was not delivered", text)
		s.warn("a notification or an answer was not delivered: " + text)
		return
	case r == nil || r.cancelled:
		return
	case failure.Forgotten && !r.repeated && r.message.Method != mcp.MethodInitialize:
		s.repeat(r)
		return
	case r.own != nil:
		r.own(nil, failure)
	case r.closed:
		s.settle(r, nil)
		return
	case r.acknowledged && s.ended == nil:
		s.resubscribe(r)
	case failure.Sent && errors.Is(failure, mcp.ErrTooLarge):
		s.refuse(r, unreadableAnswer(mcp.ErrTooLong))
	case failure.Sent && !r.message.Repeatable():
		s.refuse(r, refusal.Lost(failure))
	default:
		s.refuse(r, refusal.NotSent(failure))
	}
	if r.message.Method != mcp.MethodDiscover { // that a probe fails is normal
		p.troubled = true
		s.report(p, failure, p.heard && !errors.As(failure, new(refusal.NeedsLogin)))
	}
}

// resubscribe opens a broken subscription again: soon if it had lasted, and later and later if not.
func (s *Session) resubscribe(r *request) {
	if time.Since(r.notBefore) > settledAfter {
		r.backOff = 0
	}
	r.backOff = min(max(2*r.backOff, firstBackOff), maxBackOff)
	r.notBefore = time.Now().Add(r.backOff)
	s.repeat(r)
	s.wakeIn(r.backOff)
}
