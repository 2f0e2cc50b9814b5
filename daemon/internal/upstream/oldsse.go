package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// errOldSSE is a POST that was answered with the first event of HTTP+SSE.
var errOldSSE = errors.New("speaks the HTTP+SSE of 2024-11-05")

// byOldSSE is post for a server that is known to have only that transport, before its stream is open.
func (r *remote) byOldSSE(c *call) *refusal.Failure {
	switch {
	case c.message.Method == mcp.MethodInitialize:
		if failure, spoken := r.tryOldSSE(c, limits.QuickAnswer); spoken || failure != nil {
			return failure
		}
		return &refusal.Failure{Cause: r.fault("gave no endpoint for HTTP+SSE; check its url and `transport`")}
	case c.message.Kind == mcp.Request: // as an old server would answer, so that the client goes on to initialize
		r.deliver(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"this server needs initialize first"}}`,
			c.message.ID.Raw, mcp.CodeMethodNotFound))
	}
	return nil
}

// tryOldSSE sends a handshake again by the transport of 2024-11-05: one GET stream, whose first event
// says where to POST. That stream is the session, so its end is the connection's. spoken is false if
// the server has no such transport.
func (r *remote) tryOldSSE(c *call, patience time.Duration) (failure *refusal.Failure, spoken bool) {
	ctx, cancel := context.WithCancel(r.ctx)
	waiting, stop := context.WithTimeout(c.ctx, patience) // a Streamable HTTP server's stream may stay quiet
	defer stop()
	keep := context.AfterFunc(waiting, cancel)
	response, failure := r.authorized(ctx, outgoing{method: http.MethodGet, to: r.url, header: http.Header{}}) //nolint:bodyclose // in end
	if failure != nil {
		cancel()
		return failure, errors.As(failure, new(refusal.NeedsLogin))
	}
	stream, body := new(events), r.meter(response.Body)
	stream.reset(body, func() {
		body.reset()
		r.alive()
	})
	end := func() {
		cancel()
		body.reset()
		_ = response.Body.Close()
	}
	var name string
	var data []byte
	if response.StatusCode == http.StatusOK && mediaType(response) == eventsType {
		name, data, _ = stream.next()
	}
	if name != "endpoint" || !keep() {
		end()
		return nil, false
	}
	endpoint, err := r.url.Parse(strings.TrimSpace(string(data)))
	if err != nil || !sameOrigin(endpoint, r.url) {
		end()
		return &refusal.Failure{Cause: r.fault("asks for its messages at another origin, where mcpguard sends nothing")}, true
	}
	r.mu.Lock()
	r.postTo = endpoint
	r.mu.Unlock()
	if !r.spawn(func() {
		defer end()
		why := errors.New("closed its stream")
		if err := r.pump(stream); errors.Is(err, mcp.ErrTooLarge) {
			why = fmt.Errorf("sent an event that is %w", err)
		}
		r.cancel(why)
	}) {
		end()
	}
	return r.post(c), true
}
