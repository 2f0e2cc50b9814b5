package session

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

func failure(words string) string { return `{"isError":true,` + text(words)[1:] }

func TestLoops(t *testing.T) {
	for name, result := range map[string]string{"a failed result": failure("no"), "an error": `"error":{"code":1,"message":"no"}`} {
		story(t, name, "", func(g *rig) {
			e, s := g.open(), g.server()
			for range 5 {
				e.use(s, "pay", order, result)
				e.use(s, "look", "{}", text("still"))
			}
			g.wait(20 * time.Second)
			e.refused(e.call("pay", order), "loop", "5 times", "in 40 s", `"retryable":true`)
			s.ran(10)
			e.use(s, "pay", "{}", result)
			g.wait(40 * time.Second)
			e.use(s, "pay", order, result)
		})
	}
	for name, twin := range map[string]struct {
		keys string
		turn func(*rig, *editor, int) string
	}{
		"loop is off":     {"loop = 0", func(*rig, *editor, int) string { return failure("no") }},
		"changing errors": {"", func(_ *rig, _ *editor, n int) string { return failure(fmt.Sprint("line ", n)) }},
		"now and then":    {"", func(g *rig, _ *editor, _ int) string { g.wait(15 * time.Second); return failure("no") }},
		"polling":         {"", func(g *rig, _ *editor, _ int) string { g.wait(time.Second); return text("running") }},
		"a counter":       {"", func(_ *rig, _ *editor, n int) string { return text(fmt.Sprint(n)) }},
		"tests after edits": {"", func(g *rig, e *editor, n int) string {
			e.use(g.server(), "edit", fmt.Sprintf(`{"n":%d}`, n), text("saved"))
			g.wait(time.Second)
			return failure("FAIL")
		}},
	} {
		story(t, name, twin.keys, func(g *rig) {
			e := g.open()
			for n := range 110 {
				e.use(g.server(), "pay", order, twin.turn(g, e, n))
			}
		})
	}
	story(t, "a hundred equal answers", "", func(g *rig) {
		e := g.open()
		for range 100 {
			e.use(g.server(), "look", "{}", text("running"))
		}
		e.refused(e.call("look", "{}"), "loop", "same answer 100 times", "in 60 s")
		g.server().ran(100)
	})
}

func TestRate(t *testing.T) {
	story(t, "over all sessions", `rate = "2/m"`+table("other")+`rate = "2/m"`, func(g *rig) {
		a, first := g.open(), g.server()
		b, second := g.open(), g.server()
		a.use(first, "look", "{}", text(""))
		g.wait(10 * time.Second)
		b.refused(b.call("guessed", "{}"), "unlisted") // which is not counted
		b.use(second, "look", "{}", text(""))
		b.refused(b.call("look", "{}"), "rate", "in 50 s", `"retryable":true`)
		second.ran(1)
		g.open(on("other")).use(g.server(), "look", "{}", text(""))
		g.wait(50 * time.Second)
		b.use(second, "look", "{}", text(""))
		a.refused(a.call("look", "{}"), "rate", "in 10 s")
	})
	story(t, "a retry and a round are free", `rate = "1/h"`, func(g *rig) {
		e, s := g.open(), g.server()
		e.call("pay", order)
		g.wait(time.Second)
		retry := e.call("pay", order)
		s.answer(`{"resultType":"input_required","requestState":"x"}`)
		g.holds(e.answers[retry], "input_required")
		e.call("pay", order, `"requestState":"x"`)
		s.ran(2)
	})
}

func TestSerial(t *testing.T) {
	for name, end := range map[string]func(*rig, *editor, *fakeServer, int){
		"answered": func(_ *rig, _ *editor, s *fakeServer, _ int) { s.answer(text("")) },
		"crashed":  func(_ *rig, _ *editor, s *fakeServer, _ int) { s.crash() },
		"closed":   func(_ *rig, e *editor, _ *fakeServer, _ int) { e.close() },
		"cancelled and answered": func(g *rig, e *editor, s *fakeServer, id int) {
			e.cancel(id)
			g.servers[1].ran(1)
			s.answer(text(""))
		},
		"cancelled": func(g *rig, e *editor, _ *fakeServer, id int) { e.cancel(id); g.wait(limits.SerialGrace) },
	} {
		story(t, name, `serial = ["pay", "e*"]`, func(g *rig) {
			a, first := g.open(), g.server()
			b, second := g.open(), g.server()
			c, third := g.open(), g.server()
			id := a.call("pay", order)
			c.cancel(c.call("pay", order))
			b.call("edit", "{}")
			c.call("pay", order)
			b.use(second, "look", "{}", text("")) // it is not named, and passes
			third.ran(0)
			end(g, a, first, id)
			second.ran(2)
			third.ran(0)
			second.answer(text(""))
			third.ran(1)
		})
	}
}

func TestTasks(t *testing.T) {
	open := func(g *rig, want int) {
		g.Helper()
		if stored, err := ledger.ReadTasks(g.home); len(stored) != want || want > 0 && (stored[0].Tool != "pay" || stored[0].ID != "k") {
			g.Fatalf("the open tasks are %+v, %v", stored, err)
		}
	}
	const older, newer = `{"task":{"taskId":"k","status":"working"}}`, `{"resultType":"task","taskId":"k","status":"working"}`
	for name, form := range map[string][3]string{
		"its result is fetched": {older, "tasks/result", text("done")},
		"it has failed":         {older, "tasks/get", `{"taskId":"k","status":"failed"}`},
		"its state has it":      {newer, "tasks/get", `{"taskId":"k","status":"completed","result":` + text("done") + `}`},
		"it is cancelled":       {newer, "tasks/cancel", `{}`},
	} {
		story(t, name, "", func(g *rig) {
			e, s := g.open(), g.server()
			e.use(s, "pay", order, form[0])
			for _, status := range []string{"working", "completed"} { // with no result, that is not yet to collect it
				e.ask("tasks/get", `"taskId":"k"`)
				s.answer(`{"taskId":"k","status":"` + status + `"}`)
				open(g, 1)
			}
			e.ask(form[1], `"taskId":"k"`)
			s.answer(form[2])
			open(g, 0)
		})
	}
	story(t, "accepted after a cancellation", "", func(g *rig) {
		e := g.open()
		e.cancel(e.call("pay", order))
		g.server().answer(newer)
		e.close()
		open(g, 1)
		g.wait(limits.TaskLife)
		open(g, 0)
	})
	story(t, "its result is cut like a call's", `max_result = "1KB"`, func(g *rig) {
		e, s := g.open(), g.server()
		e.use(s, "pay", order, newer)
		long := text(strings.Repeat("line\n", 2000))
		for method, result := range map[string]string{"tasks/result": long, "tasks/get": `{"taskId":"k","status":"completed","result":` + long + `}`} {
			g.host.Tasks.Add(ledger.Task{ID: "k", Server: "s", Tool: "pay", Accepted: time.Now()})
			id := e.ask(method, `"taskId":"k"`)
			s.answer(result)
			if _, err := mcp.Parse([]byte(e.answers[id])); err != nil || len(e.answers[id]) > 2000 {
				g.Errorf("%s: %d bytes, %v", method, len(e.answers[id]), err)
			}
		}
	})
}

func TestBudgetsAtTheEdges(t *testing.T) {
	story(t, "a made-up round is counted", `rate = "1/h"`, func(g *rig) {
		e := g.open()
		for range 10 {
			e.call("pay", order, `"inputResponses":{}`)
		}
		g.server().ran(1)
	})
	story(t, "a call that always times out is a loop", `timeout = "1s"`, func(g *rig) {
		e := g.open()
		for range 20 {
			e.call("look", order)
			g.wait(time.Second)
		}
		g.server().ran(5)
	})
	story(t, "a call that always kills its server is a loop", "", func(g *rig) {
		e, ran := g.open(), 0
		for range 20 {
			if e.answers[e.call("look", order)] == "" {
				g.wait(2 * time.Second)
				ran++
				g.server().crash()
			}
		}
		if ran > 5 {
			g.Fatalf("it ran %d times", ran)
		}
	})
}

func TestTasksOfTwoSessions(t *testing.T) {
	const task = `{"task":{"taskId":"1","status":"working"}}`
	story(t, "another session's task is not collected", `idle = "1m"`, func(g *rig) {
		a, first := g.open(), g.server()
		b, second := g.open(), g.server()
		a.use(first, "pay", order, task)
		b.use(second, "pay", order, task)
		a.ask("tasks/get", `"taskId":"1"`)
		first.answer(`{"taskId":"1","status":"failed"}`)
		a.ask("tasks/result", `"taskId":"1"`) // as the TypeScript SDK does, for the error
		first.answer(failure("no"))
		g.wait(2 * time.Minute)
		if open, _ := ledger.ReadTasks(g.home); len(open) != 1 || !second.running() {
			g.Fatalf("b's task is open, but the ledger has %v, and running is %t", open, second.running())
		}
	})
	story(t, "a failed fetch does not collect a task", `idle = "1m"`, func(g *rig) {
		e, s := g.open(), g.server()
		e.use(s, "pay", order, task)
		g.open().ask("tasks/result", `"taskId":"1"`)
		g.server().answer(`"error":{"code":-32602,"message":"Task not found"}`)
		if open, _ := ledger.ReadTasks(g.home); len(open) != 1 {
			g.Fatalf("the ledger has %v", open)
		}
	})
	story(t, "a task's result is cut every time", `drop_fields = ["ssn"]`, func(g *rig) {
		e, s := g.open(), g.server()
		e.use(s, "pay", order, task)
		for n := range 2 {
			id := e.ask("tasks/result", `"taskId":"1"`)
			s.answer(text(`{"ssn":"x","a":1}`))
			g.lacks(fmt.Sprint("read ", n+1, e.answers[id]), "ssn")
		}
	})
}
