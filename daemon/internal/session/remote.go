package session

import (
	"errors"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/mirror"
	"github.com/mcpguard/mcpguard/internal/refusal"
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

// bindings goes by the newest list that the server gave, which the client may not have seen.
func (s *Session) bindings(p *process, r *request) []mirror.Binding {
	if p.listed.Has(r.tool) {
		return p.listed.Bindings(r.tool)
	}
	return s.state.Listing.Bindings(r.tool)
}

// callable leaves out of a remote server's list the tools that cannot be called over HTTP.
func (s *Session) callable(p *process, r *request, answer *mcp.Message) (*mcp.Message, error) {
	if r.message.Method != mcp.MethodListTools || !p.mirrors(r) {
		return answer, nil
	}
	answer, dropped, err := guard.DropInvalidTools(answer)
	for _, why := range dropped[:min(len(dropped), 10)] {
		p.complain("dropped a tool", why)
		s.later(func() { s.client.Stderr([]byte("mcpguard: left out the tool " + why + "\n")) })
	}
	return answer, err
}

// staleHeaders reports whether a call was turned away for headers that a newer schema may put right.
func (p *process) staleHeaders(r *request, answer *mcp.Message) bool {
	return r.isCall() && !r.repeated && answer.Code() == mcp.CodeHeaderMismatch && p.mirrors(r)
}

// repeat queues a request again that the server has said it did not run.
func (s *Session) repeat(r *request) {
	r.wireID, r.repeated = nil, true
	s.waiting = slices.Insert(s.waiting, 0, r)
}

// failed settles a request that a remote server will not answer.
func (s *Session) failed(p *process, failure *refusal.Failure) {
	key := mcp.Value{Raw: failure.ID}.Key()
	r := p.inFlight[key]
	delete(p.inFlight, key)
	if failure.Forgotten && (r == nil || !r.cancelled) {
		time.AfterFunc(maxHold, func() { p.stop(failure) }) // other calls in flight get this long
		// To the session that is a process to replace: the next gets the handshake and subscriptions again.
		p.ready, p.outdated, s.restart.wanted = false, true, true
	}
	switch {
	case failure.ID == nil && !failure.Forgotten:
		text := s.host.Secrets.Text(failure.Error())
		p.complain("a notification or an answer was not delivered", text)
		s.later(func() {
			s.client.Stderr([]byte("mcpguard: a notification or an answer was not delivered: " + text + "\n"))
		})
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
	case failure.Sent && !repeatable(r.message):
		s.refuse(r, refusal.Lost(failure))
	default:
		s.refuse(r, refusal.NotSent(failure))
	}
	if r.message.Method != mcp.MethodDiscover { // that a probe fails is normal
		p.troubled = true
		s.report(failure, p.heard && !errors.As(failure, new(refusal.NeedsLogin)))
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

// Disconnect ends the connection to the server now, whatever is in flight. The next request opens another.
func (s *Session) Disconnect(cause error) {
	s.mu.Lock()
	if p := s.process; p != nil {
		p.stop(cause)
	}
	s.unlockAside()
}
