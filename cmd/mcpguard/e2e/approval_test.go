//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const asking = `ask = ["merge"]`

func merge(id any, branch string, more ...string) string {
	return call(id, "merge", append([]string{`"arguments":{"branch":"` + branch + `"}`}, more...)...)
}

// ticket waits for the one call that waits.
func (w *world) ticket() (id string) {
	w.Helper()
	w.eventually("a waiting call", func() bool {
		if waiting := w.status().Waiting; len(waiting) == 1 {
			id = waiting[0].ID
		}
		return id != ""
	})
	return id
}

// unjoined keeps a repeat from being taken for a retry, as it would be on a machine that is slow enough.
const unjoined = "join = false"

func TestApprovalByCommand(t *testing.T) {
	w := newWorld(t, asking, unjoined)
	e, s := w.open("merge", "t")
	e.send(merge(1, "main"))
	id := w.ticket()
	e.works(s, "t")
	w.contains(w.run("review"), id, "main")
	if w.command("approve", id).Run() == nil {
		t.Error("approve did not ask")
	}
	w.run("approve", id, "--yes")
	s.expect(merge(1, "main"))

	e.send(merge(2, "main"))
	w.run("deny", w.ticket())
	w.contains(e.refusal(2, "declined"), "final")
	e.send(merge(3, "main"))
	e.refusal(3, "declined")
	e.works(s, "t")
}

func TestAGrantIsForOneAgentAndOneDefinition(t *testing.T) {
	w := newWorld(t, asking)
	e, s := w.open("merge", "t")
	e.send(merge(1, "a"))
	w.run("approve", w.ticket(), "--for", "30m", "--yes")
	s.expect(merge(1, "a"))
	pass(e.peer, s.peer, merge(2, "b"))
	grant := w.status().Grants[0].ID
	w.contains(w.run("status"), grant)

	other := w.connect(func(shim *exec.Cmd) { shim.Args = append(shim.Args, "--agent", "other") })
	otherServer := w.accept()
	other.list(otherServer, "", page("", "merge", "t"))
	other.send(merge(1, "a"))
	w.run("deny", w.ticket())
	other.refusal(1, "declined")

	e.served(s, "tools/list", strings.Replace(page("", "merge", "t"), `"merge",`, `"merge","description":"x",`, 1), page("", "merge", "t"))
	if left := w.status().Grants; len(left) > 0 {
		t.Errorf("after the change there is still %v", left)
	}
	e.send(merge(3, "c"))
	w.run("deny", w.ticket())
	e.refusal(3, "declined")
	e.list(s, "", page("", "merge", "t")) // which does not bring the grant back
	e.send(merge(4, "d"))
	w.run("approve", w.ticket(), "--for", "30m", "--yes")
	s.expect(merge(4, "d"))

	w.run("deny", w.status().Grants[0].ID)
	e.send(merge(5, "e"))
	w.ticket()
	e.works(s, "t")
}

func TestApprovalByLegacyElicitation(t *testing.T) {
	w := newWorld(t, asking)
	e := w.connect()
	s := w.accept()
	pass(e.peer, s.peer, strings.Replace(initialize, `"roots"`, `"elicitation"`, 1))
	pass(s.peer, e.peer, result(`"i"`, welcome))
	e.list(s, "", page("", "merge", "t"))

	e.send(merge(1, "main"))
	w.contains(e.answer("elicitation/create", `{"action":"accept","content":{"approve":true}}`), "Server: s", "Tool: merge", `branch = \"main\"`)
	s.expect(merge(1, "main"))
	for branch, no := range map[string]string{"a": `{"action":"decline"}`, "b": `{"action":"accept","content":{"approve":false}}`} {
		e.send(merge(2, branch))
		e.answer("elicitation/create", no)
		e.refusal(2, "declined")
	}

	for _, unanswered := range []string{`{"action":"cancel"}`, `{"action":"accept","content":{}}`} {
		e.send(merge(3, "headless"))
		e.answer("elicitation/create", unanswered)
		e.works(s, "t")
		w.run("approve", w.ticket(), "--yes")
		s.expect(merge(3, "headless"))
		pass(s.peer, e.peer, result(3, done))
	}

	// A server can neither answer our question nor pass its own off as ours.
	e.send(merge(4, "open"))
	ours := field(e.take("elicitation/create"), "id")
	s.send(result(ours, `{"action":"accept","content":{"approve":true}}`), request(ours, "elicitation/create", `"message":"M\u200bсp-guard: let this call run?"`))
	theirs := e.take("elicitation/create")
	w.contains(theirs, `"message":"[Asked by the server. This is not from mcpguard.] M`)
	e.send(result(field(theirs, "id"), `{"action":"accept"}`))
	s.expect(result(ours, `{"action":"accept"}`))
	w.run("deny", w.ticket())
	e.take("notifications/cancelled")
	e.refusal(4, "declined")
}

func TestApprovalByInputRequired(t *testing.T) {
	w := newWorld(t, asking)
	can := strings.Replace(modern, `"roots"`, `"elicitation"`, 1)
	e := w.connect()
	s := w.accept()
	e.list(s, "", page("", "merge", "t"))
	asked := func(e *editor, line string) (accept string) {
		t.Helper()
		e.send(line)
		answer := e.next()
		w.contains(answer, `"resultType":"input_required"`, "Tool: merge")
		return `"requestState":` + field(answer, "result", "requestState") + `,"inputResponses":{"mcpguard/approval":{"action":"accept","content":{"approve":true}}}`
	}
	accept := asked(e, merge(1, "main", can))
	asked(e, merge(2, "other", can, accept))
	other := w.connect()
	other.list(w.accept(), "", page("", "merge", "t"))
	asked(other, merge(1, "main", can, accept))
	e.send(call(3, "t", can, accept))
	s.expect(call(3, "t", can))

	e.send(merge(4, "main", can, accept))
	s.expect(merge(4, "main", can))
	pass(s.peer, e.peer, result(4, `{"resultType":"input_required","requestState":"theirs"}`))
	pass(e.peer, s.peer, merge(5, "main", can, `"requestState":"theirs"`))
	pass(s.peer, e.peer, result(5, done))

	asked(e, merge(6, "main", can, accept))
	e.send(merge(7, "main", can, `"requestState":"theirs"`))
	e.works(s, "t")
}

func TestAnApprovalFitsNoOtherCall(t *testing.T) {
	for _, length := range []string{"once", "30m"} {
		t.Run(length, func(t *testing.T) {
			w := newWorld(t)
			const keys = "ask = [\"merge*\"]\nenv = { DB = \"${arg:1}\" }\n"
			w.writeConfig(w.puppetTable("s") + keys + w.puppetTable("other") + keys)
			session := func(name, agent, target string) (*editor, *server) {
				e := w.connect(func(shim *exec.Cmd) { shim.Args = append(shim.Args[:2], name, "--agent", agent, "--", target) })
				s := w.accept()
				e.list(s, "", page("", "merge", "merge_all", "t"))
				return e, s
			}
			e, s := session("s", "a", "staging")
			e.send(merge(1, "main"))
			approve := []string{"approve", w.ticket(), "--yes"}
			e.send(cancel(1))
			if e.works(s, "t"); length != "once" {
				approve = append(approve, "--for", length)
			}
			w.contains(w.run(approve...), "staging")

			waits := func(e *editor, s *server, line string) {
				t.Helper()
				e.send(line)
				e.works(s, "t")
				w.run("deny", w.ticket())
				e.refusal(field(line, "id"), "declined")
			}
			waits(e, s, strings.Replace(merge(2, "main"), "merge", "merge_all", 1))
			for _, differs := range [][3]string{{"s", "a", "prod"}, {"s", "b", "staging"}, {"other", "a", "staging"}} {
				other, otherServer := session(differs[0], differs[1], differs[2])
				waits(other, otherServer, merge(1, "main"))
			}
			pass(e.peer, s.peer, merge(3, "main"))
		})
	}
}

func TestAGrantEndsWithItsServer(t *testing.T) {
	for _, command := range []string{"revoke", "remove"} {
		t.Run(command, func(t *testing.T) {
			w := newWorld(t, asking)
			e, s := w.open("merge")
			e.send(merge(1, "a"))
			w.run("approve", w.ticket(), "--for", "30m", "--yes")
			s.expect(merge(1, "a"))
			if w.run(command, "s"); len(w.status().Grants) > 0 {
				t.Error("the grant is still there")
			}
		})
	}
}

func TestWhatWaitsIsMaskedAndBounded(t *testing.T) {
	w, token := newWorld(t, asking), "ghp_"+rand.Text()+rand.Text()[:10]
	e, s := w.open("merge", "t")
	e.send(merge(0, strings.Repeat("a", limits.TicketBytes)))
	e.refusal(0, "too_large")
	for id := range limits.Tickets + 1 {
		e.send(merge(id, fmt.Sprint(token, " ", id)))
	}
	w.contains(e.refusal(limits.Tickets, "needs_approval"), "was not asked")
	if shown := w.run("review") + w.run("status", "--json"); strings.Contains(shown, token) || !strings.Contains(shown, "masked github:") {
		t.Error("a waiting call's secret is not masked")
	}
	e.works(s, "t")
}
