package front

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// greet opens a session for revisions 2025-03-26 to 2025-11-25. It lasts only if the server accepts.
func (x *exchange) greet() {
	id, v, err := x.holder.begin()
	if err != nil {
		x.noSession(http.StatusTooManyRequests, err)
		return
	}
	var accepted atomic.Bool
	if s := x.enter(v); s != nil {
		x.out.w.Header().Set(mirror.SessionID, id) // now, since a slow start turns the response into a stream
		x.relay(v, s, func(answer []byte) {
			accepted.Store(answer != nil && errorCode(answer) == 0)
			if !accepted.Load() {
				x.out.withoutHeader(mirror.SessionID)
			}
			x.out.finish(http.StatusOK, answer)
		})
		v.leave()
	}
	if !accepted.Load() && v.over.Err() == nil {
		x.holder.drop(v, errors.New("the handshake did not succeed"))
	}
}

// inSession serves a request that names a legacy session. Hanging up does not cancel in these revisions.
func (x *exchange) inSession(id string) {
	v, err := x.holder.find(sessionKey(id))
	switch {
	case err != nil:
		x.noSession(http.StatusNotFound, err)
		return
	case !legacyVersion(x.r.Header.Get(mirror.Version)):
		x.invalid(fmt.Errorf("its %s is not one that has sessions", mirror.Version))
		return
	case x.r.Method == http.MethodDelete:
		x.holder.drop(v, errClientLeft)
		return
	case x.r.Method == http.MethodGet && !x.out.acceptsEvents:
		fail(x.out.w, http.StatusNotAcceptable, "the Accept header must allow "+eventsType)
		return
	}
	s := x.enter(v)
	if s == nil {
		return
	}
	defer v.leave()
	if x.r.Method == http.MethodGet {
		defer v.detach(x.out)
		x.out.event(nil)
		v.listen(x.out)
		x.out.wait(x.r.Context(), v.over, true)
		return
	}
	var answered atomic.Bool
	x.relay(v, s, func(answer []byte) {
		answered.Store(true)
		status := http.StatusOK
		if x.unreadable != nil && (x.message.Kind != mcp.Request || errorCode(answer) != 0) {
			status = http.StatusBadRequest
		}
		x.out.finish(status, answer)
	})
	if !answered.Load() {
		s.HungUp(x.line)
	}
}

// modern serves a request of revision 2026-07-28 or later.
func (x *exchange) modern() {
	switch {
	case x.message.Kind == mcp.Unknown && x.unreadable == nil:
		x.invalid(errors.New("this revision has no batches"))
		return
	case x.message.Method == mcp.MethodInitialize && x.unreadable == nil:
		x.refuse(http.StatusNotFound,
			refusal.Invalid(mcp.CodeMethodNotFound, errors.New("this revision has no initialize")))
		return
	case x.message.Method == mcp.MethodCancelled && x.message.Kind == mcp.Notification && x.unreadable == nil:
		x.out.finish(http.StatusAccepted, nil) // an id does not say whose request is meant
		return
	}
	v, err := x.holder.find(stateless)
	if err != nil {
		x.noSession(http.StatusServiceUnavailable, err)
		return
	}
	s := x.enter(v)
	if s == nil {
		return
	}
	defer v.leave()
	var fault error
	if x.message.Kind == mcp.Request && x.unreadable == nil {
		x.line.Headers = x.r.Header.Values
		// One with a fault goes straight on, for the session to refuse and record.
		fault = mirror.Check(x.line.Headers, x.message, nil)
		if fault == nil && !x.reachesModernServer(v, s) {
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
	case mcp.CodeParse, mcp.CodeInvalidRequest, mcp.CodeHeaderMismatch, mcp.CodeMissingCapability,
		mcp.CodeUnsupportedVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}
