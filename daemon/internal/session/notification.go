package session

import "github.com/mcpguard/mcpguard/mcp"

const progressToken = "progressToken"

// notification passes on a server's notification, in the client's terms, and with the request that it
// belongs to if it names one.
func (s *Session) notification(p *process, message *mcp.Message) {
	var (
		owner *request
		err   error
	)
	meta := message.Params.Get("_meta")
	if message.Method == mcp.MethodToolsChanged {
		p.walked = false // a tool that it lacked may be there now
	}
	switch message.Method {
	case mcp.MethodCancelled:
		s.serverCancelled(p, message)
		return
	case "notifications/progress":
		token := message.Params.Get(progressToken)
		if key := token.Key(); key != "" {
			owner = p.find(func(r *request) bool { return r.progress == key })
		}
		if owner != nil && !owner.cancelled {
			message, err = withValue(message, token, owner.message.Meta(progressToken).Raw)
		}
	default:
		if owner = p.inFlight[meta.Object().Get(mcp.MetaSubscription).Key()]; owner != nil {
			if !owner.listens() || message.Method == mcp.MethodAcknowledged && !s.acknowledge(owner) {
				return
			}
			message, err = withSubscription(message, meta, owner)
		}
	}
	if err == nil && (owner == nil || !owner.cancelled) {
		s.send(owner, message)
	}
}

// send delivers a message that is no answer. owner is the request that it belongs to, or nil.
func (s *Session) send(owner *request, message *mcp.Message) {
	deliver := s.client.Send
	if owner != nil && owner.line.Related != nil {
		deliver = owner.line.Related
	}
	s.later(func() { deliver(message) })
}

// notify tells the client something in mcpguard's own words.
func (s *Session) notify(owner *request, method, params string) {
	if message, err := compose(mcp.Notification, method, []byte(params)); err == nil {
		s.send(owner, message)
	}
}

// claimProgress gives a request a progress token that no other in flight has. Clients that share a
// session over HTTP know nothing of each other's.
func (s *Session) claimProgress(p *process, r *request, message *mcp.Message) (*mcp.Message, error) {
	given := message.Meta(progressToken)
	if given.Key() == "" {
		return message, nil
	}
	token := given
	taken := func(key string) bool {
		return p.find(func(other *request) bool { return other.progress == key }) != nil
	}
	if taken(token.Key()) {
		token = s.freeID(taken)
	}
	r.progress = token.Key()
	return withValue(message, given, token.Raw)
}

// withSubscription puts the client's id for a subscription in place of the server's.
func withSubscription(message *mcp.Message, meta mcp.Value, listen *request) (*mcp.Message, error) {
	if id := meta.Object().Get(mcp.MetaSubscription); id.Present() {
		return withValue(message, id, listen.message.ID.Raw)
	}
	return message, nil
}

// serverCancelled gives a server's cancellation the id that the client knows. It ends one of the
// server's own requests or, from 2026-07-28 on, a subscription.
func (s *Session) serverCancelled(p *process, notice *mcp.Message) {
	id := notice.Params.Get("requestId")
	key := id.Key()
	pass := func(owner *request, clientID []byte) {
		if notice, err := withValue(notice, id, clientID); err == nil {
			s.send(owner, notice)
		}
	}
	for clientKey, asked := range s.asked {
		if asked.from == p && (mcp.Value{Raw: asked.serverID}).Key() == key {
			delete(s.asked, clientKey)
			pass(nil, asked.clientID)
			return
		}
	}
	if r := p.inFlight[key]; r != nil && r.listens() {
		r.closed = true
		pass(r, r.message.ID.Raw)
		if r.line.Related != nil { // its stream ends now; on stdio an answer may still follow
			s.settle(r, nil)
			p.keepForLateAnswer(r)
		}
	}
}
