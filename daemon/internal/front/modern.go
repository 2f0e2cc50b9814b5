package front

import (
	"bytes"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/mirror"
	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	probeWait  = 8 * time.Second // some old servers never answer a probe
	legacyHeld = time.Minute     // then it is asked again, in case it was upgraded
)

// fallBack is a 400 with no code of 2026-07-28 in it, which tells a client to try initialize.
var fallBack = refusal.Refusal{Reason: refusal.Unavailable, Code: mcp.CodeInvalidRequest,
	Text: "this server has not shown that it speaks revision 2026-07-28. The request did not run; open a session with initialize."}

// era is what is known of the server behind a token's own session.
type era struct {
	modern      bool
	legacyUntil time.Time
}

func (e era) legacy() bool { return time.Now().Before(e.legacyUntil) }

// modern serves a request of revision 2026-07-28 or later.
func (x *exchange) modern() {
	switch {
	case x.message.Kind == mcp.Unknown && x.unreadable == nil:
		x.invalid(errors.New("this revision has no batches"))
		return
	case x.message.Method == mcp.MethodInitialize && x.unreadable == nil:
		x.refuse(http.StatusNotFound, refusal.Invalid(mcp.CodeMethodNotFound, errors.New("this revision has no initialize")))
		return
	}
	v := x.holder.find(stateless)
	s := x.enter(v)
	if s == nil {
		return
	}
	defer v.leave()
	var fault error
	if x.message.Kind == mcp.Request && x.unreadable == nil {
		x.line.Headers = x.r.Header.Clone().Values // the session may judge it after this handler has returned
		// One with a fault goes straight on, for the session to refuse and record.
		if fault = mirror.Check(x.line.Headers, x.message, nil); fault == nil && !x.reachesModernServer(v, s) {
			return
		}
	}
	x.out.wantsLog = x.message.Meta("io.modelcontextprotocol/logLevel").Present()
	x.out.subscription = x.message.Method == mcp.MethodListen
	var answered atomic.Bool
	x.relay(v, s, func(answer []byte) {
		answered.Store(true)
		status := modernStatus(errorCode(answer))
		if fault != nil {
			status = http.StatusBadRequest
		}
		x.out.finish(status, answer)
	})
	if !answered.Load() && x.message.Kind == mcp.Request {
		s.Cancel(x.line) // hanging up is how this revision cancels
	}
}

func modernStatus(code int) int {
	switch code {
	case mcp.CodeMethodNotFound:
		return http.StatusNotFound
	case mcp.CodeParse, mcp.CodeInvalidRequest, mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// reachesModernServer reports whether the request should go on, and answers it if not. A legacy server
// would run many a modern request as if it were its own, so an unknown one is probed first. A client's
// own server/discover serves as the probe.
func (x *exchange) reachesModernServer(v *visit, s *session.Session) bool {
	v.mu.Lock()
	known := v.era
	v.mu.Unlock()
	discovers := x.message.Method == mcp.MethodDiscover
	if known.modern && !discovers {
		return true
	}
	var answer *mcp.Message
	if !known.legacy() {
		probe := x.line
		if !discovers {
			probe = session.ReadLine([]byte(`{"jsonrpc":"2.0","id":0,"method":"server/discover","params":{`+mirror.Identity(x.message)+`}}`), nil)
		}
		answer = x.await(v, s, probe)
	}
	switch {
	case answer == nil:
		x.refuse(http.StatusBadRequest, fallBack)
	case answer.Error.Get("data").Object().Get(refusal.Key).Present():
		// The server did not start, or exited on the probe. If initialize fails too, it says the same.
		why := fallBack
		why.Text, _ = answer.Error.Get("message").Text()
		why.Text, why.Retryable = why.Text[len("mcpguard: "):], true
		x.refuse(http.StatusBadRequest, why)
	case !v.learnEra(answer):
		x.refuse(http.StatusBadRequest, fallBack)
	case discovers:
		x.out.finish(modernStatus(answer.Code()), answer.Raw)
	default:
		return true
	}
	return false
}

// await returns the answer to a probe, or nil if none comes in time.
func (x *exchange) await(v *visit, s *session.Session, probe *session.Line) *mcp.Message {
	answers := make(chan []byte, 1)
	if !s.Receive(probe, func(answer []byte) { answers <- bytes.Clone(answer) }) {
		return nil
	}
	select {
	case raw := <-answers:
		if answer, err := mcp.Parse(raw); err == nil {
			return answer
		}
	case <-time.After(probeWait):
	case <-x.r.Context().Done():
	case <-v.over.Done():
	}
	s.Cancel(probe)
	return nil
}

func (v *visit) learnEra(answer *mcp.Message) (modern bool) {
	code := answer.Code()
	modern = answer.Result.Get("supportedVersions").Present() || code == mcp.CodeUnsupportedVersion || code == mcp.CodeMissingCapability
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.era = (era{modern: modern}); !modern {
		v.era.legacyUntil = time.Now().Add(legacyHeld)
	}
	return modern
}
