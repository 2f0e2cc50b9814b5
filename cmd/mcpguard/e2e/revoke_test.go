//go:build unix

package e2e

import (
	"os"
	"strings"
	"sync"
	"testing"
)

func TestARevokedToolIsRefusedWhateverTheEditorHasCached(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t", "other")
	pass(e.peer, s.peer, call(1, "t"))
	pass(e.peer, s.peer, call(2, "other"))
	w.run("revoke", "s", "t")
	if got := field(s.take("notifications/cancelled"), "params", "requestId"); got != "1" {
		t.Errorf("cancelled %s", got)
	}
	e.take("notifications/tools/list_changed")
	w.contains(e.refusal(1, "revoked"), "may or may not have run", "final", `"retryable":false`)
	pass(s.peer, e.peer, result(2, done))
	e.send(call(3, "t"))
	w.contains(e.refusal(3, "revoked"), "did not run")
	e.served(s, "tools/list", page("", "t", "other"), page("", "other"))

	if out, err := w.command("restore", "s", "t").CombinedOutput(); err == nil || !strings.Contains(string(out), "--yes") {
		t.Errorf("restore did not ask: %s", out)
	}
	w.run("restore", "s", "t", "--yes")
	e.take("notifications/tools/list_changed")
	e.list(s, "", page("", "t", "other"))
	e.works(s, "t")
}

func TestTakingAServerAwayActsAtOnce(t *testing.T) {
	for _, command := range []string{"revoke s", "revoke --all", "remove s", "secret rm tok"} {
		t.Run(command, func(t *testing.T) {
			w := newWorld(t, `env = { TOKEN = "${secret:tok}" }`)
			w.setSecret("tok")
			e, s := w.open("t")
			pass(e.peer, s.peer, call(1, "t"))
			if w.run(strings.Fields(command)...); alive(s.PID) {
				t.Error("it returned before the server had ended")
			}
			e.refusal(1, "revoked")
			e.send(call(2, "t"))
			e.refusal(2, map[bool]string{false: "revoked", true: "unavailable"}[command == "secret rm tok"])
		})
	}
}

func TestRevocationSurvivesARestartAndDamage(t *testing.T) {
	w := newWorld(t)
	e, _ := w.open("t")
	w.run("revoke", "s")
	w.run("revoke", "--all")
	w.killDaemon()
	w.contains(w.run("status"), "emergency stop", "revoked")
	w.contains(w.run("restore", "--all", "--yes"), "Still revoked: the server s")
	e.send(call(1, "t"))
	e.refusal(1, "revoked")

	w.run("daemon", "stop")
	must(t, os.WriteFile(w.home+"/state/revoked.json", nil, 0o600))
	e.send(call(2, "t"))
	e.refusal(2, "revoked")
	w.run("restore", "--all", "--yes")
	e.send(call(3, "t"))
	w.resumed("t").expect(call(3, "t"))
}

func TestNoCallOfFiftySessionsPassesARevocation(t *testing.T) {
	for _, command := range []string{"revoke s", "revoke s t"} {
		t.Run(command, func(t *testing.T) {
			w := newWorld(t)
			var (
				mu            sync.Mutex
				revoked       bool
				before, after int
				work          sync.WaitGroup
			)
			var editors []*editor
			var servers []*server
			for range 50 {
				e, s := w.open("t")
				editors, servers = append(editors, e), append(servers, s)
			}
			for i, e := range editors {
				go func() {
					for line := range servers[i].lines {
						mu.Lock()
						if strings.Contains(line, `"after":true`) {
							after++
						} else {
							before++
						}
						mu.Unlock()
						_, _ = servers[i].out.Write([]byte(result(field(line, "id"), done) + "\n"))
					}
				}()
				work.Go(func() {
					for id, late := 0, 0; late < 5 && id < 100_000; id++ {
						mu.Lock()
						arguments := `"arguments":{"after":false}`
						if revoked {
							arguments, late = `"arguments":{"after":true}`, late+1
						}
						mu.Unlock()
						_, _ = e.out.Write([]byte(call(id, "t", arguments) + "\n"))
						for line := range e.lines {
							if field(line, "id") != "" {
								if late > 0 && !strings.Contains(line, `"reason":"revoked"`) {
									t.Errorf("after the revocation: %s", line)
								}
								break
							}
						}
					}
				})
			}
			w.eventually("calls to flow", func() bool {
				mu.Lock()
				defer mu.Unlock()
				return before > 200
			})
			w.run(strings.Fields(command)...)
			mu.Lock()
			revoked = true
			mu.Unlock()
			work.Wait()
			w.run("daemon", "stop")
			mu.Lock()
			defer mu.Unlock()
			if after > 0 {
				t.Errorf("%d calls got through", after)
			}
			// The log is written as a call leaves, so it also shows those that were only on their way.
			if _, since, found := strings.Cut(w.run("log", "--json"), `"event":"revoked"`); !found || strings.Contains(since, `"outcome":"sent"`) {
				t.Error("a call was sent after the revocation was recorded")
			}
		})
	}
}

func TestHiddenToolsAndRules(t *testing.T) {
	w := newWorld(t, `hide = ["delete_*"]`, `[[servers.s.rules]]`, `tool = "query"`, `arg = "sql"`, `sql = "read-only"`,
		`[[servers.s.rules]]`, `tool = "read"`, `arg = "path"`, `under = ["${cwd}/project"]`, `[[servers.s.rules]]`, `tool = "raed"`, `arg = "a"`, `only = ["b"]`)
	must(t, os.MkdirAll(w.user+"/project", 0o700))
	must(t, os.Symlink(w.user, w.user+"/project/out"))
	query, read := `{"name":"query","inputSchema":{"properties":{"sql":{}}}}`, `{"name":"read","inputSchema":{"properties":{"path":{}}}}`
	e, s := w.open()
	e.served(s, "tools/list", tools(query, `{"name":"delete_repo"}`, read), tools(query, read))
	for line, reason := range map[string]string{
		call(1, "delete_repo"): "unlisted",
		call(1, "query", `"arguments":{"sql":"WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d"}`): "rule",
		call(1, "query", `"arguments":{}`):                                       "rule",
		call(1, "query", `"arguments":{"sql":"SELECT 1","SQL":"DROP TABLE t"}`):  "rule",
		call(1, "read", `"arguments":{"path":"`+w.user+`/project/out/.ssh/id"}`): "rule",
	} {
		e.send(line)
		e.refusal(1, reason)
	}
	pass(e.peer, s.peer, call(2, "query", `"arguments":{"sql":"SELECT 1"}`))
	pass(e.peer, s.peer, call(3, "read", `"arguments":{"path":"~/project/new/file"}`))
	w.contains(w.run("status"), "raed")

	w.configure(`allow = ["delete_*"]`)
	e.take("notifications/tools/list_changed")
	e.send(call(4, "read"))
	e.refusal(4, "unlisted")
}
