//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
)

// collector notes each export with its Authorization header. One that hangs never answers.
func (w *world) collector(hangs bool) (url string, got *lockedBuffer) {
	got = new(lockedBuffer)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(got, r.Header.Get("Authorization"), string(body))
		if hangs {
			<-r.Context().Done()
		}
	}))
	w.Cleanup(func() {
		_ = w.command("daemon", "stop").Run()
		server.Close()
	})
	return server.URL, got
}

// traced makes a whole call, and returns the traceparent that the server was given.
func (e *editor) traced(s *server, id int, tool string) string {
	e.w.Helper()
	e.send(call(id, tool, fmt.Sprintf(`"arguments":{"confidential":%d}`, id)))
	sent := s.answer("tools/call", done)
	e.expect(result(id, done))
	return strings.Trim(field(sent, "params", "_meta", "traceparent"), `"`)
}

func TestTracesFollowTheConfig(t *testing.T) {
	w := newWorld(t)
	url, got := w.collector(false)
	e := w.connect(func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+url) })
	s := w.accept()
	pass(e.peer, s.peer, initialize)
	pass(s.peer, e.peer, result(`"i"`, welcome))
	e.list(s, "", page("", "before", "during", "last"))
	e.works(s, "before") // byte for byte
	w.outcomes("before sent", "before ok")

	secret := w.setSecret("team")
	w.configure("[otel]", fmt.Sprintf("endpoint = %q", url), "logs = true", `headers = { Authorization = "Bearer ${secret:team}" }`)
	id, parent := 0, ""
	w.eventually("a traceparent", func() bool {
		id++
		parent = e.traced(s, id, "during")
		return parent != ""
	})
	w.eventually("the span and the records", func() bool {
		return strings.Contains(got.String(), `"spanId":"`+parent[36:52]) && strings.Contains(got.String(), "s during ok")
	})
	w.contains(got.String(), "Bearer "+secret, "test-editor", "2025-06-18")

	// The collector's secret is now masked like any other.
	e.send(call(`"m"`, "last"))
	s.answer("tools/call", `{"content":[{"type":"text","text":"`+secret+`"}]}`)
	w.contains(e.next(), "masked secret:team")
	w.run("daemon", "stop")
	w.eventually("the last span", func() bool { return strings.Contains(got.String(), "tools/call last") })
	if all := got.String(); strings.Contains(all, "before") || strings.Contains(all, "confidential") {
		t.Errorf("the collector got\n%s", all)
	}
	w.inNoFile(secret)
}

func TestCallsPassAHangingCollector(t *testing.T) {
	w := newWorld(t)
	url, got := w.collector(true)
	w.configure("[otel]", fmt.Sprintf("endpoint = %q", url), "logs = true")
	e, s := w.open("get")
	e.traced(s, 0, "get")
	w.eventually("an export", func() bool { return got.String() != "" })
	for id := 1; id < 800; id++ { // three items each, which is more than the queue holds
		e.traced(s, id, "get")
	}
	w.contains(fmt.Sprint(w.status().Needs), "traces", "dropped")
}

func TestEveryEndingHasItsSpan(t *testing.T) {
	w := newWorld(t)
	url, got := w.collector(false)
	w.configure("[otel]", fmt.Sprintf("endpoint = %q", url))
	e, s := w.open("fails", "stopped", "lost")
	e.send(call(1, "fails"))
	s.send(`{"jsonrpc":"2.0","id":` + field(s.take("tools/call"), "id") + `,"error":{"code":-32603,"message":"confidential"}}`)
	e.next()
	e.send(call(2, "stopped"))
	s.take("tools/call")
	e.send(cancel(2), call(3, "lost"))
	s.take("notifications/cancelled")
	s.take("tools/call")
	must(t, s.out.Close())
	e.refusal(3, "outcome_unknown")
	w.eventually("three spans", func() bool { return strings.Count(got.String(), `"spanId"`) == 3 })
	for _, kind := range []string{"-32603", "cancelled", "outcome_unknown"} {
		w.contains(got.String(), `"error.type","value":{"stringValue":"`+kind)
	}
	if strings.Contains(got.String(), "confidential") {
		t.Errorf("the collector got\n%s", got)
	}
}

func TestHidingUnusedToolsReachesTheSession(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("used", "idle", "*")
	e.works(s, "used")
	w.outcomes("used sent", "used ok")
	w.contains(w.run("tools", "--unused", "--hide"), "Hid 1 tool", `"*" of s is left alone`, "less than a week")
	e.take("notifications/tools/list_changed")
	e.send(request(`"l"`, "tools/list", ""))
	s.answer("tools/list", page("", "used", "idle", "*"))
	e.expect(result(`"l"`, page("", "used", "*")))
	e.send(call(1, "idle"))
	e.refusal(1, "unlisted")
	e.works(s, "used")
}

// Each try has a traceparent of its own, which must not make it another call.
func TestApprovalHoldsForATracedRetry(t *testing.T) {
	w := newWorld(t)
	url, _ := w.collector(false)
	w.configure(`ask = ["put"]`, "[otel]", fmt.Sprintf("endpoint = %q", url))
	e, s := w.open("put")
	e.send(call(1, "put", `"arguments":{"confidential":2}`))
	w.eventually("the question", func() bool { return len(w.status().Waiting) == 1 })
	id := w.status().Waiting[0].ID
	e.send(cancel(1), call(2, "put", `"arguments":{"confidential":2}`))
	w.outcomes("put cancelled")
	w.run("approve", id, "--yes")
	w.contains(s.answer("tools/call", done), `"traceparent":"00-`)
	e.expect(result(2, done))
}
