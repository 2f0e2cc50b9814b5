package upstream

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/mirror"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// call is one message to a remote server, until it is answered or has failed.
type call struct {
	message *mcp.Message
	modern  bool
	header  http.Header
	ctx     context.Context
	cancel  context.CancelCauseFunc
	over    chan struct{}

	mu      sync.Mutex
	timer   *time.Timer
	patient bool // signs of life put the deadline off
}

// tooSlow is why a call's context ends when its time is up.
type tooSlow time.Duration

func (t tooSlow) Error() string { return fmt.Sprintf("gave no answer in %v", time.Duration(t)) }

func (r *remote) begin(message *mcp.Message, bindings []mirror.Binding) *call {
	c := &call{message: message, modern: message.Modern(), over: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(r.ctx)
	limit := limits.QuickAnswer
	if c.patient = message.Kind == mcp.Request && !quick(message.Method); c.patient {
		limit = limits.Silence
	}
	c.timer = time.AfterFunc(limit, func() { c.cancel(tooSlow(limit)) })
	if message.Method == mcp.MethodListen || message.Method == "tasks/result" { // waiting is their job
		c.timer.Stop()
		c.patient = false
	}

	r.mu.Lock()
	switch {
	case message.Method == mcp.MethodInitialize && !c.modern:
		r.sessionID, r.revision, r.modern = "", "", false
	case c.modern && r.sessionID == "":
		r.revision, _ = message.Meta(mcp.MetaVersion).Text()
		r.modern = true
	}
	if message.Kind == mcp.Request {
		r.calls[message.ID.Key()] = c
	}
	modern := c.modern || r.modern && message.Kind == mcp.Notification
	r.mu.Unlock()

	if c.header = (http.Header{}); !c.modern {
		c.header = r.sessionHeaders()
	}
	if modern {
		mirror.Derive(message, bindings, c.header.Set)
	}
	return c
}

func quick(method string) bool {
	return method == mcp.MethodInitialize || method == mcp.MethodDiscover || method == "ping" || strings.HasSuffix(method, "/list")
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

func (c *call) shorten(left time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.patient = false
	c.timer.Reset(left)
}

func (c *call) answered() bool {
	select {
	case <-c.over:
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
	failure := r.post(c)
	switch {
	case c.message.Kind != mcp.Request:
		<-r.notices
		if failure == nil && c.message.Method == mcp.MethodInitialized {
			r.spawn(r.listen)
		}
		close(c.over)
	case r.take(c):
		if failure == nil {
			failure = &refusal.Failure{Cause: r.fault("ended its response without an answer"), Sent: true}
		}
		failure.ID = c.message.ID.Raw
		r.hand(arrival{err: failure})
		close(c.over)
	}
}

// fault says what the server did. It names the origin alone, since the rest of a URL may be secret.
func (r *remote) fault(format string, args ...any) error {
	return fmt.Errorf("the server %q at %s %w", r.server.Name, r.server.Origin(), fmt.Errorf(format, args...))
}
