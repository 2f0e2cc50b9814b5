package hub

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Neither has the separator, so no server's tool can take its name.
const (
	searchTool = "search_tools"
	callTool   = "call_tool"
)

const searchResults = 5

// searchTools is the whole tool list with --search. The call tool has no annotation: it may do anything.
func (h *hub) searchTools() [][]byte {
	var servers []string
	for _, l := range h.sorted() {
		servers = append(servers, l.name)
	}
	about := "Find tools by what they do. Returns names, descriptions and input schemas; run one with " + callTool +
		". If none fits, search again in other words. Servers: " + strings.Join(servers, ", ") + "."
	return [][]byte{
		fmt.Appendf(nil, `{"name":%q,"description":%s,"inputSchema":{"type":"object","properties":{`+
			`"query":{"type":"string","description":"The action and its object, such as: create an issue"},`+
			`"limit":{"type":"integer","minimum":1,"maximum":%d,"default":%d}},"required":["query"]},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`,
			searchTool, wire.Quote(about), limits.SearchResults, searchResults),
		fmt.Appendf(nil,
			`{"name":%q,"description":"Run a tool that %s has returned.","inputSchema":{"type":"object","properties":{"name":{"type":"string"},`+
				`"arguments":{"type":"object","description":"As its input schema says","additionalProperties":true}},"required":["name"]}}`, callTool, searchTool),
	}
}

func (h *hub) callTool(c *call) {
	params := c.request.Params
	name, arguments := params.Get("name"), params.Get("arguments").Object()
	switch {
	case !h.search:
		h.withShown(c, tools, name, func(l *link, name []byte) { h.forward(c, l, field{"name", name}) })
	case text(name) == searchTool:
		h.find(c, arguments)
	case text(name) != callTool:
		h.unlisted(c, tools, text(name))
	default:
		h.withShown(c, tools, arguments.Get("name"), func(l *link, name []byte) {
			inner := arguments.Get("arguments")
			for _, member := range arguments.Members {
				if member.Name() != "name" && member.Name() != "arguments" || inner.Present() && inner.Raw[0] != '{' {
					h.misused(c,
						errors.New(callTool+
							` takes only "name", and the tool's own arguments as an object under "arguments"`))
					return
				}
			}
			if !inner.Present() {
				inner.Raw = object()
			}
			h.forward(c, l, field{"name", name}, field{"arguments", inner.Raw})
		})
	}
}

// misused answers with a result and not an error, so that the model can correct itself.
func (h *hub) misused(c *call, err error) { h.refuse(c, refusal.Invalid(0, err)) }

// find answers a search, and from then on lets the client call what it has shown.
func (h *hub) find(c *call, arguments mcp.Object) {
	query, count := text(arguments.Get("query")), searchResults
	if limit := arguments.Get("limit"); limit.Present() {
		count, _ = strconv.Atoi(limit.Key())
	}
	if strings.TrimSpace(query) == "" || count < 1 || count > limits.SearchResults {
		h.misused(c, fmt.Errorf(`%s takes some words as "query", and a "limit" from 1 to %d`, searchTool,
			limits.SearchResults))
		return
	}
	h.fresh(c, []kind{tools}, recent, func() {
		entries, v := h.merge(tools), &h.views[tools]
		candidates := make([]searchable, len(entries))
		for i, e := range entries {
			candidates[i] = describeTool(e.server, e.public, e.item)
		}
		if v.shown == nil || len(v.shown) > limits.ListTools {
			v.shown = map[string]target{}
		}
		var found [][]byte
		for _, i := range rank(query, candidates, count) {
			e := entries[i]
			v.shown[e.public] = e.target
			found = append(found, object(field{"name", wire.Quote(e.public)},
				field{"description", e.item.Get("description").Raw}, field{
					"inputSchema", e.item.Get("inputSchema").Raw,
				}))
		}
		result := wire.TextBlock(string(object(field{"tools", wire.List(found)})))
		h.succeed(c, field{"content", wire.List([][]byte{result})})
	})
}
