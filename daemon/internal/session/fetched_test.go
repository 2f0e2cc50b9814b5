package session

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/mcp"
)

func TestWhatFetchesIsGuardedLikeATool(t *testing.T) {
	for method, c := range map[string]struct{ params, list, items, arg string }{
		mcp.MethodReadResource: {`"uri":"file:///a"`, mcp.MethodListResources, "resources", "uri"},
		mcp.MethodGetPrompt:    {`"name":"file:///a"`, mcp.MethodListPrompts, "prompts", "name"},
	} {
		arrived := func(g *rig, want int) {
			g.Helper()
			if got := len(g.server().got(method)); got != want {
				g.Fatalf("%d reached the server, in place of %d", got, want)
			}
		}
		rule := fmt.Sprintf("[[servers.s.rules]]\ntool = %q\narg = %q\nonly = ", method, c.arg)
		for _, keys := range []string{"", fmt.Sprintf("allow = [%q]", method), rule + `["file:*"]`} {
			story(t, method+" passes with "+keys, keys, func(g *rig) {
				g.results[method], g.results[c.list] = `{"n":1}`, `{"`+c.items+`":[{"name":"one"}]}`
				e := g.open()
				g.holds(e.answers[e.ask(method, c.params+`,"_meta":{}`)], `{"n":1}`)
				g.holds(e.answers[e.ask(c.list, "")], "one")
				g.logged("sent ok")
				if r := g.log[0]; r.Tool != method || string(r.Arguments) != "{"+c.params+"}" {
					g.Errorf("logged as %s %s", r.Tool, r.Arguments)
				}
			})
		}
		for _, keys := range []string{"allow = []", fmt.Sprintf("hide = [%q]", method)} {
			story(t, method+" with "+keys, keys, func(g *rig) {
				g.results[c.list] = `{"` + c.items + `":[{"name":"one"}]}`
				e := g.open()
				e.refused(e.ask(method, c.params), "unlisted")
				arrived(g, 0)
				g.lacks(e.answers[e.ask(c.list, "")], "one")
				g.logged("refused:unlisted")
				g.configure("")
				e.wasTold(c.items+"/list_changed", 1)
			})
		}
		story(t, method+" against a rule", rule+`["https:*"]`, func(g *rig) {
			e := g.open()
			e.refused(e.ask(method, c.params), "rule")
			arrived(g, 0)
		})
		story(t, method+" revoked", "", func(g *rig) {
			e := g.open()
			g.with(func() { g.revoked = ledger.Revoked{{Server: "s", Tool: method}} })
			e.refused(e.ask(method, c.params), "revoked")
			arrived(g, 0)
		})
		story(t, method+" asked about", `ask = ["*"]`, func(g *rig) {
			g.open().ask(method, c.params)
			arrived(g, 0)
			waiting, _ := g.host.Desk.List()
			g.holds(string(waiting[0].Arguments), "file:///a")
			g.must(g.host.Desk.Approve(waiting[0].ID, 0, "test"))
			g.wait(0)
			arrived(g, 1)
		})
	}
	story(t, "what serves a hidden fetch", `hide = ["resources/*"]`, func(g *rig) {
		e := g.open()
		e.refused(e.ask(mcp.MethodSubscribe, `"uri":"a"`), "unlisted")
		e.refused(e.ask("completion/complete", `"ref":{"type":"ref/resource"}`), "unlisted")
		e.unanswered(e.ask("completion/complete", `"ref":{"type":"ref/prompt"}`))
	})
}

func TestAnEmptyCursor(t *testing.T) {
	const first, second = `{"tools":[{"name":"a"}],"nextCursor":""}`, `{"tools":[{"name":"b"}]}`
	for meaning, then := range map[string]string{"more": second, "the start": first, "nothing": `"error":{"code":-32602,"message":"no"}`} {
		begin := func(g *rig) *editor {
			g.results[mcp.MethodListTools], g.results[mcp.MethodListTools+mcp.EmptyCursor] = first, then
			return g.connect()
		}
		calls := func(g *rig, e *editor) {
			g.Helper()
			e.use(g.server(), "a", "{}", text("done"))
			if then == second {
				e.use(g.server(), "b", "{}", text("done"))
			}
			e.refused(e.call("c", "{}"), "unlisted")
		}
		story(t, "that means "+meaning+", when mcpguard lists", "", func(g *rig) { calls(g, begin(g)) })
		story(t, "that means "+meaning+", when the client follows it", "", func(g *rig) {
			e := begin(g).shake("{}")
			e.ask(mcp.MethodListTools, `"cursor":""`)
			calls(g, e)
			g.server().crash()
			g.holds(e.answers[e.ask(mcp.MethodPing, "")], "result")
			calls(g, e)
		})
	}
	for _, then := range []string{`"error":{"code":-32602,"message":"no"}`, `{}`, `{"tools":[],"nextCursor":"on"}`} {
		story(t, "that leads to "+then+" still ends the window of the pins", "", func(g *rig) {
			g.results[mcp.MethodListTools], g.results[mcp.MethodListTools+mcp.EmptyCursor] = first, then
			e := g.connect()
			e.use(g.server(), "a", "{}", text("done"))
			g.results[mcp.MethodListTools] = strings.Replace(first, `}]`, `},{"name":"added"}]`, 1)
			e.ask(mcp.MethodListTools, "")
			e.refused(e.call("added", "{}"), "changed")
		})
	}
	story(t, "from a client that means none", "", func(g *rig) {
		e := g.connect()
		for _, list := range []string{first, strings.Replace(first, `"a"`, `"b"`, 1)} {
			g.results[mcp.MethodListTools+mcp.EmptyCursor] = list
			e.ask(mcp.MethodListTools, `"cursor":""`)
		}
		e.refused(e.call("a", "{}"), "unlisted")
	})
}
