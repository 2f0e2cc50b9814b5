package hub

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// call is a request of the client's, from its arrival to its answer.
type call struct {
	request *mcp.Message
	method  string
	number  int    // in the order of arrival
	key     string // in hub.calls

	link   *link
	params []byte // as the server gets them
	sent   int    // the id that the server knows; zero before it is sent
	token  string // the key of the progress token that the server knows

	rounds    int
	questions []*question  // that the client has been asked for its sake
	parked    *time.Timer  // while the client gathers their answers, and has no request open
	outcome   *mcp.Message // that came meanwhile

	filter  mcp.Object // of a subscription, once it is acknowledged
	watched []watch
}

// owed is false for a subscription, and for a call that waits for the client.
func (c *call) owed() bool { return c.filter.Raw == nil && c.parked == nil }

func (h *hub) anyCall(is func(*call) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.calls)), is)
}

// idKey keeps apart even the numbers that are one as floats.
func idKey(id mcp.Value) string {
	if key := id.Key(); key == "" || key[0] == '"' {
		return key
	}
	return string(id.Raw)
}

// file keeps a call under a key, or with none forgets it.
func (h *hub) file(c *call, key string) {
	if h.calls[c.key] == c {
		delete(h.calls, c.key)
		h.held -= len(c.request.Raw)
	}
	c.key = key
	if key != "" {
		h.calls[key] = c
		h.held += len(c.request.Raw)
	}
}

// finish gives a call its answer, unless it has one or was cancelled.
func (h *hub) finish(c *call, answer []byte) {
	if c.key != "" {
		h.file(c, "")
		h.out.Put(answer)
	}
}

func (h *hub) refuse(c *call, why refusal.Refusal) { h.finish(c, why.Answer(c.request, "")) }

func (h *hub) succeed(c *call, fields ...field) {
	h.finish(c, wire.Result(c.request.ID.Raw, object(append(fields, c.lacking(mcp.Object{})...)...)))
}

// lacking is what 2026-07-28 demands of a result, and this one has not.
func (c *call) lacking(result mcp.Object) []field {
	if !c.request.Modern() || result.Get("resultType").Present() {
		return nil
	}
	fields := []field{{"resultType", wire.Quote("complete")}}
	if _, lists := mcp.Lists[c.method]; lists || c.method == mcp.MethodReadResource || c.method == mcp.MethodDiscover {
		fields = append(fields, field{"ttlMs", []byte("0")}, field{"cacheScope", wire.Quote("private")})
	}
	return fields
}

// abandon ends a call that gets no answer.
func (h *hub) abandon(c *call, reason []byte) {
	h.file(c, "")
	if c.link != nil {
		c.link.session.Cancel(c.sent, reason)
	}
	for _, q := range slices.Clone(c.questions) {
		h.dismiss(q)
	}
	for _, w := range c.watched {
		h.watch(w.link, w.uri, -1)
	}
}

// forward passes a request on with the server's own names in it, and in the server's revision.
func (h *hub) forward(c *call, l *link, own ...field) {
	request := c.request
	meta := []field{{mcp.MetaVersion, nil}, {mcp.MetaCapabilities, nil}, {mcp.MetaClient, nil}, {metaLogLevel, nil}}
	if l.modern() {
		capabilities, level := h.client.Capabilities, h.logLevel
		if request.Modern() {
			capabilities, level = carried(request.Capabilities(nil)), request.Meta(metaLogLevel).Raw
		}
		meta = []field{
			{mcp.MetaVersion, wire.Quote(connect.ModernRevision)}, {mcp.MetaCapabilities, capabilities},
			{mcp.MetaClient, h.client.Info}, {metaLogLevel, level},
		}
	}
	if l.modern() || request.Modern() {
		own = append(own, field{"_meta", set(request.Params.Get("_meta").Object(), meta...)})
	}
	c.link, c.token = l, request.Meta(progressToken).Key()
	// Whoever offers no tasks must ignore the wish for one.
	c.params = set(request.Params, append(own, field{"task", nil})...)
	switch {
	case l.modern() || !request.Modern():
		h.send(c, c.params)
	case request.Params.Get("requestState").Present():
		h.resume(c)
	default:
		h.sendOrAsk(c)
	}
}

func (h *hub) send(c *call, params []byte) {
	c.sent = c.link.session.Request(c.method, params, func(answer *mcp.Message) {
		h.fromServer(func() { h.deliver(c, answer) })
	})
}

// deliver gives the client a server's answer.
func (h *hub) deliver(c *call, answer *mcp.Message) {
	switch {
	case c.key == "":
	case c.parked != nil:
		c.outcome = answer
	case answer.AsksForInput() && !c.request.Modern() && h.askable:
		h.gather(c, answer.Result)
	default:
		edits := h.owners.publish(c.link.name, answer.Result)
		for _, request := range answer.Result.Get("inputRequests").Object().Members {
			members := request.Object()
			if params := members.Get("params"); params.Present() {
				edits = append(edits, params.Replace(set(params.Object(), signed(c.link, members)...)))
			}
		}
		answer, err := answer.Apply(edits...)
		if err != nil {
			h.refuse(c, refusal.Lost(err))
			return
		}
		fields := []field{{"id", c.request.ID.Raw}}
		if lacking := c.lacking(answer.Result); lacking != nil && !answer.Failed() {
			fields = append(fields, field{"result", set(answer.Result, lacking...)})
		}
		h.finish(c, set(answer.Envelope, fields...))
	}
}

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
				if server := h.config.Servers[e.server]; e.public == text(name) && server != nil &&
					server.List != "strict" {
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
			h.refuse(c, refusal.NotSent(
				refusal.Final{Text: fmt.Sprintf("the config no longer offers the server %q here", to.server)}))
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
	why := fmt.Sprintf("is not in the list of %s that this session was given", k.key())
	advice := "List them, then use one of their names."
	if k == tools && h.search {
		why, advice = "has not been shown by a search of this session, or was not passed to "+callTool,
			"Find the tool with "+searchTool+", then pass its name to "+callTool+"."
	} else if near := textutil.Nearest(name, slices.Collect(maps.Keys(v.shown)), 3); len(near) > 0 {
		advice = "Nearest listed names: " + strings.Join(near, ", ") + "."
	} else if !v.listed { // some editors start a dead server again, and go on with its old list
		v.listed, v.stale = true, true
	}
	no := refusal.Refusal{Reason: refusal.Unlisted, Code: mcp.CodeInvalidParams,
		Text: fmt.Sprintf("%s %s. The request did not run, and repeating it will not help. %s", quoted(name), why,
			advice)}
	if k != tools {
		h.refuse(c, no)
		return
	}
	record := control.Request{
		Op: control.OpUnlisted, Name: name[:min(len(name), 2*limits.SecretBytes)],
		Origin: &control.Origin{Agent: h.origin.Agent},
	}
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
