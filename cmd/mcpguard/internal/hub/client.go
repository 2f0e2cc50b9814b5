package hub

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	methodComplete = "completion/complete"
	methodProgress = "notifications/progress"
	rootsChanged   = "notifications/roots/list_changed"
	progressToken  = "progressToken"
	metaLogLevel   = "io.modelcontextprotocol/logLevel"
)

var legacyRevisions = []string{connect.LegacyRevision, "2025-06-18", "2025-03-26", "2024-11-05"}

// receive takes a line from the client. A batch is unreadable, and so is refused whole.
func (h *hub) receive(message *mcp.Message, unreadable error) {
	key := idKey(message.ID)
	switch {
	case message.Kind == mcp.Response:
		h.answered(message.ID.Key(), message)
	case message.Kind == mcp.Notification:
		h.notified(message)
	case unreadable != nil:
		h.out.Put(refusal.Unreadable(unreadable).Answer(message, h.client.Revision))
	case h.calls[key] != nil:
		h.out.Put(refusal.Unreadable(errors.New("a request with its id is in flight")).Answer(message, ""))
	case len(h.calls) >= limits.InFlight || len(h.waiters) >= limits.InFlight || h.held > limits.HeldBytes:
		h.out.Put(refusal.Refusal{Reason: refusal.TooLarge, Retryable: true, Text: fmt.Sprintf(
			"the hub is at its limit of %d requests or %d MiB in flight. The request did not run; try again when "+
				"others have finished.",
			limits.InFlight, limits.HeldBytes>>20)}.Answer(message, ""))
	default:
		h.lastCall++
		c := &call{request: message, method: message.Method, number: h.lastCall}
		h.file(c, key)
		if revision := message.Meta(mcp.MetaVersion); revision.Present() && text(revision) != connect.ModernRevision {
			data := fmt.Appendf(nil, `{"supported":[%q],"requested":%s}`, connect.ModernRevision, revision.Raw)
			h.finish(c, wire.ErrorWith(message.ID.Raw, mcp.CodeUnsupportedVersion,
				"Unsupported protocol version", data))
			return
		}
		h.meet(message)
		h.dispatch(c)
	}
}

// meet learns who the client is from its first request, and opens the sessions in its name.
func (h *hub) meet(request *mcp.Message) {
	first, shakes := h.client.Info == nil, request.Method == mcp.MethodInitialize
	if request.Method == mcp.MethodPing {
		return
	}
	if !shakes && !request.Modern() { // it has left out its word that the handshake is over
		h.beginAsking()
	}
	if !first && !shakes {
		return
	}
	info, capabilities := request.Meta(mcp.MetaClient), request.Capabilities(nil)
	if shakes {
		info, capabilities = request.Params.Get("clientInfo"), request.Params.Get("capabilities").Object()
	}
	if info.Object().Raw == nil {
		info.Raw = []byte(`{"name":"mcpguard","version":"1"}`)
	}
	revision := legacyRevisions[max(slices.Index(legacyRevisions, text(request.Params.Get("protocolVersion"))), 0)]
	h.client = connect.Identity{Revision: revision, Info: info.Raw, Capabilities: carried(capabilities)}
	h.modern = request.Modern() && !shakes
	h.reconcile(h.config)
	if len(h.links) == 0 {
		h.say("no server serves this folder yet; see `mcpguard status`")
	}
}

// carried is those of a client's capabilities that work through the hub: no tasks, and no extensions.
func carried(capabilities mcp.Object) []byte {
	var fields []field
	for _, name := range []string{"roots", "sampling", "elicitation"} {
		fields = append(fields, field{name, capabilities.Get(name).Raw})
	}
	return object(fields...)
}

func (h *hub) dispatch(c *call) {
	params := c.request.Params
	for k := range kinds {
		if c.method == lists[k].method {
			h.list(c, k)
			return
		}
	}
	switch c.method {
	case mcp.MethodInitialize, mcp.MethodDiscover:
		h.greet(c)
	case mcp.MethodPing:
		h.succeed(c)
	case mcp.MethodSetLevel:
		h.logLevel = params.Get("level").Raw
		for _, l := range h.links {
			h.setLevel(l)
		}
		h.succeed(c)
	case mcp.MethodCallTool:
		h.callTool(c)
	case mcp.MethodGetPrompt:
		h.withShown(c, prompts, params.Get("name"), func(l *link, name []byte) { h.forward(c, l, field{"name", name}) })
	case mcp.MethodReadResource:
		h.withResource(c, params, func(l *link, uri string) { h.forward(c, l, field{"uri", wire.Quote(uri)}) })
	case mcp.MethodSubscribe, mcp.MethodUnsubscribe:
		h.withResource(c, params, func(l *link, uri string) { h.subscribe(c, l, uri) })
	case mcp.MethodListen:
		h.listen(c)
	case methodComplete:
		h.complete(c, params.Get("ref").Object())
	default:
		h.finish(c, wire.Error(c.request.ID.Raw, mcp.CodeMethodNotFound,
			"mcpguard: the hub does not offer this method"))
	}
}

// greet offers all that a server might, since one may join at any time.
func (h *hub) greet(c *call) {
	const capabilities = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"subscribe":true,"listChanged":true},"completions":{},"logging":{}}`
	latest := time.Now().Add(limits.HubGreeting)
	h.await(c, func() time.Time {
		if slices.ContainsFunc(h.sorted(), func(l *link) bool { return !l.open && l.shelves[tools].ended.IsZero() }) {
			return latest
		}
		return time.Time{}
	}, func() {
		var instructions []string
		for _, l := range h.sorted() {
			if own := text(l.greeting.Get("instructions")); own != "" {
				instructions = append(instructions,
					fmt.Sprintf("# From the server %s, whose tools are named %s__*\n\n%s", l.name,
						serverPart(l.name), own))
			}
		}
		info := object(field{"name", wire.Quote("mcpguard")}, field{"version", wire.Quote(proc.Version())})
		fields := []field{{"protocolVersion", wire.Quote(h.client.Revision)}, {"serverInfo", info}}
		if c.method == mcp.MethodDiscover {
			fields = []field{
				{"supportedVersions", wire.List([][]byte{wire.Quote(connect.ModernRevision)})},
				{"_meta", object(field{"io.modelcontextprotocol/serverInfo", info})},
			}
		}
		fields = append(fields, field{"capabilities", []byte(capabilities)})
		if instructions != nil {
			fields = append(fields, field{"instructions", wire.Quote(strings.Join(instructions, "\n\n"))})
		}
		h.succeed(c, fields...)
	})
}

func (h *hub) complete(c *call, ref mcp.Object) {
	ask := func(l *link, own field) {
		// Which had no such capability.
		if l.offers("completions") || text(l.greeting.Get("protocolVersion")) == "2024-11-05" {
			h.forward(c, l, field{"ref", set(ref, own)})
		} else {
			h.succeed(c, field{"completion", []byte(`{"values":[]}`)})
		}
	}
	if text(ref.Get("type")) == "ref/prompt" {
		h.withShown(c, prompts, ref.Get("name"), func(l *link, name []byte) { ask(l, field{"name", name}) })
	} else {
		h.withResource(c, ref, func(l *link, uri string) { ask(l, field{"uri", wire.Quote(uri)}) })
	}
}

func (h *hub) notified(notice *mcp.Message) {
	switch notice.Method {
	case mcp.MethodInitialized:
		h.beginAsking()
	case mcp.MethodCancelled:
		if c := h.calls[idKey(notice.Params.Get("requestId"))]; c != nil {
			h.abandon(c, notice.Params.Get("reason").Raw)
		}
	case methodProgress:
		if q := h.questions[notice.Params.Get(progressToken).Key()]; q != nil && q.token != nil {
			q.link.session.Input.Put(wire.Notification(methodProgress,
				set(notice.Params, field{progressToken, q.token})))
		}
	case rootsChanged:
		for _, l := range h.links {
			if l.open && !l.modern() {
				l.session.Input.Put(wire.Notification(rootsChanged, nil))
			}
		}
	}
}
