package front

import (
	"bytes"
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// routes is a session's open streams. A server on stdio does not say which request a message belongs
// to, so one is chosen for it.
type routes struct {
	posts   []*stream // oldest first
	get     *stream
	backlog [][]byte
	size    int
}

// standalone notifications belong to no request.
var standalone = []string{
	mcp.MethodToolsChanged, "notifications/prompts/list_changed", "notifications/resources/list_changed", "notifications/resources/updated",
}

// Send implements session.Client.
func (v *visit) Send(message *mcp.Message) {
	for message.Kind != mcp.Response {
		v.mu.Lock()
		to, taken := v.routes.choose(message, v.key == stateless)
		s := v.awake
		v.mu.Unlock()
		if to == nil && !taken && message.Kind == mcp.Request && s != nil {
			undeliverable := refusal.NotSent(errors.New("the client has no stream on which it could be asked"))
			s.Receive(session.ReadLine(undeliverable.Answer(message, ""), nil), func([]byte) {})
		}
		if to == nil || to.event(message.Raw) {
			return
		}
		v.detach(to)
	}
}

// choose returns the stream for a message. With none, taken says whether it was kept for the next GET.
func (r *routes) choose(message *mcp.Message, modern bool) (to *stream, taken bool) {
	own := slices.Contains(standalone, message.Method)
	if modern && (own || message.Kind == mcp.Request) {
		return nil, false // that revision has subscriptions and input_required for these
	}
	if modern && (message.Method == "notifications/progress" || message.Method == mcp.MethodAcknowledged) {
		return nil, false // its request is over, and the others may be another caller's
	}
	if own && r.get != nil {
		return r.get, true
	}
	for _, post := range slices.Backward(r.posts) {
		if post.acceptsEvents && !post.subscription && (!modern || post.wantsLog || message.Method != "notifications/message") {
			return post, true
		}
	}
	if r.get != nil || modern || r.size+len(message.Raw) > limits.BacklogBytes {
		return r.get, false
	}
	r.backlog, r.size = append(r.backlog, bytes.Clone(message.Raw)), r.size+len(message.Raw)
	return nil, true
}

func (v *visit) attach(post *stream) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.routes.posts = append(v.routes.posts, post)
}

// listen makes get the session's one GET stream. A client opens another when it has lost the first,
// which this end may not have noticed.
func (v *visit) listen(get *stream) {
	for {
		v.mu.Lock()
		backlog, old := v.routes.backlog, v.routes.get
		if v.routes.backlog, v.routes.size = nil, 0; backlog == nil {
			v.routes.get = get
		}
		v.mu.Unlock()
		if old != nil {
			old.finish(0, nil)
		}
		if backlog == nil {
			return
		}
		for _, raw := range backlog {
			get.event(raw)
		}
	}
}

func (v *visit) detach(gone *stream) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.routes.posts = slices.DeleteFunc(v.routes.posts, func(s *stream) bool { return s == gone })
	if v.routes.get == gone {
		v.routes.get = nil
	}
}
