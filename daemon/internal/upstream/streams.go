package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// pump delivers a stream's messages until it ends.
func (r *remote) pump(stream *events) error {
	for {
		name, data, err := stream.next()
		if err != nil {
			return err
		}
		if name == "endpoint" && stream.opening {
			return errOldSSE
		}
		if name == "" || name == "message" {
			r.deliver(data)
		}
		stream.between()
	}
}

func (r *remote) read(stream *events, body *meter, alive func()) error {
	defer body.reset()
	stream.reset(body, func() {
		body.reset()
		alive()
	})
	return r.pump(stream)
}

// follow reads a call's stream. Before 2026-07-28 a server may close it early, and be asked for the rest.
func (r *remote) follow(c *call, body *meter) *refusal.Failure {
	// Only before a session: in one, the server has shown that it takes POSTs, and may have acted on this.
	opening := c.message.Method == mcp.MethodInitialize || c.message.Method == mcp.MethodDiscover
	stream := &events{retry: time.Second, opening: opening}
	err := r.read(stream, body, c.alive)
	for fruitless := 0; fruitless < 3 && !closed(c.over) && !c.modern && stream.lastID != "" && !errors.Is(err, mcp.ErrTooLarge); fruitless++ {
		if !pause(c.ctx, max(stream.retry, 100*time.Millisecond)) {
			break
		}
		if response, _ := r.get(c.ctx, stream.lastID); response != nil {
			err, fruitless = r.read(stream, r.meter(response.Body), c.alive), -1
			_ = response.Body.Close()
		}
	}
	if errors.Is(err, io.EOF) && c.ctx.Err() == nil {
		return nil
	}
	return r.broken(c.ctx, err, true)
}

func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

// get opens a stream. Without one it returns the server's status, or zero if there was none.
func (r *remote) get(ctx context.Context, lastID string) (_ *http.Response, status int) {
	header := r.sessionHeaders()
	if lastID != "" {
		header.Set("Last-Event-Id", lastID)
	}
	// Not authorized: some servers answer every GET with 401, which is no reason to ask for a login.
	response, _, failure := r.send(ctx, outgoing{method: http.MethodGet, to: r.url, header: header})
	if failure != nil {
		return nil, 0
	}
	if response.StatusCode != http.StatusOK || mediaType(response) != eventsType {
		_ = response.Body.Close()
		return nil, response.StatusCode
	}
	return response, response.StatusCode
}

// listen keeps a legacy session's GET stream open, if the server has one.
func (r *remote) listen() {
	r.mu.Lock()
	oldSSE := r.postTo != r.url
	r.mu.Unlock()
	stream, opened, born := &events{retry: time.Second}, false, time.Now()
	for wait := time.Duration(0); !oldSSE && pause(r.ctx, wait); {
		began := time.Now()
		response, status := r.get(r.ctx, stream.lastID)
		switch {
		case response != nil:
			opened = true
			_ = r.read(stream, r.meter(response.Body), r.alive)
			_ = response.Body.Close()
		case status == 0 || status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		case !opened:
			return
		case stream.lastID != "":
			stream.lastID = "" // it may only be that it cannot resume
		case time.Since(born) < 10*time.Second: // so that no server is sent handshake after handshake
		case (status == http.StatusNotFound || status == http.StatusBadRequest) && r.sessionHeaders().Get(mirror.SessionID) != "":
			r.hand(arrival{err: &refusal.Failure{Forgotten: true, Cause: r.fault("has forgotten the session")}})
			return
		}
		if wait = min(2*wait, time.Minute); wait == 0 || time.Since(began) > 10*time.Second {
			wait = min(max(stream.retry, 100*time.Millisecond), time.Minute)
		}
	}
}
