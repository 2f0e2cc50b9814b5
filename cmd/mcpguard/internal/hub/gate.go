package hub

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// withShown is the gate: it runs then only for a name that this client was shown or, if it has not listed, would be.
func (h *hub) withShown(c *call, k kind, name mcp.Value, then func(l *link, name []byte)) {
	v := &h.views[k]
	to, shown := v.shown[text(name)]
	// A script may send its call right behind its list or its search.
	earlier := slices.IndexFunc(h.waiters, func(w *waiter) bool { return w.call.number < c.number })
	switch {
	case shown:
		h.reach(c, to, then)
	case earlier >= 0:
		h.await(c, h.waiters[earlier].until, func() { h.withShown(c, k, name, then) })
	case v.shown != nil || k == tools && h.search:
		h.unlisted(c, k, text(name))
	default:
		h.fresh(c, []kind{k}, recent, func() {
			for _, e := range h.merge(k) {
				if server := h.config.Servers[e.server]; e.public == text(name) && server != nil && server.List != "strict" {
					h.reach(c, e.target, then)
					return
				}
			}
			h.unlisted(c, k, text(name))
		})
	}
}

func (h *hub) reach(c *call, to target, then func(l *link, name []byte)) {
	reach := func() {
		switch l := h.links[to.server]; {
		case l == nil:
			h.refuse(c, refusal.NotSent(refusal.Final{Text: fmt.Sprintf("the config no longer offers the server %q here", to.server)}))
		case !l.open:
			h.refuse(c, refusal.NotSent(fmt.Errorf("the server %q is not up; `mcpguard status` has more", to.server)))
		default:
			then(l, to.name)
		}
	}
	if l := h.links[to.server]; l != nil && !l.open { // its command has just been changed
		h.fresh(c, []kind{tools}, recent, reach)
	} else {
		reach()
	}
}

func (h *hub) unlisted(c *call, k kind, name string) {
	v := &h.views[k]
	why := fmt.Sprintf("is not in the list of %s that this session was given", lists[k].key)
	advice := "List them, then use one of their names."
	if k == tools && h.search {
		why, advice = "has not been shown by a search of this session, or was not passed to "+callTool, "Find the tool with "+searchTool+", then pass its name to "+callTool+"."
	} else if near := textutil.Nearest(name, slices.Collect(maps.Keys(v.shown)), 3); len(near) > 0 {
		advice = "Nearest listed names: " + strings.Join(near, ", ") + "."
	} else if !v.listed { // some editors start a dead server again, and go on with its old list
		v.listed, v.stale = true, true
	}
	no := refusal.Refusal{Reason: refusal.Unlisted, Code: mcp.CodeInvalidParams,
		Text: fmt.Sprintf("%s %s. The request did not run, and repeating it will not help. %s", quoted(name), why, advice)}
	if k != tools {
		h.refuse(c, no)
		return
	}
	record := control.Request{Op: control.OpUnlisted, Name: name[:min(len(name), 2*limits.SecretBytes)], Origin: &control.Origin{Agent: h.origin.Agent}}
	for server := range h.links {
		if strings.HasPrefix(name, serverPart(server)+separator) {
			record.Origin.Server = server
		}
	}
	h.working.Go(func() {
		h.recording.Lock()
		defer h.recording.Unlock()
		if _, err := control.Call(h.ctx, h.home, record); err != nil {
			h.say("a refusal is not in the log: %v", err)
		}
		h.locked(func() { h.refuse(c, no) })
	})
}
