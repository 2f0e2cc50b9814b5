package session

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// replay brings a new process to where the last one was, unseen by the client, and then lets the
// client's messages through. A client that is about to shake hands itself needs none of it.
func (s *Session) replay(p *process) {
	greets := func(r *request) bool { return r.message.Method == mcp.MethodInitialize }
	if slices.ContainsFunc(s.waiting, greets) {
		s.state.Rested = false
		s.ready(p)
		return
	}
	if s.state.Initialize == nil {
		s.ready(p)
		return
	}
	timer := time.AfterFunc(limits.OwnRequest, func() {
		p.fail(fmt.Errorf("was restarted, and did not answer initialize in %v", limits.OwnRequest))
	})
	p.sendOwn(mcp.Request, mcp.MethodInitialize, s.state.Initialize, func(answer *mcp.Message, err error) {
		timer.Stop()
		if errors.As(err, new(*refusal.Failure)) || errors.As(err, new(unchecked)) { // no crash: it is down, or wants a login
			p.stop(err)
			s.restart.stalled = true
			s.refuseWaiting(err)
			return
		}
		if err != nil || answer.Failed() {
			p.fail(errors.New("was restarted, and did not accept initialize again"))
			return
		}
		if s.state.Initialized {
			s.state.Rested = s.state.Rested || s.state.AsksForRoots // so that no call comes before its roots
			p.sendOwn(mcp.Notification, mcp.MethodInitialized, nil, nil)
		}
		if s.state.LogLevel != nil {
			p.sendOwn(mcp.Request, mcp.MethodSetLevel, s.state.LogLevel, nil)
		}
		for _, uri := range slices.Sorted(maps.Keys(s.state.Subscriptions)) {
			p.sendOwn(mcp.Request, mcp.MethodSubscribe, s.state.Subscriptions[uri], nil)
		}
		s.ready(p)
	})
}

// sendOwn sends a message of mcpguard's ahead of the client's. Without answered, the answer is dropped.
func (p *process) sendOwn(kind mcp.Kind, method string, params []byte, answered func(*mcp.Message, error)) {
	message, err := compose(kind, method, params)
	if err != nil {
		p.fail(fmt.Errorf("cannot be sent %s again: %w", method, err))
		return
	}
	p.urgent = append(p.urgent, &request{message: message, own: answered, cancelled: answered == nil})
}

func (s *Session) ready(p *process) {
	if s.state.Rested {
		s.catchUp(p)
		return
	}
	p.ready = true
	if !s.restart.redefined {
		return
	}
	// Another command or secret may mean other tools.
	s.restart.redefined = false
	s.listsChanged()
}
