package session

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/pins"
	"github.com/mcpguard/mcpguard/internal/termtext"
	"github.com/mcpguard/mcpguard/mcp"
)

// unchecked is why an answer was withheld when the fault is not the server's.
type unchecked struct{ error }

func (u unchecked) Unwrap() error { return u.error }

// screen turns what a server says of itself into what the client may be told: the approved text of
// its instructions, tools and prompts, less what is withheld, hidden or revoked.
func (s *Session) screen(p *process, r *request, answer *mcp.Message) (*mcp.Message, error) {
	if list, isList := mcp.Lists[r.message.Method]; isList && s.withholds(r.message.Serves()) && answer.Result.Get(list.Items).Present() {
		return answer.Apply(answer.Result.Get(list.Items).Replace([]byte("[]")))
	}
	key, screened := map[string]string{
		mcp.MethodListTools: "tools", mcp.MethodListPrompts: "prompts", mcp.MethodInitialize: "instructions", mcp.MethodDiscover: "instructions",
	}[r.message.Method]
	if !screened || answer.Failed() || s.origin.Inspect {
		return answer, nil
	}
	server, err := s.server(s.host.Config())
	if err != nil {
		return answer, unchecked{err}
	}
	if err := answer.Result.Unambiguous(key); err != nil {
		return answer, err
	}
	value, facts := answer.Result.Get(key), s.pinFacts(p, r.message, answer)
	next := answer.Result.Get("nextCursor")
	kind, items, whole := pins.Prompt, value.ItemsUpTo(limits.Pins), value.Raw != nil && (next.Key() == "" || string(next.Raw) == `""`)
	if key != "instructions" && items == nil && value.Present() {
		return answer, fmt.Errorf("its %s are not a list", key)
	}
	if key == "prompts" && len(items) > limits.Pins {
		return answer, fmt.Errorf("%w of %d prompts", mcp.ErrTooLarge, limits.Pins)
	}
	switch key {
	case "instructions":
		if kind, items, whole = pins.Instructions, nil, true; value.Present() {
			items = []mcp.Value{value}
		}
	case "tools":
		kind = pins.Tool
		if whole, err = p.noteTools(r.message, answer); err != nil {
			return answer, err
		}
	}
	served, err := s.serve(p, server, kind, items, facts)
	if err != nil {
		return answer, unchecked{err}
	}
	if whole {
		p.visit.Walked(kind, facts)
	}
	switch {
	case slices.EqualFunc(items, served, func(item mcp.Value, text []byte) bool { return bytes.Equal(item.Raw, text) }):
		return answer, nil
	case kind != pins.Instructions:
		return answer.Apply(value.Replace(fmt.Appendf(nil, "[%s]", bytes.Join(served, []byte(",")))))
	case len(served) == 1:
		return answer.Apply(value.Replace(served[0]))
	}
	return answer.Apply(answer.Result.Without(func(m mcp.Member) bool { return m.Name() == key })...)
}

// withholds reports whether a fetch is hidden or revoked.
func (s *Session) withholds(fetch string) bool {
	server := s.host.Config().Servers[s.origin.Server]
	return fetch != "" && server != nil && !s.origin.Inspect && guard.Fetched(fetch, s.facts(server)).Action != guard.Allow
}

// noteTools keeps track of what this process really lists, and reports whether that list is now whole.
func (p *process) noteTools(request, answer *mcp.Message) (whole bool, err error) {
	page, err := guard.ReadPage(request, answer)
	if page == nil {
		return false, err
	}
	more, err := p.listed.Add(*page)
	whole = err == nil && !more && p.listed.FromStart()
	p.walked = p.walked || whole
	return whole, err
}

// serve returns the items that the client gets, as it gets them.
func (s *Session) serve(p *process, server *config.Server, kind pins.Kind, items []mcp.Value, facts pins.Facts) ([][]byte, error) {
	raw := make([][]byte, len(items))
	for i, item := range items {
		raw[i] = item.Raw
	}
	served, fresh, err := p.visit.See(kind, raw, facts, policy(server))
	if err != nil {
		return nil, err
	}
	s.reportChanges(server, fresh)
	if len(fresh) > 0 && p != s.standIn {
		s.outdateRecords(p)
	}
	for i, item := range items {
		if served[i] == nil && kind != pins.Instructions && p.logged.Load() < complaints {
			name, _ := item.Object().Get("name").Text()
			why := cmp.Or(p.visit.Withheld(kind, name, policy(server)), "it has no name of its own")
			text := termtext.Escape(fmt.Sprintf("the %s %q, because %s", kind, termtext.Cut(name, 100), why))
			p.complain("left out of a list", text)
			s.later(func() { s.client.Stderr([]byte("mcpguard: left out " + text + "\n")) })
		}
	}
	for i, item := range served {
		if item != nil {
			served[i] = guard.Visible(item)
		}
	}
	shown := s.facts(server)
	return slices.DeleteFunc(served, func(item []byte) bool {
		if item == nil || kind != pins.Tool {
			return item == nil
		}
		name, _ := mcp.Value{Raw: item}.Object().Get("name").Text()
		return guard.Shown(name, shown).Action != guard.Allow
	}), nil
}

func policy(server *config.Server) pins.Policy {
	return pins.Policy{Pin: server.Pin, NewTools: server.NewTools}
}

// reportChanges records each change once, and tells the user of those that take something away.
func (s *Session) reportChanges(server *config.Server, fresh []pins.Change) {
	const recorded = 20
	withheld, offered := false, false
	for i, change := range fresh {
		detail := string(change.Kind) + ": served as approved"
		if change.Withheld(policy(server)) {
			detail = string(change.Kind) + ": withheld"
			withheld = withheld || change.Kind != pins.Tool || server.Shows(change.Name)
			offered = offered || change.Kind == pins.Tool && s.state.Listing.Has(change.Name)
		}
		if i < recorded {
			_ = s.host.Record(audit.Record{Session: s.state.ID, Server: server.Name, Tool: change.Name, Event: "changed", Detail: detail})
		}
	}
	if withheld {
		s.host.Desk.Notify("mcpguard: "+server.Name+" has changed", "Something new or changed is withheld. Run: mcpguard review "+server.Name)
	}
	if offered && s.fetch != nil { // the client still has it in its list
		s.announce("tools")
	}
}

// pinFacts is all that may give a server good reason to list new names.
func (s *Session) pinFacts(p *process, request, answer *mcp.Message) pins.Facts {
	d := p.config.Servers[s.origin.Server]
	// Named one by one: a key that a later release adds must not make every server look edited.
	definition := sha256.Sum256(fmt.Appendf(nil, "%q", []any{d.Command, d.Args, d.Env, d.Cwd, d.URL, d.Headers, d.OAuth.Scopes}))
	facts := pins.Facts{Definition: fmt.Sprintf("%x", definition[:12]), Revision: s.state.Revision}
	if d.Remote() {
		facts.Scopes = s.host.Scopes(d.Name)
	}
	if revision, modern := request.Meta(mcp.MetaVersion).Text(); modern {
		facts.Revision = revision
	} else if request.Method == mcp.MethodInitialize {
		facts.Revision, _ = answer.Result.Get("protocolVersion").Text()
	}
	brought := s.capabilities(request)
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

// capabilities are the client's, as of a request.
func (s *Session) capabilities(request *mcp.Message) mcp.Object {
	switch {
	case request.Modern():
		return request.Meta(mcp.MetaCapabilities).Object()
	case request.Method == mcp.MethodInitialize:
		return request.Params.Get("capabilities").Object()
	}
	return mcp.Value{Raw: s.state.Initialize}.Object().Get("capabilities").Object()
}

// listsChanged has the client list again. A list that only mcpguard has seen is dropped.
func (s *Session) listsChanged() {
	switch listing := &s.state.Listing; {
	case listing.Fetched:
		listing.Forget()
		s.unsaved = true
	case listing.Given():
		s.announce("tools")
	}
}

// announce says that the list of "tools", "prompts" or "resources" has changed, in the form that the client's revision allows.
func (s *Session) announce(list string) {
	method := "notifications/" + list + "/list_changed"
	if s.state.Initialize != nil {
		s.notify(nil, method, "{}")
	}
	for _, listen := range s.listens() {
		if listen.wants(list) && listen.acknowledged {
			s.notify(listen, method, `{"_meta":{"`+mcp.MetaSubscription+`":`+string(listen.message.ID.Raw)+`}}`)
		}
	}
}

// Approved tells the client that changes to its server's definitions have been accepted.
func (s *Session) Approved() {
	s.mu.Lock()
	s.listsChanged()
	if s.state.ListedPrompts {
		s.announce("prompts")
	}
	s.unlockAside()
}
