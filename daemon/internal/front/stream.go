package front

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	jsonType   = "application/json"
	eventsType = "text/event-stream"
)

// stream is the response to one request. It is plain JSON if the answer is the first thing to send,
// which lets the answer set the status, and turns into events otherwise. The session writes to it
// directly, while the handler waits.
type stream struct {
	w                          http.ResponseWriter
	control                    *http.ResponseController
	acceptsJSON, acceptsEvents bool
	wantsLog, subscription     bool
	done                       chan struct{}

	mu              sync.Mutex
	started, closed bool
}

func newStream(w http.ResponseWriter, r *http.Request) *stream {
	accept := strings.ToLower(strings.Join(r.Header.Values("Accept"), ","))
	anything := accept == "" || strings.Contains(accept, "*/*")
	return &stream{
		w: w, control: http.NewResponseController(w), done: make(chan struct{}),
		acceptsJSON: anything || strings.Contains(accept, jsonType), acceptsEvents: anything || strings.Contains(accept, eventsType),
	}
}

// write sends pieces, and closes the stream if the client does not take them. The caller holds mu.
func (s *stream) write(before string, body []byte, after string) {
	_ = s.control.SetWriteDeadline(time.Now().Add(limits.TransferTime))
	_, _ = io.WriteString(s.w, before)
	_, _ = s.w.Write(body)
	_, _ = io.WriteString(s.w, after)
	if s.control.Flush() != nil {
		s.close()
	}
}

func (s *stream) close() {
	if !s.closed {
		s.closed = true
		close(s.done)
	}
}

// send writes an event, or a comment if there is no message. The caller holds mu.
func (s *stream) send(message []byte) {
	if !s.started {
		s.started = true
		s.w.Header().Set("Content-Type", eventsType)
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
	if message == nil {
		s.write(": keep-alive\n\n", nil, "")
	} else {
		s.write("event: message\ndata: ", message, "\n\n") // a parsed message has no line break
	}
}

// event reports whether the stream took the message.
func (s *stream) event(message []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || !s.acceptsEvents {
		return false
	}
	s.send(message)
	return !s.closed
}

// finish sends the answer, if there is one, and ends the response.
func (s *stream) finish(status int, answer []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed, s.started && answer == nil:
	case s.started || status == http.StatusOK && s.acceptsEvents && (answer == nil || !s.acceptsJSON):
		s.send(answer)
	case answer == nil:
		s.w.WriteHeader(http.StatusAccepted)
	default:
		s.w.Header().Set("Content-Type", jsonType)
		s.w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
		s.w.WriteHeader(status)
		s.write("", answer, "")
	}
	s.close()
}

// wait keeps a quiet stream alive until it is finished, the client leaves or the session is over.
// After it nothing touches the response. It reports whether there is still a status to send.
func (s *stream) wait(client, over context.Context, keepAlive bool) (unanswered bool) {
	ticker := time.NewTicker(limits.KeepAlive)
	defer ticker.Stop()
	for waiting := true; waiting; {
		select {
		case <-ticker.C:
			if keepAlive {
				go s.event(nil) // it may block, and the end of the session must still be noticed
			}
		case <-s.done:
			waiting = false
		case <-client.Done():
			waiting = false
		case <-over.Done():
			waiting = false
		}
	}
	if client.Err() != nil || over.Err() != nil { // the writer that this cuts short may hold mu
		_ = s.control.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.close()
	return !s.closed && !s.started
}

// withoutHeader takes a header back, unless it has been sent.
func (s *stream) withoutHeader(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started && !s.closed {
		s.w.Header().Del(name)
	}
}
