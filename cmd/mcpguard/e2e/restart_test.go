//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

var daemonEndings = map[string]func(*world){
	"stopped": func(w *world) { w.run("daemon", "stop") },
	"killed":  (*world).killDaemon,
}

func TestAWriteIsNotRepeatedByTheNextDaemon(t *testing.T) {
	const warning = "This repeat did not run"
	for name, end := range daemonEndings {
		t.Run("stdio, "+name, func(t *testing.T) {
			w := newWorld(t)
			e, s := w.open("pay")
			pass(e.peer, s.peer, call(1, "pay"))
			end(w)
			e.refusal(1, "outcome_unknown")
			e.send(call(2, "pay"))
			w.contains(e.refusal(2, "outcome_unknown"), warning)
			e.send(call(3, "pay"))
			w.resumed("pay").expect(call(3, "pay"))
		})
		t.Run("hub, "+name, func(t *testing.T) {
			h := newHubWorld(newWorld(t))
			s := h.add("a", false, "", "pay")
			c := h.start(false)
			c.tools("a__pay")
			c.call(1, "a__pay")
			s.take("tools/call")
			end(h.world)
			c.refusal(1, "outcome_unknown")
			c.call(2, "a__pay")
			h.contains(c.refusal(2, "outcome_unknown"), warning)
			c.reaches(s, "a__pay", "pay")
		})
		t.Run("HTTP, "+name, func(t *testing.T) {
			w := newWorld(t)
			c, s := w.newToken().greet("pay")
			finished := call(1, "pay", `"arguments":{"n":1}`)
			c.exchange(s, finished, done)
			c.post(call(2, "pay"))
			s.expect(call(2, "pay"))
			end(w)
			w.run("daemon", "start")
			w.contains(c.post(call(3, "pay")).refusal(3, "outcome_unknown"), warning)
			c.post(finished) // its answer was delivered, so this one is meant
			w.resumed("pay").expect(finished)
		})
	}
}

func TestACallThatNeverLeftSaysSo(t *testing.T) {
	for name, end := range daemonEndings {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, `ask = ["pay"]`)
			e, s := w.open("pay", "edit")
			pass(e.peer, s.peer, call(1, "edit"))
			e.send(call(2, "pay"))
			w.eventually("the question", func() bool { return len(w.status().Waiting) == 1 })
			end(w)
			answers := []string{e.next(), e.next()}
			slices.Sort(answers)
			w.isRefusal(answers[0], 1, "outcome_unknown")
			w.isRefusal(answers[1], 2, "unavailable")
			w.contains(answers[1], "did not run")
		})
	}
}

func TestAnApprovedCallMayHaveRun(t *testing.T) {
	w := newWorld(t, `ask = ["pay"]`)
	e, s := w.open("pay")
	e.send(call(1, "pay"))
	w.eventually("the question", func() bool { return len(w.status().Waiting) == 1 })
	w.run("approve", w.status().Waiting[0].ID, "--yes")
	s.expect(call(1, "pay"))
	w.killDaemon()
	e.refusal(1, "outcome_unknown")
}

func TestStopWaitsForARefresh(t *testing.T) {
	asked, answer := make(chan struct{}, 1), make(chan struct{})
	w := newLoginWorld(t, oauthtest.Options{Rotate: true, Before: func(r oauthtest.Request) {
		if r.Kind == oauthtest.Refresh {
			asked <- struct{}{}
			<-answer
		}
	}})
	release := sync.OnceFunc(func() { close(answer) })
	defer release()
	w.login()
	e := w.session()
	pid := w.status().Daemon.PID
	w.far.Expire()
	e.send(call(1, "whoami"))
	<-asked

	var said lockedBuffer
	stop := w.command("daemon", "stop")
	stop.Stdout, stop.Stderr = &said, &said
	must(t, stop.Start())
	w.contains(e.refusal(1, "unavailable"), "did not run")
	w.eventually("a word", func() bool { return said.String() != "" })
	if text := said.String(); strings.Contains(text, "has stopped") || !alive(pid) {
		t.Fatalf("while the login is not saved: %s", text)
	}
	release()
	must(t, stop.Wait())
	w.contains(said.String(), "has stopped")
	w.passes(e, "whoami", "read")
	w.count(oauthtest.Refresh, 1)
}

func TestARevokedTokensCallIsToldThatThisIsFinal(t *testing.T) {
	w := newWorld(t)
	c, s := w.newToken().greet("t")
	r := c.post(call(1, "t"))
	s.expect(call(1, "t"))
	w.run("token", "revoke", c.ID)
	answer := r.refusal(1, "outcome_unknown")
	if w.contains(answer, "no further request can be sent"); strings.Contains(answer, "can be sent now") {
		t.Error(answer)
	}
}

func TestNoNewCallReachesAnOutdatedServer(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	w.configure("[servers.s.sandbox]")
	if report := w.status(); report.Servers[0].Sandbox != nil || len(report.Needs) == 0 {
		t.Fatalf("status describes the config, and not the process: %+v", report.Servers[0].Sandbox)
	}
	w.configure(`env = { MODE = "read-only" }`)
	w.status()
	second := call(2, "t", `"arguments":{"n":2}`)
	e.send(second)
	pass(e.peer, s.peer, request(3, "ping", "")) // so the call has not come
	pass(s.peer, e.peer, result(3, "{}"))
	pass(s.peer, e.peer, result(1, done))
	next := w.resumed("t")
	next.expect(second)
	w.contains(fmt.Sprint(next.Env), "MODE=read-only")
}
