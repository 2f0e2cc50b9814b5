package session

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

const order = `{"to":"a","sum":5}`

func TestARetryJoins(t *testing.T) {
	story(t, "the customer is charged once", "", func(g *rig) {
		e, s := g.open(), g.server()
		first := e.call("pay", order, `"_meta":{"progressToken":1}`)
		g.wait(7900 * time.Millisecond)
		retry := e.call("pay", `{ "sum":5, "to":"a" }`, `"_meta":{"progressToken":2}`)
		e.unanswered(retry)
		s.answer(text("charged"))
		s.ran(1)
		g.holds(e.answers[retry], `"id":4,`, "charged", "not run again")
		g.lacks(e.answers[first], "mcpguard")
		g.logged("sent ok joined")
		e.use(s, "pay", order, text("charged")) // its answer was delivered, so this one is meant
	})
	for name, twin := range map[string]struct {
		keys, tool, arguments string
		after                 time.Duration
	}{
		"a key pressed twice": {"", "pay", order, 999 * time.Millisecond},
		"other arguments":     {"", "pay", `{"to":"a","sum":6}`, time.Second},
		"read-only":           {"", "look", order, time.Second},
		"idempotent":          {"", "put", order, time.Second},
		"join is off":         {"join = false", "pay", order, time.Second},
	} {
		story(t, name, twin.keys, func(g *rig) {
			e := g.open()
			e.call(twin.tool, order)
			g.wait(twin.after)
			e.call(twin.tool, twin.arguments)
			g.server().ran(2)
		})
	}
	story(t, "another session", "", func(g *rig) {
		g.open().call("pay", order)
		g.wait(time.Second)
		g.open().call("pay", order)
		g.server().ran(1)
		g.starts(2)
	})
	story(t, "a round", "", func(g *rig) {
		e := g.open()
		e.call("pay", order, `"requestState":"x"`)
		g.wait(time.Second)
		e.call("pay", order, `"requestState":"x"`)
		g.server().ran(2)
	})
	story(t, "the first is then cancelled", `timeout = "10s"`, func(g *rig) {
		e, s := g.open(), g.server()
		first := e.call("pay", order)
		g.wait(time.Second)
		retry := e.call("pay", order)
		e.cancel(first)
		if len(s.got(mcp.MethodCancelled)) > 0 {
			g.Fatal("work that is still wanted was cancelled")
		}
		s.answer(text("charged"))
		e.unanswered(first)
		g.holds(e.answers[retry], "charged", "not run again")
		g.logged("sent cancelled joined")
	})
	story(t, "both are cancelled", "", func(g *rig) {
		e, s := g.open(), g.server()
		first := e.call("pay", order)
		g.wait(time.Second)
		retry := e.call("pay", order)
		e.cancel(first)
		e.cancel(retry)
		g.holds(string(s.last().Raw), "cancelled", `"requestId":3`)
	})
	story(t, "only the retry is cancelled", "", func(g *rig) {
		e, s := g.open(), g.server()
		first := e.call("pay", order)
		g.wait(time.Second)
		retry := e.call("pay", order)
		e.cancel(retry)
		s.answer(text("charged"))
		e.unanswered(retry)
		g.holds(e.answers[first], "charged")
	})
	story(t, "the server dies under both", "", func(g *rig) {
		e := g.open()
		first := e.call("pay", order)
		g.wait(time.Second)
		retry := e.call("pay", order)
		g.server().crash()
		e.refused(first, "outcome_unknown")
		e.refused(retry, "outcome_unknown")
		g.starts(1)
	})
	story(t, "one that waits for approval", `ask = ["pay"]`, func(g *rig) {
		e, s := g.open(), g.server()
		e.call("pay", order)
		g.wait(5 * time.Second)
		retry := e.call("pay", order)
		waiting, _ := g.host.Desk.List()
		g.must(g.host.Desk.Approve(waiting[0].ID, time.Hour, "test"))
		g.wait(0)
		s.ran(1)
		s.answer(text("charged"))
		g.holds(e.answers[retry], "charged")
	})
}

func TestARetryOfACallThatWasGivenUp(t *testing.T) {
	for name, giveUp := range map[string]func(*rig, *editor, int){
		"cancelled": func(_ *rig, e *editor, id int) { e.cancel(id) },
		"timed out": func(g *rig, e *editor, id int) { g.wait(30 * time.Second); e.refused(id, "timeout", "30s") },
	} {
		begin := func(g *rig) (*editor, *fakeServer) {
			e, s := g.open(), g.server()
			giveUp(g, e, e.call("pay", order))
			g.holds(string(s.last().Raw), "notifications/cancelled", `"requestId":3`)
			return e, s
		}
		story(t, name+", with a late result", `timeout = "30s"`, func(g *rig) {
			e, s := begin(g)
			s.answer(text("charged ghp_" + token))
			g.wait(119 * time.Second)
			late := e.answers[e.call("pay", order)]
			g.holds(late, "charged [mcpguard masked", "late result")
			s.ran(1)
			e.use(s, "pay", order, text("again"))
		})
		story(t, name+", with none", `timeout = "30s"`, func(g *rig) {
			e, s := begin(g)
			e.refused(e.call("pay", order), "outcome_unknown", "Check the effect")
			s.ran(1)
			e.use(s, "pay", order, text("charged"))
		})
		story(t, name+", with one after the warning", `timeout = "30s"`, func(g *rig) {
			e, s := begin(g)
			e.refused(e.call("pay", order), "outcome_unknown")
			s.answer(text("charged"))
			g.holds(e.answers[e.call("pay", order)], "charged", "late result")
		})
		story(t, name+", with an error that only confirms it", `timeout = "30s"`, func(g *rig) {
			e, s := begin(g)
			s.answer(`"error":{"code":0,"message":"Request cancelled"}`)
			e.refused(e.call("pay", order), "outcome_unknown")
			if record := g.log[2]; record.Outcome != "after_cancel" || record.Reason != "error" {
				g.Errorf("logged as %+v", record)
			}
		})
		story(t, name+", two minutes ago", `timeout = "30s"`, func(g *rig) {
			e, s := begin(g)
			s.answer(text("charged"))
			g.wait(2 * time.Minute)
			e.use(s, "pay", order, text("again"))
		})
		story(t, name+", and revoked since", `timeout = "30s"`, func(g *rig) {
			e, s := begin(g)
			s.answer(text("charged"))
			g.with(func() { g.revoked = ledger.Revoked{{Server: "s", Tool: "pay"}} })
			e.refused(e.call("pay", order), "revoked")
		})
	}
	story(t, "lost", "", func(g *rig) {
		e := g.open()
		e.call("pay", order)
		g.server().crash()
		e.refused(e.call("pay", order), "outcome_unknown")
		g.starts(1)
		e.call("pay", order)
		g.server().ran(1)
	})
	story(t, "stop did not stop it", "", func(g *rig) {
		e, s := g.open(), g.server()
		id := e.call("look", order)
		e.cancel(id)
		s.answer(text("done"))
		e.unanswered(id)
		g.logged("sent cancelled after_cancel")
		if kept := len(e.session.process.late); kept > 0 {
			g.Errorf("%d answered calls are still held", kept)
		}
		e.use(s, "look", order, text("fresh"))
	})
	story(t, "revoked in flight", "", func(g *rig) {
		e := g.open()
		id := e.call("pay", order)
		g.with(func() { g.revoked = ledger.Revoked{{Server: "s", Tool: "pay"}} })
		g.reconfigure()
		e.refused(id, "revoked")
		e.refused(e.call("pay", order), "revoked")
		g.logged("sent unknown:revoked refused:revoked")
	})
	story(t, "its answer is withheld", "", func(g *rig) {
		g.open().use(g.server(), "pay", order, `{"a":1,"a":2}`)
		g.logged("sent error:malformed")
	})
	story(t, "in time", `timeout = "30s"`, func(g *rig) {
		e, s := g.open(), g.server()
		id := e.call("pay", order)
		g.wait(29 * time.Second)
		s.answer(text("charged"))
		g.wait(time.Minute)
		g.lacks(e.answers[id], "mcpguard")
		g.logged("sent ok")
	})
}

func TestRetriesAtTheEdges(t *testing.T) {
	const question = `{"resultType":"input_required","requestState":"x"}`
	story(t, "the retry of a call whose second round was cancelled", "", func(g *rig) {
		e, s := g.open(), g.server()
		e.use(s, "pay", order, question)
		round := e.call("pay", order, `"requestState":"x"`) // this one charges
		g.wait(8 * time.Second)
		e.cancel(round)
		s.answer(text("charged"))
		e.call("pay", order)
		s.ran(2)
	})
	story(t, "the retry of a call in its second round", "", func(g *rig) {
		e, s := g.open(), g.server()
		e.use(s, "pay", order, question)
		e.call("pay", order, `"requestState":"x"`)
		g.wait(8 * time.Second)
		e.call("pay", order)
		s.ran(2)
	})
	story(t, "outcome_unknown comes once", "", func(g *rig) {
		e := g.open()
		for range 3 {
			e.call("pay", order)
		}
		g.server().crash()
		e.refused(e.call("pay", order), "outcome_unknown", "it will run")
		e.unanswered(e.call("pay", order))
	})
	story(t, "an heir is as old as its call", "", func(g *rig) {
		e, s := g.open(), g.server()
		first := e.call("pay", order)
		g.wait(8 * time.Second)
		e.call("pay", order)
		e.cancel(first)
		g.wait(500 * time.Millisecond)
		e.call("pay", order)
		s.ran(1)
	})
	story(t, "an heir gets the progress", "", func(g *rig) {
		e, s := g.open(), g.server()
		first := e.call("pay", order, `"_meta":{"progressToken":"old"}`)
		g.wait(8 * time.Second)
		e.call("pay", order, `"_meta":{"progressToken":"new"}`)
		e.cancel(first)
		s.send(`"method":"notifications/progress","params":{"progressToken":"old","progress":1}`)
		e.wasTold(`"old"`, 0)
		e.wasTold(`"new"`, 1)
	})
	story(t, "an heir has its call's deadline and turn", "timeout = \"10s\"\nserial = [\"*\"]", func(g *rig) {
		e, s := g.open(), g.server()
		first := e.call("pay", order)
		g.wait(time.Second)
		retry := e.call("pay", order)
		e.cancel(first)
		e.call("edit", "{}")
		g.wait(9 * time.Second)
		s.ran(1)
		e.refused(retry, "timeout")
	})
	story(t, "a round of a call that nobody approved is asked about", "", func(g *rig) {
		e, s := g.open(), g.server()
		e.use(s, "pay", order, question)
		g.configure(`ask = ["pay"]`)
		e.call("pay", order, `"requestState":"x"`)
		s.ran(1)
	})
	story(t, "only the newest late results are kept", "", func(g *rig) {
		e, s := g.open(), g.server()
		for n := range limits.LateResults + 1 {
			e.call("pay", fmt.Sprintf(`{"n":%d}`, n))
		}
		for n, sent := range s.got(mcp.MethodCallTool) {
			e.cancel(n + 3)
			s.answerTo(sent, text("charged"))
		}
		e.refused(e.call("pay", `{"n":0}`), "outcome_unknown")
		g.holds(e.answers[e.call("pay", `{"n":1}`)], "late result")
	})
	story(t, "a late question is no result", "", func(g *rig) {
		e, s := g.open(), g.server()
		e.cancel(e.call("pay", order))
		s.answer(question)
		e.use(s, "pay", order, text("charged"))
	})
	story(t, "a call for a task is another call", "", func(g *rig) {
		e := g.open()
		e.call("pay", order)
		g.wait(time.Second)
		e.call("pay", order, `"task":{}`)
		g.server().ran(2)
	})
	story(t, "a late result marks the agent", `private = ["pay"]`, func(g *rig) {
		e := g.open()
		e.cancel(e.call("pay", order))
		g.server().answer(text("balance"))
		before := g.host.Flows.Of("agent").Private.Made()
		if e.call("pay", order); before || !g.host.Flows.Of("agent").Private.Made() {
			g.Errorf("marked before it was read: %t", before)
		}
	})
}

func TestAnotherWriteEndsTheMemory(t *testing.T) {
	const a, b = `{"text":"A"}`, `{"text":"B"}`
	for between, runs := range map[string]bool{"edit": true, "put": true, "look": false} {
		story(t, "after a cancellation, with "+between, "", func(g *rig) {
			e, s := g.open(), g.server()
			e.cancel(e.call("edit", a))
			s.answer(text("saved"))
			e.use(s, between, b, text("done"))
			e.call("edit", a)
			s.ran(map[bool]int{true: 3, false: 2}[runs])
		})
		story(t, "in flight, with "+between, "", func(g *rig) {
			e, s := g.open(), g.server()
			e.call("edit", a)
			g.wait(time.Second)
			e.use(s, between, b, text("done"))
			e.call("edit", a)
			s.ran(map[bool]int{true: 3, false: 2}[runs])
		})
	}
	story(t, "calls that were lost together are each warned of", "", func(g *rig) {
		e := g.open()
		e.call("pay", a)
		e.call("pay", b)
		g.server().crash()
		e.refused(e.call("pay", a), "outcome_unknown")
		e.call("pay", a)
		e.refused(e.call("pay", b), "outcome_unknown")
		g.server().ran(1)
	})
}

func TestARepeatIsPlainInStructuredContent(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type":"object"}`: `"structuredContent":{"n":1,"mcpguard":"mcpguard: this call repeated`,
		`{"type":"object","properties":{"n":{}},"additionalProperties":false}`: `{"isError":true,"content":[{"type":"text","text":"mcpguard: this call repeated`,
	} {
		story(t, schema, "", func(g *rig) {
			g.results[mcp.MethodListTools] = `{"tools":[{"name":"pay","outputSchema":` + schema + `}]}`
			e := g.open()
			e.cancel(e.call("pay", order))
			g.server().answer(`{"content":[],"structuredContent":{"n":1}}`)
			g.holds(e.answers[e.call("pay", order)], want, "not run again")
		})
	}
}

// deafOnce is a server whose input closes as the first call comes.
type deafOnce struct{ mcp.Conn }

func (d deafOnce) Write(message *mcp.Message) error {
	if message.Method != mcp.MethodCallTool {
		return d.Conn.Write(message)
	}
	_ = d.Close()
	return mcp.ErrNotSent
}

func TestACallThatIsQueuedAgainCountsOnce(t *testing.T) {
	story(t, "in the log and the rate", `rate = "1/m"`, func(g *rig) {
		g.host.Start = func(ctx context.Context, cfg *config.Config, origin *control.Origin, stderr io.Writer) (mcp.Conn, error) {
			conn, err := g.start(ctx, cfg, origin, stderr)
			if len(g.servers) == 1 {
				conn = deafOnce{conn}
			}
			return conn, err
		}
		g.open().call("pay", order)
		g.server().answer(text("charged"))
		g.starts(2)
		g.server().ran(1)
		g.logged("sent ok")
	})
}
