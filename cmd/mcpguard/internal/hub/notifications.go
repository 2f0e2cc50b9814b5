package hub

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

const methodUpdated = "notifications/resources/updated"

// announced is the names under which the lists' changes are announced.
var announced = []string{"tools", "prompts", "resources"}

// hear takes what a server sends that is no answer. It can touch only what is its own.
func (h *hub) hear(l *link, message *mcp.Message) {
	params := message.Params
	if message.Kind == mcp.Request {
		h.asked(l, message)
		return
	}
	switch message.Method {
	case tools.changed(), prompts.changed(), resources.changed():
		for k := range kinds {
			if message.Method == k.changed() {
				h.outdated(l, k)
			}
		}
	case mcp.MethodCancelled:
		key := params.Get("requestId").Key()
		for _, q := range h.questions {
			if q.link == l && q.serverID == key && key != "" {
				h.withdraw(q)
			}
		}
	case methodProgress:
		for _, c := range h.calls {
			token := c.request.Meta(progressToken) // a retry has a new one
			if c.link == l && c.parked == nil && token.Present() && c.token == params.Get(progressToken).Key() {
				h.out.Put(wire.Notification(methodProgress, set(params, field{progressToken, token.Raw})))
			}
		}
	case methodUpdated:
		uri := text(params.Get("uri"))
		h.broadcast(methodUpdated, reread(set(params, field{"uri", wire.Quote(h.owners.public(l.name, uri))})),
			func(c *call) bool {
				return slices.ContainsFunc(c.watched, func(w watch) bool {
					return w.link == l && strings.HasPrefix(uri, w.uri)
				}) // or a part of it
			})
	case "notifications/message":
		if !h.modern || h.wantsLog(l, text(params.Get("level"))) {
			h.out.Put(message.Raw)
		}
	case "notifications/elicitation/complete":
		if !h.modern {
			h.out.Put(message.Raw)
		}
	}
}

// wantsLog reports whether a request in flight has asked for messages of this level.
func (h *hub) wantsLog(l *link, level string) bool {
	levels := []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}
	for _, c := range h.calls {
		least := slices.Index(levels, text(c.request.Meta(metaLogLevel)))
		if c.link == l && c.parked == nil && least >= 0 && slices.Index(levels, level) >= least {
			return true
		}
	}
	return false
}

// broadcast sends a notification: to an older client plainly, and to a newer one on each subscription
// that wants it. It reports whether any was sent.
func (h *hub) broadcast(method string, params mcp.Object, wants func(*call) bool) (sent bool) {
	send := func(subscription []byte) {
		meta := field{"_meta", set(params.Get("_meta").Object(), field{mcp.MetaSubscription, subscription})}
		if string(meta.value) == "{}" {
			meta.value = nil
		}
		h.out.Put(wire.Notification(method, set(params, meta)))
		sent = true
	}
	if !h.modern {
		send(nil)
	}
	for _, c := range h.calls {
		if c.filter.Raw != nil && wants(c) {
			send(c.request.ID.Raw)
		}
	}
	return sent
}

func (c *call) hears(k kind) bool { return c.filter.Get(k.capability() + "ListChanged").True() }

// watch is a resource that a subscription names.
type watch struct {
	link *link
	uri  string
}

func (l *link) takes(uri string) bool {
	return l.greeting.Capability("resources").Object().Get("subscribe").True() &&
		(l.watched[uri] > 0 || len(l.watched) < limits.Subscriptions)
}

// listen opens a subscription of 2026-07-28. It stays in flight until it is cancelled.
func (h *hub) listen(c *call) {
	wanted := c.request.Params.Get("notifications").Object()
	var uris []string
	for _, uri := range wanted.Get("resourceSubscriptions").Items() {
		uris = append(uris, text(uri))
	}
	h.locating(c, uris, func() {
		var (
			agreed []field
			taken  [][]byte
		)
		for _, list := range announced {
			if c.request.WantsChanges(list) {
				agreed = append(agreed, field{list + "ListChanged", []byte("true")})
			}
		}
		for _, public := range uris {
			if l, uri := h.locate(public); l != nil && l.takes(uri) {
				h.watch(l, uri, +1)
				c.watched, taken = append(c.watched, watch{l, uri}), append(taken, wire.Quote(public))
			}
		}
		if taken != nil {
			agreed = append(agreed, field{"resourceSubscriptions", wire.List(taken)})
		}
		c.filter = reread(object(agreed...))
		h.out.Put(wire.Notification(mcp.MethodAcknowledged, object(
			field{"_meta", object(field{mcp.MetaSubscription, c.request.ID.Raw})}, field{"notifications",
				c.filter.Raw})))
	})
}

// subscribe takes an older client's resources/subscribe or resources/unsubscribe.
func (h *hub) subscribe(c *call, l *link, uri string) {
	change := -l.watched[uri]
	if c.method == mcp.MethodSubscribe && l.takes(uri) {
		change++
	}
	if l.modern() && (c.method == mcp.MethodUnsubscribe || l.takes(uri)) {
		h.watch(l, uri, change)
		h.succeed(c)
		return
	}
	l.count(uri, change)
	h.forward(c, l, field{"uri", wire.Quote(uri)}) // for the server's own answer
}

// count reports whether the URI has gained its first subscription, or lost its last.
func (l *link) count(uri string, change int) bool {
	was := l.watched[uri]
	l.watched[uri] += change
	if l.watched[uri] == 0 {
		delete(l.watched, uri)
	}
	return (was == 0) != (l.watched[uri] == 0)
}

func (h *hub) watch(l *link, uri string, change int) {
	switch {
	case !l.count(uri, change):
	case l.modern():
		l.rewatch = true
	case change > 0:
		l.tell(mcp.MethodSubscribe, object(field{"uri", wire.Quote(uri)}))
	default:
		l.tell(mcp.MethodUnsubscribe, object(field{"uri", wire.Quote(uri)}))
	}
}

// relisten gives a server of 2026-07-28 one subscription for all that the hub needs to hear, in place of the last.
func (h *hub) relisten(l *link) {
	l.rewatch = false
	var (
		filter []field
		uris   [][]byte
	)
	for _, capability := range announced {
		if l.offers(capability) { // also if the server's list is fixed: the daemon's changes come this way
			filter = append(filter, field{capability + "ListChanged", []byte("true")})
		}
	}
	for _, uri := range slices.Sorted(maps.Keys(l.watched)) {
		uris = append(uris, wire.Quote(uri))
	}
	if uris != nil {
		filter = append(filter, field{"resourceSubscriptions", wire.List(uris)})
	}
	if !l.modern() || filter == nil {
		return
	}
	last, id := l.listen, 0
	id = l.session.Request(mcp.MethodListen,
		object(field{"_meta", l.greeting.Meta}, field{"notifications", object(filter...)}), func(end *mcp.Message) {
			h.locked(func() {
				if l.listen == id && end.Code() != mcp.CodeMethodNotFound {
					l.listen = 0
					h.later(l, tools, time.Second) // which listens again
				}
			})
		})
	l.listen = id
	l.session.Cancel(last, nil)
}
