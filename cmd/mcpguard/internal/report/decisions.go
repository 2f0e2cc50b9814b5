package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// addDecisions reports what the user has revoked, and the calls that wait for a word.
func (r *Status) addDecisions(h home.Dir, daemon *control.Live) {
	list, err := ledger.LoadRevoked(h)
	if daemon.Unsaved != nil {
		list, err = daemon.Revoked, nil
	}
	if r.Revoked = append(ledger.Revoked{}, list...); err != nil {
		r.unreadable(err)
	} else if slices.Contains(list, ledger.Everything) {
		r.Needs = append(r.Needs, Need{Text: "the emergency stop is on: every server is revoked", Fix: ledger.Everything.RestoreCommand()})
	}
	for _, call := range r.Waiting {
		r.Needs = append(r.Needs, Need{call.Server, fmt.Sprintf("a call to %q waits for your approval", call.Tool), "mcpguard approve " + call.ID})
	}
}

// addPins counts a server's pending changes. Only those that take something away need the user.
func (r *Status) addPins(h home.Dir, cfg *config.Config, s *Server) {
	server := cfg.Servers[s.Name]
	book, err := pins.Read(h, server.Name)
	if err != nil {
		r.unreadable(err)
		return
	}
	policy := pins.Policy{Pin: server.Pin, NewTools: server.NewTools}
	for _, change := range book.Pending {
		if server.Pin == "off" || change.Kind == pins.Tool && !server.Shows(change.Name) {
			continue
		}
		if s.Changed++; change.Withheld(policy) {
			s.Withheld++
		}
	}
	if s.Withheld > 0 {
		r.Needs = append(r.Needs, Need{s.Name, textutil.Count(s.Withheld, "new or changed definition") + " withheld", "mcpguard review " + s.Name})
	}
	if tools := schemas(book); len(tools) > 0 {
		own := server.Guards
		own.Rules = own.Rules[len(cfg.Defaults.Rules):] // a default one is not meant for every server
		for _, warning := range rules.Stale(own, tools) {
			r.Needs = append(r.Needs, Need{Server: s.Name, Text: warning})
		}
	}
}

// schemas has the input schema of each tool that the server is known to have, as it last listed it.
func schemas(book *pins.Book) map[string]mcp.Value {
	tools := map[string]mcp.Value{}
	add := func(kind pins.Kind, name string, definition []byte) {
		if kind == pins.Tool {
			tools[name] = mcp.Value{Raw: definition}.Object().Get("inputSchema")
		}
	}
	for _, pin := range book.Pinned {
		add(pin.Kind, pin.Name, pin.Definition)
	}
	for _, change := range book.Pending {
		add(change.Kind, change.Name, change.New)
	}
	if len(tools) > 0 {
		maps.Copy(tools, mcp.Fetches)
	}
	return tools
}

// KnowsTool is false only if the server has listed tools, and never one of this name.
func KnowsTool(h home.Dir, server, tool string) bool {
	book, err := pins.Read(h, server)
	if err != nil {
		return true
	}
	tools := schemas(book)
	_, known := tools[tool]
	return known || len(tools) == 0
}
