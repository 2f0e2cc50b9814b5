package session

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// unchecked is why an answer was withheld when the fault is not the server's.
type unchecked struct{ error }

func (u unchecked) Unwrap() error { return u.error }

// listed is an answer in which a server says what it offers, on its way through the pins.
type listed struct {
	request    *mcp.Message
	mirrored   bool // the server's tools are called with headers
	past       bool // it shows that mcpguard's own walk through the tools ended with the page before
	server     *config.Server
	unserved   error // why there is no server
	initialize []byte
	revision   string

	// What pin has found.
	walked   bool // the list of tools is whole
	changes  []pins.Change
	warnings []string
}

// pinned has, for each method whose answer is pinned, the key of what is.
var pinned = map[string]string{
	mcp.MethodListTools: "tools", mcp.MethodListPrompts: "prompts",
	mcp.MethodInitialize: "instructions", mcp.MethodDiscover: "instructions",
}

// listedBy is what pin needs to know of the session, or nil if a request's answer offers nothing.
func (s *Session) listedBy(p *process, r *request, answer *mcp.Message) *listed {
	if _, isList := mcp.Lists[r.message.Method]; !isList && pinned[r.message.Method] == "" {
		return nil
	}
	l := &listed{request: r.message, mirrored: p.mirrors(r), initialize: s.state.Initialize, revision: s.state.Revision}
	l.server, l.unserved = s.server(s.host.Config())
	l.past = s.fetch != nil && s.fetch.page == r && s.fetch.walk.Past(answer)
	return l
}

// pin turns what a server says of itself into what the client may be told: the approved text of its
// instructions, tools and prompts, less what is withheld, hidden or revoked. The lock is not held.
func (s *Session) pin(p *process, in *incoming) {
	l, answer, err := in.list, in.message, error(nil)
	if l.request.Method == mcp.MethodListTools && l.mirrored {
		var dropped []string
		answer, dropped, err = guard.DropInvalidTools(answer)
		for _, why := range dropped[:min(len(dropped), 10)] {
			p.complain("dropped a tool", why)
			l.warnings = append(l.warnings, "left out the tool "+why)
		}
	}
	in.masked = answer
	switch list, isList := mcp.Lists[l.request.Method]; {
	case err != nil || answer.Failed() || s.origin.Inspect:
	case isList && s.withholds(l.request.Serves()) && answer.Result.Get(list.Items).Present():
		answer, err = answer.Apply(answer.Result.Get(list.Items).Replace([]byte("[]")))
	case pinned[l.request.Method] == "":
	case l.unserved != nil:
		err = unchecked{l.unserved}
	default:
		answer, err = s.screen(p, l, answer)
	}
	if l.past && !l.walked && l.unserved == nil && !s.origin.Inspect {
		p.visit.Walked(pins.Tool, s.pinFacts(p, l, in.message))
		l.walked = true
	}
	in.message, in.unreadable = cmp.Or(answer, in.message), err
}

// withholds reports whether a fetch is hidden or revoked.
func (s *Session) withholds(fetch string) bool {
	server := s.defined(s.host.Config())
	return fetch != "" && server != nil && !s.origin.Inspect &&
		guard.Fetched(fetch, s.facts(server)).Action != guard.Allow
}

func (s *Session) screen(p *process, l *listed, answer *mcp.Message) (*mcp.Message, error) {
	key := pinned[l.request.Method]
	if err := answer.Result.Unambiguous(key); err != nil {
		return nil, err
	}
	value, next := answer.Result.Get(key), answer.Result.Get("nextCursor").Key()
	kind, items := pins.Prompt, value.ItemsUpTo(limits.Pins)
	whole := value.Raw != nil && (next == "" || next == mcp.EmptyCursor)
	var err error
	switch {
	case key == "instructions":
		kind, items, whole = pins.Instructions, nil, true
		if value.Present() {
			items = []mcp.Value{value}
		}
	case items == nil && value.Present():
		err = fmt.Errorf("its %s are not a list", key)
	case key == "tools":
		kind = pins.Tool
		whole, err = s.noteTools(p, l.request, answer)
	case len(items) > limits.Pins:
		err = fmt.Errorf("%w of %d prompts", mcp.ErrTooLarge, limits.Pins)
	}
	if err != nil {
		return nil, err
	}
	facts := s.pinFacts(p, l, answer)
	served, err := s.serve(p, l, kind, items, facts)
	if err != nil {
		return nil, unchecked{err}
	}
	if whole {
		p.visit.Walked(kind, facts)
		l.walked = kind == pins.Tool
	}
	switch {
	case slices.EqualFunc(items, served, func(item mcp.Value, text []byte) bool { return bytes.Equal(item.Raw, text) }):
		return answer, nil
	case kind != pins.Instructions:
		return answer.Apply(value.Replace(wire.List(served)))
	case len(served) == 1:
		return answer.Apply(value.Replace(served[0]))
	}
	return answer.Apply(answer.Result.Without(func(m mcp.Member) bool { return m.Name() == key })...)
}

// noteTools keeps track of what this process really lists, and reports whether that list is now whole.
func (s *Session) noteTools(p *process, request, answer *mcp.Message) (whole bool, err error) {
	page, err := guard.ReadPage(request, answer)
	if page != nil {
		s.locked(func() {
			var more bool
			more, err = p.listed.Add(*page)
			whole = err == nil && !more && p.listed.FromStart()
		})
	}
	return whole, err
}

// serve returns the items that the client gets, as it gets them.
func (s *Session) serve(p *process, l *listed, kind pins.Kind, items []mcp.Value, facts pins.Facts) ([][]byte, error) {
	raw := make([][]byte, len(items))
	for i, item := range items {
		raw[i] = item.Raw
	}
	seen, changes, err := p.visit.See(kind, raw, facts, policy(l.server))
	if err != nil {
		return nil, err
	}
	l.changes = changes
	var served [][]byte
	shown, id := s.facts(l.server), known.Identify(l.server)
	for i, item := range seen {
		name, _ := items[i].Object().Get("name").Text()
		if l.server.Preset != "" {
			shown.Writes, _ = known.Preset(id, &l.server.Guards, name, mcp.Value{Raw: item}.Object().Get("annotations"))
		}
		switch {
		case item != nil && (kind != pins.Tool || guard.Shown(name, shown).Action == guard.Allow):
			if visible := guard.Visible(item); visible != nil {
				served = append(served, visible)
			}
		case item == nil && kind != pins.Instructions && p.logged.Load() < complaints:
			why := cmp.Or(p.visit.Withheld(kind, name, policy(l.server)), "it has no name of its own")
			text := textutil.Escape(fmt.Sprintf("the %s %q, because %s", kind, textutil.Cut(name, 100), why))
			p.complain("left out of a list", text)
			l.warnings = append(l.warnings, "left out "+text)
		}
	}
	return served, nil
}

// pinFacts is all that may give a server good reason to list new names.
func (s *Session) pinFacts(p *process, l *listed, answer *mcp.Message) pins.Facts {
	d := s.base(p.config)
	// Named one by one: a key that a later release adds must not make every server look edited.
	launch := []any{d.Command, d.Args, d.Env, d.Cwd, d.URL, d.Headers, d.OAuth.Scopes}
	definition := sha256.Sum256(fmt.Appendf(nil, "%q", launch))
	facts := pins.Facts{Definition: fmt.Sprintf("%x", definition[:12]), Revision: l.revision}
	if d.Remote() {
		facts.Scopes = s.host.Scopes(d.Name)
	}
	if revision, modern := l.request.Meta(mcp.MetaVersion).Text(); modern {
		facts.Revision = revision
	} else if l.request.Method == mcp.MethodInitialize {
		facts.Revision, _ = answer.Result.Get("protocolVersion").Text()
	}
	brought := l.request.Capabilities(l.initialize)
	for _, path := range [][]string{
		{"roots"}, {"sampling"}, {"sampling", "tools"}, {"elicitation"}, {"elicitation", "url"},
		{"tasks", "requests", "sampling"}, {"tasks", "requests", "elicitation"},
	} {
		value := brought.Get(path[0])
		for _, key := range path[1:] {
			value = value.Object().Get(key)
		}
		if value.Present() {
			facts.Capabilities = append(facts.Capabilities, strings.Join(path, "."))
		}
	}
	return facts
}

// noteListed takes up what pin has found. It records each change once, and tells the user of those that take
// something away.
func (s *Session) noteListed(p *process, l *listed) {
	const recorded = 20
	p.walked = p.walked || l.walked
	s.endOutdated(p)
	if l.walked && !s.origin.Builtin {
		names := slices.Collect(p.listed.Names())
		s.store(func() { _ = ledger.NoteTools(home.Dir(s.host.Home), s.origin.Server, names) }) // only reports read it
	}
	s.state.Rested = s.state.Rested || p.resting
	for _, warning := range l.warnings {
		s.warn(warning)
	}
	name, withheld, offered := s.origin.Server, false, false
	for i, change := range l.changes {
		detail := string(change.Kind) + ": served as approved"
		if change.Withheld(policy(l.server)) {
			detail = string(change.Kind) + ": withheld"
			withheld = withheld || change.Kind != pins.Tool || l.server.Shows(change.Name)
			offered = offered || change.Kind == pins.Tool && s.state.Listing.Has(change.Name)
		}
		if i < recorded {
			s.record(audit.Record{
				Session: s.state.ID, Server: name, Tool: change.Name, Event: "changed", Detail: detail,
			})
		}
	}
	if withheld {
		s.host.Desk.Notify("mcpguard: "+name+" has changed",
			"Something new or changed is withheld. Run: mcpguard review "+name)
	}
	if offered && s.fetch != nil { // the client still has it in its list
		s.announce("tools")
	}
	if len(l.changes) > 0 && !p.resting {
		p.recorder.Outdate()
	}
}

// Approved tells the client that changes to its server's definitions have been accepted.
func (s *Session) Approved() {
	s.doAside(func() {
		s.listsChanged()
		if s.state.ListedPrompts {
			s.announce("prompts")
		}
	})
}
