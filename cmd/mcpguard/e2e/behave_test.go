//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// replaceDaemon kills it, and waits until the one shim has a session with the next.
func (w *world) replaceDaemon() {
	w.killDaemon()
	w.eventually("the session's return", func() bool { return len(w.status().Sessions) == 1 })
}

func TestAFlowMarkOutlivesTheDaemon(t *testing.T) {
	w := newWorld(t, `private = ["mail"]`, `untrusted = ["web"]`, `outbound = ["post"]`, `flow = "deny"`)
	e, s := w.open("mail", "web", "post")
	e.works(s, "mail")
	e.works(s, "web")
	w.contains(w.run("status"), "could be tricked", "private data (s)", "may have written (s)", "send data out (s)")
	w.replaceDaemon()
	e.send(call(1, "post"))
	w.contains(e.refusal(1, "flow"), `\"mail\" on s`, `\"web\" on s`, "mcpguard flow clear")

	agent := w.status().Flows[0].Agent
	for _, args := range [][]string{{"flow", "clear"}, {"flow", "clear", "nobody", "--yes"}} {
		if w.command(args...).Run() == nil || len(w.status().Flows) != 1 {
			t.Fatalf("%v cleared it", args)
		}
	}
	w.run("flow", "clear", agent, "--yes")
	e.send(call(2, "post"))
	w.resumed("mail", "web", "post").expect(call(2, "post"))
}

func TestAFlowNoticeEndsWithItsAgent(t *testing.T) {
	w := newWorld(t, `private = ["all"]`, `untrusted = ["all"]`, `outbound = ["all"]`)
	e, s := w.open("all")
	e.works(s, "all")
	w.contains(w.run("status"), "could be tricked")
	_ = e.out.Close()
	w.eventually("the notice to go", func() bool { return !strings.Contains(w.run("status"), "could be tricked") })
	if flows := w.status().Flows; len(flows) != 1 || !flows[0].Exposed() {
		t.Errorf("the mark went with the notice: %v", flows)
	}
}

func TestStatusShowsWorkThatWentOn(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("pay", "build")
	pass(e.peer, s.peer, call(1, "pay"))
	pass(e.peer, s.peer, cancel(1))
	s.send(result(1, done))
	w.outcomes("pay sent", "pay cancelled", "pay after_cancel")
	pass(e.peer, s.peer, call(2, "build", `"task":{}`))
	pass(s.peer, e.peer, result(2, `{"task":{"taskId":"job-7","status":"working"}}`))
	w.outcomes("pay sent", "pay cancelled", "pay after_cancel", "build sent", "build ok")
	w.contains(w.run("status"), "finished after cancel", "s pay", "not collected", "s build, job-7")
	_ = e.shim.Process.Kill()
	w.run("daemon", "stop")
	w.contains(w.run("status"), "stranded", "job-7")
}

func TestALazySessionReadsNoSecret(t *testing.T) {
	w := newWorld(t)
	reads := filepath.Join(w.user, "reads")
	w.writeConfig(`secrets.vault.command = ["sh", "-c", "echo read >> ` + reads + `; echo value"]` + "\n" +
		strings.Replace(w.puppetTable("s"), `start = "eager"`, `env = { A = "${secret:vault}", B = "${secret:stored}" }`, 1))
	w.setSecret("stored")
	first, s := w.open("t")
	first.works(s, "t") // by when the record is written
	_ = first.shim.Process.Kill()
	w.run("daemon", "stop")
	must(t, os.Remove(reads))

	lazily := func() *editor {
		e := w.connect(func(shim *exec.Cmd) { shim.Env = append(shim.Env, "TERM_SESSION_ID=another") })
		e.send(initialize, initialized, request(1, "tools/list", ""), request(2, "ping", ""))
		return e
	}
	e := lazily()
	for _, want := range []string{result(`"i"`, welcome), result(1, page("", "t")), result(2, "{}")} {
		e.expect(want)
	}
	if _, err := os.Stat(reads); err == nil || w.status().Sessions[0].PID != 0 {
		t.Fatal("a secret was read, or the server started")
	}
	w.replaceDaemon() // the next one knows that the list came from a record
	e.send(call(3, "t"))
	s = w.resumed("t", "new")
	s.expect(call(3, "t"))
	w.contains(w.read(reads), "read")
	_ = e.shim.Process.Kill()
	w.run("daemon", "stop")

	w.setSecret("stored")
	lazily()
	w.accept().expect(initialize)
}

func TestAnAnswerToAClosedStreamIsKeptForTheRetry(t *testing.T) {
	w := newWorld(t)
	c, s := w.newToken().greet("pay")
	// Nothing shows when the daemon has noticed the hang-up, so each try gives it longer.
	for pause := 50 * time.Millisecond; pause < patience; pause *= 4 {
		pay := call(1, "pay", fmt.Sprintf(`"arguments":{"n":%d}`, pause))
		dropped := c.post(pay)
		s.expect(pay)
		dropped.hangUp()
		time.Sleep(pause)
		s.send(result(1, done))
		w.eventually("the answer", func() bool { return w.status().Sessions[0].InFlight == 0 })
		retry := c.post(pay)
		var ranAgain bool
		w.eventually("the retry's fate", func() bool {
			ranAgain = len(s.lines) > 0
			return ranAgain || strings.Contains(w.run("log", "--json"), `"joined"`)
		})
		if !ranAgain {
			w.contains(retry.next(), "done", "late result")
			return
		}
		s.answer("tools/call", done)
		retry.next()
	}
	t.Error("the call ran twice each time")
}
