package hub

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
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
			// The hub offers no tasks.
			if !named || text(item.Get("execution").Object().Get("taskSupport")) == "required" {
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
			h.say("left out the %s of %s: a list holds %d MiB, and %d tools", k.key(), l.name, limits.MessageBytes>>20,
				limits.ListTools)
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
		h.succeed(c, field{k.key(), wire.List(items)})
	}
	if k == tools && h.search {
		give(h.searchTools())
		return
	}
	h.fresh(c, []kind{k}, 0, func() {
		var items [][]byte
		v.shown = map[string]target{}
		for _, e := range h.merge(k) {
			fields := []field{{lists[k].identifier, wire.Quote(e.public)}}
			if k < resources {
				v.shown[e.public] = e.target
			} else {
				fields = append(fields, field{"name", wire.Quote(e.server + separator + text(e.item.Get("name")))})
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
		if !v.listed || !v.stale || v.told ||
			slices.ContainsFunc(h.waiters, func(w *waiter) bool { return w.call.method == lists[k].method }) {
			continue
		}
		v.told = sent == k.changed() || h.broadcast(k.changed(), mcp.Object{}, func(c *call) bool { return c.hears(k) })
		if v.told {
			sent = k.changed()
		}
	}
}

// aliasPrefix begins a URI that names its server: aliasPrefix + SERVER + "/" + URI.
const aliasPrefix = "mcpguard://hub/"

// owners says which server a URI belongs to, by its origin. The first server to use an origin keeps
// it, and its URIs pass unchanged; any other's get an alias. So no server can take over another's.
type owners map[string]string

// uriOrigin is a URI's scheme, or for the web its scheme and host.
func uriOrigin(uri string) string {
	scheme, rest, found := strings.Cut(uri, ":")
	if !found {
		return ""
	}
	scheme = strings.ToLower(scheme)
	if scheme == "http" || scheme == "https" {
		host, _, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "/")
		return scheme + "://" + strings.ToLower(host)
	}
	return scheme
}

// public is what the client calls one of a server's URIs or templates.
func (o owners) public(server, uri string) string {
	origin := uriOrigin(uri)
	varies := strings.Contains(origin, "{") || origin == "" && strings.Contains(uri, "{") // a template's
	if o[origin] == "" && !varies && origin != "mcpguard" && len(origin) <= limits.ToolName &&
		len(o) < limits.HubOrigins {
		o[strings.Clone(origin)] = server
	}
	if o[origin] == server && !varies {
		return uri
	}
	return aliasPrefix + server + "/" + uri
}

// resolve is the reverse of public. server is empty if none is known.
func (o owners) resolve(public string) (server, uri string) {
	if rest, aliased := strings.CutPrefix(public, aliasPrefix); aliased {
		server, uri, _ = strings.Cut(rest, "/")
		return server, uri
	}
	return o[uriOrigin(public)], public
}

// publish gives the URIs in a server's result their public form: those of contents, links and embedded
// resources, in a call's result or a prompt's messages.
func (o owners) publish(server string, result mcp.Object) (edits []mcp.Edit) {
	blocks := append(result.Get("content").Items(), result.Get("contents").Items()...)
	for _, message := range result.Get("messages").Items() {
		blocks = append(blocks, message.Object().Get("content"))
	}
	for _, block := range blocks {
		members := block.Object()
		for _, value := range []mcp.Value{members.Get("uri"), members.Get("resource").Object().Get("uri")} {
			if uri, isText := value.Text(); isText {
				if public := o.public(server, uri); public != uri {
					edits = append(edits, value.Replace(wire.Quote(public)))
				}
			}
		}
	}
	return edits
}

// locate finds the server of a URI, and its name there. The link is nil if there is none.
func (h *hub) locate(public string) (*link, string) {
	server, uri := h.owners.resolve(public)
	if server != "" {
		return h.links[server], uri
	}
	// No other server is ever asked, since a URI may say more than they should know.
	var only *link
	for _, l := range h.links {
		if l.offers("resources") {
			if only != nil {
				return nil, uri
			}
			only = l
		}
	}
	return only, uri
}

// locating runs then once all is known that can be of where these URIs belong.
func (h *hub) locating(c *call, uris []string, then func()) {
	for _, public := range uris {
		if server, _ := h.owners.resolve(public); server == "" || h.links[server] != nil && !h.links[server].open {
			h.fresh(c, []kind{resources, templates}, recent, func() {
				h.merge(resources) // which gives each origin its owner
				h.merge(templates)
				then()
			})
			return
		}
	}
	then()
}

// withResource runs then with the server of the URI in params, or refuses the request.
func (h *hub) withResource(c *call, params mcp.Object, then func(l *link, uri string)) {
	public := text(params.Get("uri"))
	h.locating(c, []string{public}, func() {
		if l, uri := h.locate(public); l != nil && l.open {
			then(l, uri)
			return
		}
		code := -32002 // what "not found" was before 2026-07-28
		if c.request.Modern() {
			code = mcp.CodeInvalidParams
		}
		h.refuse(c, refusal.Refusal{Reason: refusal.Unlisted, Code: code,
			Text: "no server that is up is known to have the resource " +
				quoted(public) + ". The request did not run. Use a URI from a list or a result."})
	})
}
