package front

import (
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/internal/wire/mirror"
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
