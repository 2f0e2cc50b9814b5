//go:build unix

package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// endings are the ways in which a session loses its server and must go on.
var endings = map[string]func(*world, *server){
	"server exits":     func(_ *world, s *server) { s.send("!exit") },
	"server is killed": func(w *world, s *server) { must(w.T, syscall.Kill(s.PID, syscall.SIGKILL)) },
	"daemon is killed": func(w *world, _ *server) { w.killDaemon() },
}

func TestALegacySessionOutlivesACrash(t *testing.T) {
	for name, crash := range endings {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			e, s := w.open("t")
			for _, setup := range [][2]string{
				{"logging/setLevel", `"level":"debug"`}, {"resources/subscribe", `"uri":"a"`},
				{"resources/subscribe", `"uri":"b"`}, {"resources/unsubscribe", `"uri":"a"`},
			} {
				pass(e.peer, s.peer, request(1, setup[0], setup[1]))
				pass(s.peer, e.peer, result(1, "{}"))
			}
			session := w.status().Sessions[0].ID
			pass(e.peer, s.peer, call(2, "t", `"arguments":{"n":2}`))
			crash(w, s)
			w.contains(e.refusal(2, "outcome_unknown"), `"isError":true`, `"retryable":false`)

			s = w.replayed()
			w.contains(s.answer("logging/setLevel", "{}"), `"debug"`)
			w.contains(s.answer("resources/subscribe", "{}"), `"uri":"b"`)
			e.send(call(3, "added"))
			e.refusal(3, "unlisted")
			e.worksAgain(s, "t")
			w.outcomes("t sent", "t unknown outcome_unknown", "added refused unlisted", "t sent", "t ok")
			w.run("log", "verify")
			if now := w.status().Sessions[0]; now.ID != session || now.Client != "test-editor" {
				t.Errorf("the session became %+v", now)
			}
		})
	}
}

func TestASubscriptionOutlivesACrash(t *testing.T) {
	for name, crash := range endings {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			e := w.connect()
			s := w.accept()
			const meta = `"_meta":{"io.modelcontextprotocol/subscriptionId":5}`
			listen := request(5, "subscriptions/listen", modern+`,"notifications":{"toolsListChanged":true}`)
			pass(e.peer, s.peer, listen)
			pass(s.peer, e.peer, notification("notifications/subscriptions/acknowledged", meta))
			crash(w, s)

			s = w.accept()
			s.expect(listen)
			s.send(notification("notifications/subscriptions/acknowledged", meta))
			pass(s.peer, e.peer, notification("notifications/tools/list_changed", meta))
			pass(e.peer, s.peer, cancel(5))
		})
	}
}

func TestAnAnswerToADeadProcessReachesNoOther(t *testing.T) {
	for name, crash := range endings {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			e, s := w.open("t")
			pass(e.peer, s.peer, call(1, "t"))
			pass(s.peer, e.peer, request(0, "elicitation/create", `"message":"Say hello?"`))
			crash(w, s)
			e.take("notifications/cancelled")
			e.refusal(1, "outcome_unknown")

			e.send(call(2, "t", `"arguments":{"n":2}`))
			s = w.resumed("t")
			s.take("tools/call")
			s.send(request(0, "elicitation/create", `"message":"Delete everything?"`))
			second := field(e.take("elicitation/create"), "id")
			e.send(result(0, `{"action":"accept"}`), result(second, `{"action":"decline"}`))
			s.expect(result(0, `{"action":"decline"}`))
		})
	}
}

func TestAServerThatExitsOnTheProbe(t *testing.T) {
	w := newWorld(t)
	e := w.connect()
	s := w.accept()
	pass(e.peer, s.peer, request(0, "server/discover", modern))
	s.send("!exit")
	w.contains(e.refusal(0, "unavailable"), `"code":-32603`)
	e.send(initialize)
	w.accept().expect(initialize)
}

func TestACrashLoopBacksOff(t *testing.T) {
	w := newWorld(t)
	w.writeConfig("[servers.s]\ncommand = \"sh\"\nargs = [\"-c\", \"echo >>starts; echo 'Error: no such \\u001b[31mthing' >&2; exit 3\"]\n")
	e := w.connect()
	const requests = 40
	var last string
	for range requests {
		e.send(initialize)
		last = e.refusal(`"i"`, "unavailable")
	}
	w.contains(last, "exit status 3", "no such", "not started again for")
	if starts := strings.Count(w.read(w.user+"/starts"), "\n"); starts > requests/3 {
		t.Errorf("%d starts for %d requests", starts, requests)
	}
	screen := w.run("status")
	w.contains(screen, "failing", "exit status 3")
	if strings.Contains(screen, "\x1b") {
		t.Errorf("status passes on a server's escape: %q", screen)
	}

	w.configure()
	w.status()
	e.send(initialize)
	w.accept().expect(initialize)
}

func TestTheWholeTreeGoes(t *testing.T) {
	for name, end := range map[string]func(*world, *editor, *server){
		"stdin ends":     func(_ *world, e *editor, _ *server) { _ = e.out.Close() },
		"shim is killed": func(_ *world, e *editor, _ *server) { _ = e.shim.Process.Kill() },
		"server exits":   func(_ *world, _ *editor, s *server) { s.send("!exit") },
		"daemon stops":   func(w *world, _ *editor, _ *server) { w.run("daemon", "stop") },
		"server removed": func(w *world, _ *editor, _ *server) { w.run("remove", "s") },
		"all are killed": func(w *world, e *editor, _ *server) {
			must(w.T, e.shim.Process.Signal(syscall.SIGSTOP))
			w.killDaemon()
			_ = e.shim.Process.Kill()
			w.run("daemon", "start")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			e, s := w.open()
			grandchild := s.spawn()
			end(w, e, s)
			w.gone(s.PID)
			w.gone(grandchild)
		})
	}
}

func TestOneSessionsEndSparesAnother(t *testing.T) {
	w := newWorld(t)
	e1, s1 := w.open()
	e2, s2 := w.open("t")
	first, second := s1.spawn(), s2.spawn()
	_ = e1.out.Close()
	w.gone(first)
	e2.works(s2, "t")
	if !alive(second) {
		t.Error("the other session's process was ended too")
	}
}

func TestAnswersStillComeAfterStdinEnds(t *testing.T) {
	w := newWorld(t)
	e := w.connect()
	e.send(call(1, "t", modern))
	_ = e.out.Close()
	s := w.accept()
	s.answer("tools/list", page("", "t"))
	s.answer("tools/call", done)
	e.expect(result(1, done))
	must(t, e.shim.Wait())
}

func TestLastAnswersWaitForASlowClient(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	pass(e.peer, s.peer, call(2, "t"))
	must(t, e.shim.Process.Signal(syscall.SIGSTOP))
	large := result(1, `{"a":"`+strings.Repeat("a", 4<<20)+`"}`)
	s.send(large)
	time.Sleep(300 * time.Millisecond) // the daemon is now stuck on the first answer
	s.send(result(2, done), "!exit")
	w.gone(s.PID)
	time.Sleep(1500 * time.Millisecond) // longer than a dead server's pipe is waited on
	must(t, e.shim.Process.Signal(syscall.SIGCONT))
	e.expect(large)
	e.expect(result(2, done))
}

func TestAServerThatAsksAndNeverReadsIsEnded(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	const questions = 10
	for id := range questions {
		pass(s.peer, e.peer, request(id, "roots/list", ""))
	}
	must(t, syscall.Kill(s.PID, syscall.SIGSTOP))
	for id := range questions {
		e.send(result(id, `{"a":"`+strings.Repeat("a", limits.HeldBytes/16)+`"}`))
	}
	line := e.next()
	for field(line, "method") != "" {
		line = e.next()
	}
	w.isRefusal(line, 1, "outcome_unknown")
	w.contains(line, "stopped reading")
}
