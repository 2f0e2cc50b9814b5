package front

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const methods = "POST, GET, DELETE"

var errBusy = errors.New("this token has too much in flight")

// exchange is one admitted request.
type exchange struct {
	holder *holder
	r      *http.Request
	out    *stream

	// Of a POST. message is empty for a batch, and is only an outline if it is unreadable.
	line       *session.Line
	message    *mcp.Message
	unreadable error
	held       int64 // its share of the holder's bodyBytes
}

// serve answers a request to the token's own endpoint. From here on no refusal is 401 or 403.
func (h *holder) serve(out http.ResponseWriter, r *http.Request) {
	x := &exchange{holder: h, r: r, out: newStream(out, r), message: new(mcp.Message)}
	defer h.requests.Add(-1)
	switch id := r.Header.Get(mirror.SessionID); {
	case h.requests.Add(1) > 2*limits.InFlight:
		hangUpAfter(out)
		x.refuse(http.StatusTooManyRequests, refusal.NotSent(errBusy))
	case r.Method == http.MethodPost:
		x.post(id)
	case id == "" || r.Method != http.MethodGet && r.Method != http.MethodDelete:
		out.Header().Set("Allow", methods)
		fail(out, http.StatusMethodNotAllowed, "send messages by POST; GET and DELETE need an "+mirror.SessionID)
	default:
		x.inSession(id)
	}
}

func (x *exchange) post(sessionID string) {
	if !x.out.acceptsJSON && !x.out.acceptsEvents {
		hangUpAfter(x.out.w)
		fail(x.out.w, http.StatusNotAcceptable, "the Accept header must allow "+jsonType+" or "+eventsType)
		return
	}
	defer x.releaseBody()
	body, err := x.readBody()
	if err != nil {
		hangUpAfter(x.out.w)
		switch {
		case errors.Is(err, mcp.ErrTooLarge):
			x.refuse(http.StatusRequestEntityTooLarge, refusal.Unreadable(err))
		case errors.Is(err, errBusy):
			x.refuse(http.StatusTooManyRequests, refusal.NotSent(err))
		default:
			x.refuse(http.StatusRequestTimeout, refusal.NotSent(errors.New("the body did not arrive whole")))
		}
		return
	}
	x.line = session.ReadLine(body, nil)
	if message, err := x.line.Message(); message != nil {
		x.message, x.unreadable = message, err
	}
	inBody, _ := x.message.Meta(mcp.MetaVersion).Text()
	inHeader := x.r.Header.Get(mirror.Version)
	greets := x.message.Method == mcp.MethodInitialize && x.message.Kind == mcp.Request && x.unreadable == nil
	switch {
	case !legacyVersion(inBody) || !legacyVersion(inHeader) && sessionID == "" && !greets:
		x.modern()
	case greets:
		x.greet()
	case sessionID != "":
		x.inSession(sessionID)
	case x.unreadable != nil:
		x.refuse(http.StatusBadRequest, refusal.Unreadable(x.unreadable))
	default:
		x.invalid(fmt.Errorf("it has neither an %s from initialize nor a protocol version in _meta", mirror.SessionID))
	}
}

func legacyVersion(version string) bool {
	return slices.Contains([]string{"", "2024-10-07", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"}, version)
}

// readBody takes memory only as bytes arrive, and only so much for one token.
func (x *exchange) readBody() ([]byte, error) {
	if x.r.ContentLength > limits.MessageBytes {
		return nil, mcp.ErrTooLong
	}
	_ = x.out.control.SetReadDeadline(time.Now().Add(limits.TransferTime))
	const step = 64 << 10
	body := make([]byte, 0, min(max(x.r.ContentLength, 0), step)+1)
	for {
		if len(body) == cap(body) {
			body = slices.Grow(body, max(len(body), step))
		}
		n, err := x.r.Body.Read(body[len(body):cap(body)])
		body, x.held = body[:len(body)+n], x.held+int64(n)
		switch held := x.holder.bodyBytes.Add(int64(n)); {
		case len(body) > limits.MessageBytes:
			return nil, mcp.ErrTooLong
		case held > limits.HeldBytes:
			return nil, errBusy
		case errors.Is(err, io.EOF):
			return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf"))), x.out.control.SetReadDeadline(
				time.Time{})
		case err != nil:
			return nil, err
		}
	}
}

// releaseBody is due once the session has the line, and counts it itself.
func (x *exchange) releaseBody() {
	x.holder.bodyBytes.Add(-x.held)
	x.held = 0
}

func (x *exchange) refuse(status int, why refusal.Refusal) {
	if why.Retryable {
		x.out.w.Header().Set("Retry-After", "1")
	}
	if why.Code == 0 && status != http.StatusOK {
		why.Code = mcp.CodeInvalidRequest // with such a status a client looks for an error, not a result
	}
	x.out.finish(status, why.Answer(x.message, "2025-11-25"))
}

func (x *exchange) invalid(err error) {
	x.refuse(http.StatusBadRequest, refusal.Invalid(mcp.CodeInvalidRequest, err))
}

// noSession answers 503 while the daemon stops: on 404 a client would give up a session that lives on.
func (x *exchange) noSession(status int, err error) {
	if errors.Is(err, errGone) {
		status = http.StatusServiceUnavailable
	}
	x.refuse(status, refusal.NotSent(err))
}

// enter opens the visit's session, or answers why it cannot.
func (x *exchange) enter(v *visit) *session.Session {
	s, err := v.enter()
	if err != nil {
		x.refuse(http.StatusServiceUnavailable, refusal.NotSent(err))
	}
	return s
}

// relay hands the line to the session, and waits. answered turns its answer into the response.
func (x *exchange) relay(v *visit, s *session.Session, answered session.Reply) {
	asks := x.line.Asks()
	if asks {
		v.attach(x.out)
		defer v.detach(x.out)
	}
	x.line.Related = func(message *mcp.Message) {
		if !x.out.event(message.Raw) && v.key != stateless {
			v.Send(message)
		}
	}
	taken := s.Receive(x.line, func(answer []byte) {
		if answer == nil && !asks {
			x.out.finish(http.StatusAccepted, nil)
		} else {
			answered(answer)
		}
	})
	x.releaseBody()
	if !taken {
		x.refuse(http.StatusServiceUnavailable, refusal.NotSent(errGone))
	} else if x.out.wait(x.r.Context(), v.over, asks) {
		fail(x.out.w, http.StatusServiceUnavailable, "the session ended while the request was open; it may have run")
	}
}

// errorCode is the JSON-RPC error in an answer, or zero. Errors are short, so a long answer is not read again.
func errorCode(answer []byte) int {
	if len(answer) > 64<<10 || !bytes.Contains(answer, []byte(`"error"`)) {
		return 0
	}
	message, _ := mcp.Parse(answer)
	return message.Code()
}
