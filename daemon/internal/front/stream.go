package front

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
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
		acceptsJSON: anything || strings.Contains(accept, jsonType), acceptsEvents: anything ||
			strings.Contains(accept, eventsType),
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

// routes is a session's open streams. A server on stdio does not say which request a message belongs
// to, so one is chosen for it.
type routes struct {
	posts   []*stream // oldest first
	get     *stream
	backlog [][]byte
	size    int
}

// standalone notifications belong to no request.
var standalone = []string{
	mcp.MethodToolsChanged, "notifications/prompts/list_changed", "notifications/resources/list_changed",
	"notifications/resources/updated",
}

// Send implements session.Client.
func (v *visit) Send(message *mcp.Message) {
	for message.Kind != mcp.Response {
		v.mu.Lock()
		to, taken := v.routes.choose(message, v.key == stateless)
		s := v.awake
		v.mu.Unlock()
		if to == nil && !taken && message.Kind == mcp.Request && s != nil {
			undeliverable := refusal.NotSent(errors.New("the client has no stream on which it could be asked"))
			s.Receive(session.ReadLine(undeliverable.Answer(message, ""), nil), func([]byte) {})
		}
		if to == nil || to.event(message.Raw) {
			return
		}
		v.detach(to)
	}
}

// choose returns the stream for a message. With none, taken says whether it was kept for the next GET.
func (r *routes) choose(message *mcp.Message, modern bool) (to *stream, taken bool) {
	own := slices.Contains(standalone, message.Method)
	if modern && (own || message.Kind == mcp.Request) {
		return nil, false // that revision has subscriptions and input_required for these
	}
	if modern && (message.Method == "notifications/progress" || message.Method == mcp.MethodAcknowledged) {
		return nil, false // its request is over, and the others may be another caller's
	}
	if own && r.get != nil {
		return r.get, true
	}
	for _, post := range slices.Backward(r.posts) {
		if post.acceptsEvents && !post.subscription &&
			(!modern || post.wantsLog || message.Method != "notifications/message") {
			return post, true
		}
	}
	if r.get != nil || modern || r.size+len(message.Raw) > limits.BacklogBytes {
		return r.get, false
	}
	r.backlog, r.size = append(r.backlog, bytes.Clone(message.Raw)), r.size+len(message.Raw)
	return nil, true
}

func (v *visit) attach(post *stream) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.routes.posts = append(v.routes.posts, post)
}

// listen makes get the session's one GET stream. A client opens another when it has lost the first,
// which this end may not have noticed.
func (v *visit) listen(get *stream) {
	for {
		v.mu.Lock()
		backlog, old := v.routes.backlog, v.routes.get
		v.routes.backlog, v.routes.size = nil, 0
		if backlog == nil {
			v.routes.get = get
		}
		v.mu.Unlock()
		if old != nil {
			old.finish(0, nil)
		}
		if backlog == nil {
			return
		}
		for _, raw := range backlog {
			get.event(raw)
		}
	}
}

func (v *visit) detach(gone *stream) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.routes.posts = slices.DeleteFunc(v.routes.posts, func(s *stream) bool { return s == gone })
	if v.routes.get == gone {
		v.routes.get = nil
	}
}
