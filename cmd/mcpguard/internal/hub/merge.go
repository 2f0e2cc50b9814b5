package hub

import (
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// view is what the client knows of one kind.
type view struct {
	wanted bool // it is fetched
	listed bool
	stale  bool
	told   bool // that it is stale
	shown  map[string]target
}

// target is a tool or a prompt as its server knows it.
type target struct {
	server string
	name   []byte // JSON
}

// entry is an item as the client gets it.
type entry struct {
	target
	public string
	item   mcp.Object
}

// merge is every server's items of a kind, in the order of the servers' names.
func (h *hub) merge(k kind) (entries []entry) {
	seen, room := map[string]bool{}, limits.MessageBytes-limits.HubBufferBytes
	for _, l := range h.sorted() {
		before, size := len(entries), 0
		for _, value := range l.shelves[k].items {
			item := value.Object()
			own := item.Get(lists[k].identifier)
			name, named := own.Text()
			if !named || text(item.Get("execution").Object().Get("taskSupport")) == "required" { // the hub offers no tasks
				continue
			}
			public := publicName(l.name, name)
			if k >= resources {
				public = h.owners.public(l.name, name)
			}
			if !seen[public] {
				seen[public], size = true, size+len(value.Raw)+len(public)+limits.HubName
				entries = append(entries, entry{target{l.name, own.Raw}, public, item})
			}
		}
		if size > room || k == tools && len(entries) > limits.ListTools {
			h.say("left out the %s of %s: a list holds %d MiB, and %d tools", lists[k].key, l.name, limits.MessageBytes>>20, limits.ListTools)
			entries, size = entries[:before], 0
		}
		room -= size
	}
	return entries
}

// list answers a request for one of the lists, in one page.
func (h *hub) list(c *call, k kind) {
	if text(c.request.Params.Get("cursor")) != "" {
		h.refuse(c, refusal.Invalid(mcp.CodeInvalidParams, errors.New("the hub has given no such cursor")))
		return
	}
	v := &h.views[k]
	give := func(items [][]byte) {
		v.listed, v.stale, v.told = true, false, false
		h.succeed(c, field{lists[k].key, array(items)})
	}
	if k == tools && h.search {
		give(h.searchTools())
		return
	}
	h.fresh(c, []kind{k}, 0, func() {
		var items [][]byte
		v.shown = map[string]target{}
		for _, e := range h.merge(k) {
			fields := []field{{lists[k].identifier, quote(e.public)}}
			if k < resources {
				v.shown[e.public] = e.target
			} else {
				fields = append(fields, field{"name", quote(e.server + separator + text(e.item.Get("name")))})
			}
			items = append(items, set(e.item, fields...))
		}
		give(items)
	})
}

// announce tells the client of the lists that it has been given and that have changed, once each.
func (h *hub) announce() {
	sent := ""
	for k := range kinds {
		v := &h.views[k]
		if !v.listed || !v.stale || v.told || slices.ContainsFunc(h.waiters, func(w *waiter) bool { return w.call.method == lists[k].method }) {
			continue
		}
		if v.told = sent == k.changed() || h.broadcast(k.changed(), mcp.Object{}, func(c *call) bool { return c.hears(k) }); v.told {
			sent = k.changed()
		}
	}
}
