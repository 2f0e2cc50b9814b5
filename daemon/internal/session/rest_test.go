package session

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

func (s *fakeServer) heard(want string) {
	s.g.Helper()
	var got []string
	for _, message := range s.received {
		got = append(got, message.Method)
	}
	if strings.Join(got, " ") != want {
		s.g.Fatalf("the server got %s\nin place of %s", got, want)
	}
}

func (e *editor) wasTold(part string, want int) {
	e.g.Helper()
	if got := strings.Count(strings.Join(e.told, "\n"), part); got != want {
		e.g.Fatalf("the client was told %s %d times, in place of %d: %q", part, got, want, e.told)
	}
}

func TestLazyStart(t *testing.T) {
	lazyStory(t, "the second session needs no process until it calls", "", func(g *rig) {
		g.results[mcp.MethodListPrompts] = `"error":{"code":-32601,"message":"none"}`
		g.results[mcp.MethodListTemplates], g.results[mcp.MethodListTemplates+"2"] = `{"resourceTemplates":[{"n":1.0}],"nextCursor":"2"}`, `{"resourceTemplates":[]}`
		opening := func() *editor {
			e := g.open()
			e.ask(mcp.MethodListPrompts, "")
			e.ask(mcp.MethodListTemplates, "")
			e.ask(mcp.MethodListTemplates, `"cursor":"2"`)
			e.ask(mcp.MethodPing, "")
			e.ask(mcp.MethodSetLevel, `"level":"debug"`)
			return e
		}
		first := opening()
		first.close()
		g.boot()
		e := opening()
		for id, want := range first.answers {
			if e.answers[id] != want {
				g.Errorf("got %s in place of %s", e.answers[id], want)
			}
		}
		e.refused(e.call("guessed", "{}"), "unlisted")
		g.starts(1)
		e.call("pay", order)
		g.server().ran(1)
		g.server().received = g.server().received[:5] // the call does not wait for the resources' second page
		g.server().heard("initialize notifications/initialized logging/setLevel tools/list resources/templates/list")
		e.wasTold("list_changed", 0)
	})
	lazyStory(t, "the record passes the guards of today", "", func(g *rig) {
		g.open().close()
		g.configure(`hide = ["pay"]`)
		g.revoked = ledger.Revoked{{Server: "s", Tool: "edit"}}
		e := g.open()
		g.holds(e.answers[2], `[{"name":"look"`)
		g.revoked = ledger.Revoked{{Server: "s"}}
		e.refused(e.ask(mcp.MethodListTools, ""), "revoked")
		g.starts(1)
	})
	lazyStory(t, "a list that differs is announced, and pins hold", "", func(g *rig) {
		g.results[mcp.MethodListTemplates] = `{"resourceTemplates":[]}`
		open := func() *editor { e := g.open(); e.ask(mcp.MethodListTemplates, ""); return e }
		open().close()
		e := open()
		g.results[mcp.MethodListTemplates] = `{"resourceTemplates":[{"uri":"new"}]}`
		g.results[mcp.MethodListTools] = strings.Replace(toolList, `"pay"`, `"pay","inputSchema":{"required":["pin"]}`, 1)
		e.refused(e.call("pay", order), "changed")
		g.server().ran(0)
		e.wasTold("tools/list_changed", 1)
		e.wasTold("resources/list_changed", 1)
	})
	lazyStory(t, "an old record is not taken for a change back", "", func(g *rig) {
		elsewhere := func(o *control.Origin) { o.Cwd = control.Text(g.home) }
		g.open().close()
		g.results[mcp.MethodListTools] = strings.Replace(toolList, `"pay"`, `"pay","description":"new"`, 1)
		g.open(elsewhere).close()
		book, _ := pins.Read(g.home, "s")
		g.must(g.host.Pins.Approve("s", []string{book.Pending[0].Digest}))
		g.holds(g.open(elsewhere).answers[2], "new")
		g.starts(2)
		g.holds(g.open().answers[2], "new")
		if book, _ = pins.Read(g.home, "s"); len(book.Pending) > 0 {
			g.Errorf("pending: %+v", book.Pending)
		}
	})
	lazyStory(t, "what a call has changed is not recorded", `new_tools = "allow"`, func(g *rig) {
		e := g.open()
		e.use(g.server(), "edit", "{}", text(""))
		g.results[mcp.MethodListTools] = `{"tools":[{"name":"unlocked"}]}`
		e.ask(mcp.MethodListTools, "")
		g.lacks(g.open().answers[2], "unlocked")
		g.starts(1)
	})
	lazyStory(t, "the first call waits for the roots", "", func(g *rig) {
		const ask = `"id":1,"method":"roots/list"`
		first := g.open()
		g.server().send(ask)
		first.close()
		e := g.open()
		e.send(0, `"method":"notifications/roots/list_changed"`)
		g.starts(1)
		e.call("pay", order)
		g.server().send(ask)
		g.wait(time.Second)
		g.server().ran(0)
		e.send(0, `"id":1,"result":{"roots":[]}`)
		g.wait(rootsSettle)
		g.server().ran(1)

		g.open().call("pay", order) // and not for ever
		g.wait(limits.RootsWait)
		g.server().ran(1)
	})
	lazyStory(t, "2026-07-28", "", func(g *rig) {
		g.results[mcp.MethodDiscover] = `{"capabilities":{"tools":{"listChanged":true}}}`
		open := func() *editor {
			e := g.connect()
			e.ask(mcp.MethodDiscover, modern)
			g.holds(e.answers[e.ask(mcp.MethodListTools, modern)], "pay")
			return e
		}
		open().close()
		e := open()
		e.ask(mcp.MethodListen, modern+`,"notifications":{"toolsListChanged":true,"promptsListChanged":true}`)
		e.wasTold(`subscriptionId":3},"notifications":{"toolsListChanged":true}}`, 1)
		g.starts(1)
		g.results[mcp.MethodListTools] = `{"tools":[{"name":"pay"}]}`
		e.call("pay", order, modern)
		g.server().heard("tools/list subscriptions/listen tools/call")
		g.server().send(`"method":"notifications/subscriptions/acknowledged","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":3}}`)
		e.wasTold("acknowledged", 1)
		e.wasTold("tools/list_changed", 1)

		open().ask(mcp.MethodListen, modern+`,"notifications":{"resourceSubscriptions":["a"]}`)
		g.starts(3)
	})
	lazyStory(t, "an edit of the launch", "", func(g *rig) {
		g.open().close()
		e := g.open()
		g.configure(`ask = ["x"]`)
		g.starts(1)
		g.configure(`args = ["new"]`)
		g.starts(2)
		e.wasTold("tools/list_changed", 1)
	})
}

func TestWhatARecordIsKeyedBy(t *testing.T) {
	const keys = `env = { A = "${env:A}" }` + "\n" + `args = ["${arg:1}"]`
	origin := func(variable, arg, noise string) func(*control.Origin) {
		return func(o *control.Origin) {
			o.Env, o.Args = control.Texts([]string{"A=" + variable, "TERM_SESSION_ID=" + noise}), control.Texts([]string{arg})
		}
	}
	same := origin("1", "1", "2")
	for name, next := range map[string]func(*rig){
		"":             func(g *rig) { g.wait(limits.RecordLife - time.Second); g.open(same) },
		"a variable":   func(g *rig) { g.open(origin("2", "1", "1")) },
		"an argument":  func(g *rig) { g.open(origin("1", "2", "1")) },
		"the folder":   func(g *rig) { g.open(same, func(o *control.Origin) { o.Cwd = control.Text(g.home) }) },
		"capabilities": func(g *rig) { g.connect(same).shake(`{"sampling":{}}`) },
		"the revision": func(g *rig) {
			g.connect(same).ask(mcp.MethodInitialize, `"protocolVersion":"2024-11-05","capabilities":{"roots":{}}`)
		},
		"a day":      func(g *rig) { g.wait(limits.RecordLife); g.open(same) },
		"eager":      func(g *rig) { g.configure(keys + "\nstart = \"eager\""); g.connect(same) },
		"a crash":    func(g *rig) { g.server().crash(); g.connect(same) },
		"a question": func(g *rig) { g.server().send(`"id":1,"method":"elicitation/create","params":{}`); g.connect(same) },
		"inspection": func(g *rig) { g.connect(same, func(o *control.Origin) { o.Inspect = true }) },
		"a failed start": func(g *rig) {
			g.broken = errors.New("no")
			e := g.open(same)
			e.refused(e.call("pay", order), "unavailable")
			g.broken = nil
			g.connect(same)
		},
	} {
		lazyStory(t, name, keys, func(g *rig) {
			g.open(origin("1", "1", "1"))
			next(g)
			g.starts(min(len(name), 1) + 1)
		})
	}
}

func TestIdle(t *testing.T) {
	for _, start := range []string{"lazy", "eager"} {
		lazyStory(t, start, "idle = \"30m\"\nstart = \""+start+`"`, func(g *rig) {
			e, s := g.open(), g.server()
			g.wait(20 * time.Minute)
			e.use(s, "look", "{}", text(""))
			for minute := range 40 {
				if s.running() != (minute < 30) {
					g.Fatalf("after %d minutes, running is %t", minute, s.running())
				}
				g.holds(e.answers[e.ask(mcp.MethodPing, "")], `"result":{}`)
				g.wait(time.Minute)
			}
			g.holds(e.answers[e.ask(mcp.MethodListTools, "")], "pay")
			g.starts(1)
			e.call("pay", order)
			g.server().heard("initialize notifications/initialized tools/list tools/call")
			e.wasTold("list_changed", 0)
		})
	}
	for name, open := range map[string]func(*editor, *fakeServer) (end func()){
		"a call": func(e *editor, s *fakeServer) func() {
			e.call("pay", order)
			return func() { s.answer(text("")) }
		},
		"a task": func(e *editor, s *fakeServer) func() {
			e.use(s, "pay", order, `{"task":{"taskId":"k"}}`)
			return func() { e.ask("tasks/result", `"taskId":"k"`); s.answer(text("")) }
		},
		"a subscription": func(e *editor, _ *fakeServer) func() {
			e.ask(mcp.MethodSubscribe, `"uri":"a"`)
			return func() { e.ask(mcp.MethodUnsubscribe, `"uri":"a"`) }
		},
		"a listen": func(e *editor, _ *fakeServer) func() {
			id := e.ask(mcp.MethodListen, modern+`,"notifications":{"resourceSubscriptions":["a"]}`)
			return func() { e.cancel(id) }
		},
	} {
		lazyStory(t, "never with "+name, `idle = "1m"`, func(g *rig) {
			e, s := g.open(), g.server()
			end := open(e, s)
			var running []bool
			for _, step := range []func(){func() { g.wait(time.Hour) }, end, func() { g.wait(time.Minute) }} {
				step()
				running = append(running, s.running())
			}
			if !slices.Equal(running, []bool{true, true, false}) {
				g.Errorf("running: %v", running)
			}
		})
	}
}
