package upstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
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
	for fruitless := 0; fruitless < 3 && !closed(c.over) && !c.modern && stream.lastID != "" &&
		!errors.Is(err, mcp.ErrTooLarge); fruitless++ {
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
		case status == 0 || status >= 500 || status == http.StatusRequestTimeout ||
			status == http.StatusTooManyRequests:
		case !opened:
			return
		case stream.lastID != "":
			stream.lastID = "" // it may only be that it cannot resume
		case time.Since(born) < 10*time.Second: // so that no server is sent handshake after handshake
		case (status == http.StatusNotFound || status == http.StatusBadRequest) &&
			r.sessionHeaders().Get(mirror.SessionID) != "":
			r.hand(arrival{err: &refusal.Failure{Forgotten: true, Cause: r.fault("has forgotten the session")}})
			return
		}
		wait = min(2*wait, time.Minute)
		if wait == 0 || time.Since(began) > 10*time.Second {
			wait = min(max(stream.retry, 100*time.Millisecond), time.Minute)
		}
	}
}

// events reads a text/event-stream.
type events struct {
	opening bool // it answers a POST that opens a session
	lines   *bufio.Reader
	// between is called whenever the stream shows life and no event is in hand.
	between func()

	lastID string
	retry  time.Duration
	begun  bool
}

func (e *events) reset(stream io.Reader, between func()) {
	e.lines, e.between, e.begun = bufio.NewReaderSize(&unixLines{source: stream}, 16<<10), between, false
}

// next returns the next event that has data. One that the stream ends in the middle of is dropped.
func (e *events) next() (name string, data []byte, err error) {
	const longestID = 4096
	id := e.lastID
	for {
		line, err := e.line()
		if err != nil {
			return "", nil, err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0:
			e.lastID = id
			if len(bytes.TrimSpace(data)) > 0 {
				return name, data, nil
			}
			e.between()
			name, data = "", nil
		case len(field) == 0 && data == nil:
			e.between()
		case string(field) == "data" && data == nil:
			data = value[:len(value):len(value)]
		case string(field) == "data":
			data = append(append(data, '\n'), value...)
		case string(field) == "event":
			name = string(value)
		case string(field) == "id" && len(value) <= longestID && !bytes.ContainsFunc(value, func(r rune) bool {
			return r < ' '
		}):
			id = string(value)
		case string(field) == "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

func (e *events) line() ([]byte, error) {
	line, err := e.lines.ReadBytes('\n')
	if !e.begun {
		line, e.begun = bytes.TrimPrefix(line, []byte("\xef\xbb\xbf")), true
	}
	return bytes.TrimSuffix(line, []byte("\n")), err
}

// unixLines turns the three line endings that the format allows into one.
type unixLines struct {
	source  io.Reader
	afterCR bool
}

func (u *unixLines) Read(p []byte) (int, error) {
	n, err := u.source.Read(p)
	if !u.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	out := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			out = append(out, '\n')
		case c != '\n' || !u.afterCR:
			out = append(out, c)
		}
		u.afterCR = c == '\r'
	}
	return len(out), err
}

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
		r.deliver(wire.Error(c.message.ID.Raw, mcp.CodeMethodNotFound, "this server needs initialize first"))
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
		return &refusal.Failure{Cause: r.fault("asks for its messages at another origin, where mcpguard sends " +
			"nothing")}, true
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
