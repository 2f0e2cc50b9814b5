package front

import (
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// modern serves a request of revision 2026-07-28 or later.
func (x *exchange) modern() {
	switch {
	case x.message.Kind == mcp.Unknown && x.unreadable == nil:
		x.invalid(errors.New("this revision has no batches"))
		return
	case x.message.Method == mcp.MethodInitialize && x.unreadable == nil:
		x.refuse(http.StatusNotFound, refusal.Invalid(mcp.CodeMethodNotFound, errors.New("this revision has no initialize")))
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
