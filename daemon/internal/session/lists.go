package session

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// mcpguard reads a list by itself for two reasons: to judge a call (fetch), and to see what has changed while
// the server was at rest (relist).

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
		s.do(func() { s.endFetch(f, fmt.Errorf("no answer came in %v", limits.OwnRequest)) })
	})
	s.fetchPage(f)
}

func (s *Session) fetchPage(f *fetch) {
	var page *request
	page, err := ownRequest(mcp.MethodListTools, f.walk.Params(), func(answer *mcp.Message, err error) {
		f.page = nil
		if err != nil {
			s.endFetch(f, err)
		} else {
			s.takePage(f, page.message, answer)
		}
	})
	if err != nil {
		s.endFetch(f, err)
		return
	}
	f.page, s.waiting = page, append(s.waiting, page)
}

func (s *Session) takePage(f *fetch, list, answer *mcp.Message) {
	page, err := guard.ReadPage(list, answer)
	more, past := false, f.walk.Past(answer)
	switch {
	case past:
	case page != nil:
		_, err = f.listing.Add(*page)
		if err == nil {
			more, err = f.walk.Turn(answer.Result)
		}
	case err != nil:
	case f.call.message.Modern() && rejectsRequestMeta(answer) && s.remove(f.call):
		// The call would have met the same error, and the client negotiates by it.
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
	return slices.Contains([]int{mcp.CodeUnsupportedVersion, mcp.CodeMissingCapability, mcp.CodeInvalidParams},
		answer.Code())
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
		s.remove(page)
		if page.wireID != nil {
			s.process.keepForLateAnswer(page)
		}
	}
	if err == nil {
		return
	}
	why := refusal.NotSent(
		fmt.Errorf("the call could not be checked, because the server's tool list could not be read: %w", err))
	for _, r := range slices.Clone(s.waiting) {
		if r.call != 0 && s.judge(r).Action == guard.ListFirst {
			s.remove(r)
			s.refuse(r, why)
		}
	}
}

// relist is one walk through a list that the client already has.
type relist struct {
	mcp.Walk
	digest []byte
	page   *request
	done   func()
}

// relistAll reads again each list that the client was given. Its messages wait only for those that are pinned.
func (s *Session) relistAll(p *process) {
	due := 1
	done := func() {
		due--
		if due == 0 {
			s.state.Rested, s.unsaved = false, true
			s.ready(p)
		}
	}
	defer done()
	var identity string
	if s.state.Initialize == nil {
		at := slices.IndexFunc(s.waiting, func(r *request) bool { return r.message.Modern() })
		if at < 0 {
			return
		}
		identity = mirror.Identity(s.waiting[at].message)
	}
	for _, method := range slices.Backward(slices.Sorted(maps.Keys(s.state.Lists))) { // the tools first
		walk := &relist{Walk: newWalk(method, identity), done: func() {}}
		if pinned[method] != "" {
			due++
			walk.done = done
		}
		timer := s.whileAlive(p, limits.OwnRequest, func() {
			if page := walk.page; page != nil && page.wireID != nil {
				page.own = nil
				p.keepForLateAnswer(page)
				walk.done()
			}
		})
		context.AfterFunc(p.ctx, func() { timer.Stop() })
		s.relistPage(p, walk)
	}
}

func (s *Session) relistPage(p *process, walk *relist) {
	page, err := ownRequest(walk.Method, walk.Params(), func(answer *mcp.Message, err error) {
		list := walk.page.message
		walk.page = nil
		if p.ctx.Err() != nil {
			return
		}
		past, read := err == nil && walk.Past(answer), err == nil && !answer.Failed()
		if read && !past {
			walk.digest = listDigest(walk.digest, list, answer)
			if more, _ := walk.Turn(answer.Result); more {
				s.relistPage(p, walk)
				return
			}
		}
		if (read || past) && !bytes.Equal(walk.digest, s.state.Lists[walk.Method]) {
			s.announce(mcp.Lists[walk.Method].Announced)
		}
		walk.done()
	})
	if err != nil {
		walk.done()
		return
	}
	walk.page, p.urgent = page, append(p.urgent, page)
}

func newWalk(method, identity string) mcp.Walk {
	return mcp.Walk{Method: method, Items: mcp.Lists[method].Items, Meta: identity}
}

// listDigest adds a page to the digest of those before it.
func listDigest(before []byte, request, answer *mcp.Message) []byte {
	if !request.Params.Get("cursor").Present() {
		before = nil
	}
	sum := sha256.Sum256(slices.Concat(before, answer.Result.Get(mcp.Lists[request.Method].Items).Raw))
	return sum[:12]
}

// listsChanged has the client list again. A list that only mcpguard has seen is dropped.
func (s *Session) listsChanged() {
	switch listing := &s.state.Listing; {
	case listing.Fetched:
		listing.Forget()
		s.unsaved = true
	case listing.Given():
		s.announce("tools")
	}
}

// announce says that the list of "tools", "prompts" or "resources" has changed, in the form that the client's revision
// allows.
func (s *Session) announce(list string) {
	method := "notifications/" + list + "/list_changed"
	if s.state.Initialize != nil {
		s.notify(nil, method, "{}")
	}
	for _, listen := range s.listens() {
		if listen.message.WantsChanges(list) && listen.acknowledged {
			s.notify(listen, method, `{"_meta":{"`+mcp.MetaSubscription+`":`+string(listen.message.ID.Raw)+`}}`)
		}
	}
}
