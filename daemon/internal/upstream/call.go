package upstream

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// call is one message to a remote server, until it is answered or has failed.
type call struct {
	message    *mcp.Message
	modern     bool
	bindings   []mirror.Binding
	ctx        context.Context
	cancel     context.CancelCauseFunc
	after      <-chan struct{} // what must reach the server first, or nil
	left, over chan struct{}   // it has been written, or never will be; it has been answered, or never will be
	leave      func()

	elsewhere atomic.Bool // its answer will come on the session's own stream

	mu      sync.Mutex
	timer   *time.Timer
	patient bool // signs of life put the deadline off
}

// tooSlow is why a call's context ends when its time is up.
type tooSlow time.Duration

func (t tooSlow) Error() string { return fmt.Sprintf("gave no answer in %v", time.Duration(t)) }

// begin puts a message in its order. It returns nil for a cancellation that needs no message.
func (r *remote) begin(message *mcp.Message, bindings []mirror.Binding) *call {
	c := &call{
		message: message, bindings: bindings, modern: message.Modern(), over: make(chan struct{}),
		left: make(chan struct{}),
	}
	c.leave = sync.OnceFunc(func() { close(c.left) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if message.Kind != mcp.Response { // the server may ask something in the middle of the handshake
		c.after = r.handshake
	}
	switch {
	case message.Method == mcp.MethodCancelled:
		cancelled := r.calls[message.Params.Get("requestId").Key()]
		if cancelled == nil || !cancelled.abort() {
			return nil
		}
		c.after = cancelled.left // a server ignores the cancellation of a call that it has not seen
	case message.Method == mcp.MethodInitialize && !c.modern:
		r.sessionID, r.revision, r.modern, r.handshake = "", "", false, c.over
	case message.Method == mcp.MethodInitialized:
		r.handshake = c.over
	case c.modern && r.sessionID == "":
		r.revision, _ = message.Meta(mcp.MetaVersion).Text()
		r.modern = true
	}
	if message.Kind == mcp.Request {
		r.calls[message.ID.Key()] = c
	}

	c.ctx, c.cancel = context.WithCancelCause(r.ctx)
	limit := limits.QuickAnswer
	c.patient = message.Kind == mcp.Request && !quick(message.Method)
	if c.patient {
		limit = limits.Silence
	}
	c.timer = time.AfterFunc(limit, func() { c.cancel(tooSlow(limit)) })
	if message.Method == mcp.MethodListen || message.Method == "tasks/result" { // waiting is their job
		c.timer.Stop()
		c.patient = false
	}
	return c
}

// abort cancels a call, and reports whether the server must be told. In 2026-07-28 hanging up tells it.
// Before that, the stream of a call that has left stays open a while for a late answer.
func (c *call) abort() (tell bool) {
	if c.modern || !closed(c.left) {
		c.cancel(context.Canceled)
	} else {
		c.shorten(limits.QuickAnswer)
	}
	return !c.modern
}

func (r *remote) headersFor(c *call) http.Header {
	header := http.Header{}
	if !c.modern {
		header = r.sessionHeaders()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.modern || r.modern && c.message.Kind == mcp.Notification {
		mirror.Derive(c.message, c.bindings, header.Set)
	}
	return header
}

func quick(method string) bool {
	return method == mcp.MethodInitialize || method == mcp.MethodDiscover || method == "ping" ||
		strings.HasSuffix(method, "/list")
}

func (r *remote) sessionHeaders() http.Header {
	r.mu.Lock()
	defer r.mu.Unlock()
	header := http.Header{}
	if r.sessionID != "" {
		header.Set(mirror.SessionID, r.sessionID)
	}
	if r.revision != "" {
		header.Set(mirror.Version, r.revision)
	}
	return header
}

func (c *call) alive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.patient {
		c.timer.Reset(limits.Silence)
	}
}

// alive counts a sign of life on the session's own stream for the calls whose answer will come there.
func (r *remote) alive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.calls {
		if c.elsewhere.Load() {
			c.alive()
		}
	}
}

func (c *call) shorten(left time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.patient = false
	c.timer.Reset(left)
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// take closes a request's account, and reports whether it was still open.
func (r *remote) take(c *call) bool {
	key := c.message.ID.Key()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls[key] != c {
		return false
	}
	delete(r.calls, key)
	return true
}

// run sees to it that a request ends in an answer or a failure.
func (r *remote) run(c *call) {
	defer c.timer.Stop()
	defer c.cancel(context.Canceled)
	if c.after != nil {
		select {
		case <-c.after:
		case <-c.ctx.Done():
		}
	}
	failure := r.post(c)
	c.leave()
	switch {
	case c.message.Kind != mcp.Request:
		<-r.notices
		if c.message.Method == mcp.MethodInitialized {
			r.spawn(r.listen)
		}
		close(c.over)
		if failure != nil { // nobody waits for it, so it is only reported
			r.hand(arrival{err: &refusal.Failure{Cause: failure.Cause}})
		}
	case r.take(c):
		if failure == nil {
			failure = &refusal.Failure{Cause: r.fault("ended its response without an answer"), Sent: true}
		}
		failure.ID = c.message.ID.Raw
		if failure.Unauthorized && r.ctx.Err() != nil { // nobody may read the failure
			r.mu.Lock()
			r.unsent = append(r.unsent, c.message.ID.Key())
			r.mu.Unlock()
		}
		r.hand(arrival{err: failure})
		close(c.over)
	}
}

// fault says what the server did. It names the origin alone, since the rest of a URL may be secret.
func (r *remote) fault(format string, args ...any) error {
	return fmt.Errorf("the server %q at %s %w", r.server.Name, r.server.Origin(), fmt.Errorf(format, args...))
}
