package session

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/mirror"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// fetch is mcpguard's own walk through the tool list, for a client that calls without having listed,
// the first call to a new process, or a call whose headers went by an outdated schema.
type fetch struct {
	call    *request // the one that set it off
	walk    mcp.Walk
	listing guard.Listing
	timer   *time.Timer
	page    *request
}

func (s *Session) fetchList(call *request) {
	if s.fetch != nil {
		return
	}
	f := &fetch{call: call, walk: newWalk(mcp.MethodListTools, "")}
	if call.message.Modern() { // the list may depend on who asks, and in which revision
		f.walk.Meta = mirror.Identity(call.message)
	}
	s.fetch = f
	f.timer = time.AfterFunc(limits.OwnRequest, func() {
		s.mu.Lock()
		defer s.unlock()
		s.endFetch(f, fmt.Errorf("no answer came in %v", limits.OwnRequest))
	})
	s.fetchPage(f)
}

func (s *Session) fetchPage(f *fetch) {
	list, err := compose(mcp.Request, mcp.MethodListTools, f.walk.Params())
	if err != nil {
		s.endFetch(f, err)
		return
	}
	f.page = &request{message: list, own: func(answer *mcp.Message, err error) {
		f.page = nil
		if err != nil {
			s.endFetch(f, err)
		} else {
			s.takePage(f, list, answer)
		}
	}}
	s.waiting = append(s.waiting, f.page)
}

func (s *Session) takePage(f *fetch, list, answer *mcp.Message) {
	page, err := guard.ReadPage(list, answer)
	more, past := false, f.walk.Past(answer)
	switch {
	case past:
	case page != nil:
		if _, err = f.listing.Add(*page); err == nil {
			more, err = f.walk.Turn(answer.Result)
		}
	case err != nil:
	case f.call.message.Modern() && rejectsRequestMeta(answer) && slices.Contains(s.waiting, f.call):
		// The call would have met the same error, and the client negotiates by it.
		s.waiting = slices.DeleteFunc(s.waiting, func(r *request) bool { return r == f.call })
		f.call.wireID = f.call.message.ID.Raw
		s.deliver(f.call, answer)
	case answer.Failed():
		err = fmt.Errorf("the server answered with error %d", answer.Code())
	default:
		err = errors.New("the server's answer has no list")
	}
	if (page != nil || past) && err == nil && !more {
		s.process.walked = true // whatever the client's own pages did to the count meanwhile
	}
	if more {
		s.fetchPage(f)
		return
	}
	if err == nil && f.listing.Known() && !s.state.Listing.Known() { // otherwise it lets no new name through the gate
		f.listing.Fetched = true
		s.state.Listing, s.unsaved = f.listing, true
	}
	s.endFetch(f, err)
}

func rejectsRequestMeta(answer *mcp.Message) bool {
	return slices.Contains([]int{mcp.CodeUnsupportedVersion, mcp.CodeMissingCapability, mcp.CodeInvalidParams}, answer.Code())
}

// endFetch lets the waiting calls be judged. Without a list they are unavailable, not unlisted.
func (s *Session) endFetch(f *fetch, err error) {
	if s.fetch != f {
		return
	}
	s.fetch = nil
	f.timer.Stop()
	for _, r := range s.waiting {
		r.needsSchema = false
	}
	if page := f.page; page != nil {
		page.own = nil
		s.waiting = slices.DeleteFunc(s.waiting, func(r *request) bool { return r == page })
		if page.wireID != nil {
			s.process.keepForLateAnswer(page)
		}
	}
	if err == nil {
		return
	}
	why := refusal.NotSent(fmt.Errorf("the call could not be checked, because the server's tool list could not be read: %w", err))
	s.waiting = slices.DeleteFunc(s.waiting, func(r *request) bool {
		unchecked := r.call != 0 && s.judge(r).Action == guard.ListFirst
		if unchecked {
			s.refuse(r, why)
		}
		return unchecked
	})
}
