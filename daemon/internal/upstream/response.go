package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// post sends a message and hands on what comes back. If it returns nil, the server accepted it.
func (r *remote) post(c *call) *refusal.Failure {
	r.mu.Lock()
	to := r.postTo
	r.mu.Unlock()
	if to != r.url || r.server.Transport == "http" {
		return r.postAt(c, to, false)
	}
	var failure *refusal.Failure
	if r.server.Transport != "sse" {
		failure = r.postAt(c, to, c.message.Method == mcp.MethodInitialize)
	}
	if r.server.Transport == "sse" || failure != nil && errors.Is(failure, errOldSSE) {
		return r.byOldSSE(c)
	}
	if c.message.Method == mcp.MethodInitialize && failure != nil && errors.As(failure, new(tooSlow)) {
		failure.Cause = fmt.Errorf(`%w; if it has only the older HTTP+SSE, set transport = "sse"`, failure.Cause)
	}
	return failure
}

// postAt is post by one transport. While guessing, an answer that does not fit has the other one tried.
func (r *remote) postAt(c *call, to *url.URL, guessing bool) *refusal.Failure {
	tool, _ := guard.Tool(c.message)
	response, failure := r.authorized(c.ctx, outgoing{
		http.MethodPost, to, r.headersFor(c), c.message.Raw, tool, c.leave,
	})
	if failure != nil {
		return failure
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return r.rejected(c, response, to != r.url, guessing)
	}
	if id := response.Header.Get(mirror.SessionID); c.message.Method == mcp.MethodInitialize {
		r.mu.Lock()
		r.sessionID = id
		r.mu.Unlock()
	}
	body := r.meter(response.Body)
	defer body.reset()
	switch media := mediaType(response); {
	case c.message.Kind != mcp.Request:
		return nil
	case to != r.url || response.StatusCode == http.StatusAccepted &&
		!c.modern && c.message.Method != mcp.MethodInitialize:
		_ = response.Body.Close()
		c.elsewhere.Store(true)
		select {
		case <-c.over:
			return nil
		case <-c.ctx.Done():
			return r.broken(c.ctx, c.ctx.Err(), true)
		}
	case media == eventsType:
		return r.follow(c, body)
	case media == jsonType:
		raw, err := io.ReadAll(body)
		if err != nil {
			return r.broken(c.ctx, err, true)
		}
		r.deliver(raw)
	default:
		failure = &refusal.Failure{Sent: true,
			Cause: r.fault("answered with %q, which is not MCP; check its url, and that no "+
				"sign-in page stands in the way", textutil.Line(media, 60))}
	}
	if guessing && !closed(c.over) {
		if otherwise, spoken := r.tryOldSSE(c, limits.SSEGuess); spoken {
			return otherwise
		}
	}
	return failure
}

func mediaType(response *http.Response) string {
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return media
}

// rejected makes sense of an HTTP error. The server's own JSON-RPC error is passed on, since clients
// choose a revision by it.
func (r *remote) rejected(c *call, response *http.Response, oldSSE, guessing bool) *refusal.Failure {
	const longest = 1 << 20
	body, _ := io.ReadAll(io.LimitReader(response.Body, longest))
	answer, err := mcp.Parse(bytes.TrimSpace(body))
	isError := err == nil && answer.Code() != 0
	modernError := isError && slices.Contains([]int{mcp.CodeHeaderMismatch, mcp.CodeMissingCapability,
		mcp.CodeUnsupportedVersion}, answer.Code())
	status := response.StatusCode
	own := isError && answer.ID.Key() == c.message.ID.Key()
	if guessing && !modernError && status != http.StatusTooManyRequests && (!own || status < 500) {
		patience := limits.SSEGuess
		if !isError && (status == http.StatusNotFound || status == http.StatusMethodNotAllowed) {
			patience = limits.QuickAnswer // the usual sign, and the server may be starting cold
		}
		if failure, spoken := r.tryOldSSE(c, patience); spoken {
			return failure
		}
	}
	switch {
	case (oldSSE || response.Request.Header.Get(mirror.SessionID) != "") && forgotten(status, body, own, answer.Code()):
		return &refusal.Failure{Forgotten: true, Cause: r.fault("keeps forgetting the session")}
	case isError && c.message.Kind == mcp.Request && (own || status == 400 || status == 404):
		if !own {
			answer.Raw = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":%s}`, c.message.ID.Raw, answer.Error.Raw)
		}
		r.deliver(answer.Raw)
		return nil
	}
	advice := "; check its url and headers"
	if status >= 500 || status == http.StatusTooManyRequests {
		advice = ""
	} else if guessing {
		advice += ", or name its `transport`"
	}
	return &refusal.Failure{
		Sent: mayHaveActed(status), Cause: r.fault("answered HTTP %s%s",
			strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status))), advice),
	}
}

// mayHaveActed is true of a gateway's error, a timeout and "see the result there".
func mayHaveActed(status int) bool {
	return status >= 500 && status != http.StatusNotImplemented || slices.Contains([]int{302, 303, 408, 499}, status)
}

var unknownSession = textutil.LazyRegexp(
	`(?i)no valid session|session not found|invalid (or missing )?session id|server not initialized`)

// forgotten is 404 by the specification. Servers copied from the SDKs' examples say it with a 400. An
// error with the request's own id is its answer, unless it is plainly the transport's.
func forgotten(status int, body []byte, own bool, code int) bool {
	if own && !slices.Contains([]int{-32000, -32001, mcp.CodeInvalidRequest}, code) {
		return false
	}
	return status == http.StatusNotFound && !own ||
		(status == http.StatusNotFound || status == http.StatusBadRequest) && unknownSession().Match(body)
}

// deliver hands on a message, and closes the call that it answers.
func (r *remote) deliver(raw []byte) {
	members := mcp.SplitBatch(raw)
	if members == nil {
		members = [][]byte{raw}
	}
	for _, member := range members {
		if len(members[0]) < len(raw) && member[0] == '[' {
			continue // the session would take it for a batch of its own
		}
		message, _ := mcp.Parse(member)
		r.mu.Lock()
		c := r.calls[message.ID.Key()]
		r.mu.Unlock()
		if message.Kind != mcp.Response || c == nil || !r.take(c) {
			r.hand(arrival{raw: member})
			continue
		}
		if revision, ok := message.Result.Get("protocolVersion").Text(); ok &&
			c.message.Method == mcp.MethodInitialize {
			r.mu.Lock()
			r.revision = textutil.Line(revision, 32)
			r.mu.Unlock()
		}
		r.hand(arrival{raw: member})
		close(c.over)
		c.shorten(time.Second) // a stream that is read to its end leaves its connection fit for the next
	}
}

// meter bounds what is read between one message and the next, for this body and for all together.
type meter struct {
	r    *remote
	body io.Reader
	held int64
}

func (r *remote) meter(body io.Reader) *meter { return &meter{r: r, body: body} }

func (m *meter) Read(p []byte) (int, error) {
	const framing = 1 << 20
	n, err := m.body.Read(p)
	m.held += int64(n)
	if all := m.r.held.Add(int64(n)); m.held > limits.MessageBytes+framing || all > limits.HeldBytes {
		return n, mcp.ErrTooLong
	}
	return n, err
}

func (m *meter) reset() {
	m.r.held.Add(-m.held)
	m.held = 0
}
