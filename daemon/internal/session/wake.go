package session

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/mirror"
	"github.com/mcpguard/mcpguard/daemon/internal/record"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// rootsSettle is for a server to act on its roots. No message says when it has.
const rootsSettle = 50 * time.Millisecond

// catchUp readies the first process after a rest. A server that was started with its editor has long had
// its roots when the first call comes, so that call waits for them.
func (s *Session) catchUp(p *process) {
	hasRoots := mcp.Value{Raw: s.state.Initialize}.Object().Get("capabilities").Object().Get("roots").Present()
	if !hasRoots || !s.state.Initialized || !s.state.AsksForRoots && !s.hasHabit(p.recording.launch, record.AsksForRoots) {
		s.relistAll(p)
		return
	}
	p.awaitsRoots = s.whileAlive(p, limits.RootsWait, func() {
		if p.awaitsRoots != nil {
			p.awaitsRoots = nil
			s.relistAll(p)
		}
	})
}

func (p *process) gaveRoots() {
	if p.awaitsRoots != nil {
		p.awaitsRoots.Reset(rootsSettle)
	}
}

// whileAlive does something later, under the lock, unless the process has ended by then.
func (s *Session) whileAlive(p *process, wait time.Duration, do func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		s.mu.Lock()
		defer s.unlock()
		if p.ctx.Err() == nil {
			do()
		}
	})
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
	ready := func() {
		s.state.Rested, s.unsaved = false, true
		s.ready(p)
	}
	var identity string
	if at := slices.IndexFunc(s.waiting, func(r *request) bool { return r.message.Modern() }); at >= 0 && s.state.Initialize == nil {
		identity = mirror.Identity(s.waiting[at].message)
	} else if s.state.Initialize == nil {
		ready()
		return
	}
	due := 1
	for _, method := range slices.Backward(slices.Sorted(maps.Keys(s.state.Lists))) { // the tools first
		walk := &relist{Walk: newWalk(method, identity), done: func() {}}
		if method == mcp.MethodListTools || method == mcp.MethodListPrompts {
			due++
			walk.done = func() {
				if due--; due == 0 {
					ready()
				}
			}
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
	if due--; due == 0 {
		ready()
	}
}

func (s *Session) relistPage(p *process, walk *relist) {
	list, err := compose(mcp.Request, walk.Method, walk.Params())
	if err != nil {
		walk.done()
		return
	}
	walk.page = &request{message: list, own: func(answer *mcp.Message, err error) {
		if walk.page = nil; p.ctx.Err() != nil {
			return
		}
		past := err == nil && walk.Past(answer)
		read := err == nil && !answer.Failed()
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
	}}
	p.urgent = append(p.urgent, walk.page)
}

func newWalk(method, identity string) mcp.Walk {
	return mcp.Walk{Method: method, Items: mcp.Lists[method].Items, Meta: identity}
}
