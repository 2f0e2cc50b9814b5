package connect

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Session is the client's end of a guarded session, with a shim of its own. No method but those with
// a context blocks, and callbacks come one at a time from the shim's goroutine.
type Session struct {
	Input *Queue // closing it ends the session, once its requests have their answers
	Done  chan struct{}
	heard func(*mcp.Message)

	mu      sync.Mutex
	lastID  int
	pending map[int]func(*mcp.Message)
}

// Start opens a session. heard gets the server's requests and notifications; if it is nil, requests are declined.
func Start(
	ctx context.Context, h home.Dir, origin *control.Origin, stderr io.Writer, heard func(*mcp.Message),
) *Session {
	s := &Session{Input: NewQueue(), Done: make(chan struct{}), heard: heard, pending: map[int]func(*mcp.Message){}}
	go func() {
		defer close(s.Done)
		_ = Run(ctx, h, origin, s.Input, receiver{s}, stderr) // every request has been told why
	}()
	return s
}

type receiver struct{ *Session }

func (s receiver) Write(line []byte) (int, error) {
	message, err := mcp.Parse(bytes.Clone(bytes.TrimSpace(line)))
	if message.Kind == mcp.Response { // also one that cannot be read, so that its request ends
		id, _ := strconv.ParseFloat(message.ID.Key(), 64)
		if answered := s.take(int(id)); answered != nil {
			if err != nil {
				message, _ = mcp.Parse(refusal.Lost(err).Answer(message, ""))
			}
			answered(message)
		}
	} else if err == nil && s.heard != nil {
		s.heard(message)
	} else if message.Kind == mcp.Request {
		s.Decline(message)
	}
	return len(line), nil
}

func (s *Session) take(id int) func(*mcp.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answered := s.pending[id]
	delete(s.pending, id)
	return answered
}

// Request sends a request, and returns its id, which is never zero.
func (s *Session) Request(method string, params []byte, answered func(*mcp.Message)) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	s.pending[s.lastID] = answered
	s.Input.Put(wire.Request([]byte(strconv.Itoa(s.lastID)), method, params))
	return s.lastID
}

// Cancel withdraws a request, if it has no answer yet. reason is JSON, or nil.
func (s *Session) Cancel(id int, reason []byte) {
	if s.take(id) != nil {
		params := fmt.Appendf(nil, `{"requestId":%d%s}`, id, wire.Member("reason", reason))
		s.Input.Put(wire.Notification(mcp.MethodCancelled, params))
	}
}

// Decline answers a server's request with an error.
func (s *Session) Decline(request *mcp.Message) {
	s.Input.Put(wire.Error(request.ID.Raw, mcp.CodeMethodNotFound, "not supported"))
}
