//go:build unix

package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestALegacyRemoteSession(t *testing.T) {
	w := newWorld(t)
	token := w.setSecret("tok")
	e, f := w.remote(`headers = { Authorization = "Bearer ${secret:tok}" }`)
	e.send(request(0, "server/discover", modern))
	f.post("server/discover").reply(400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Server not initialized"}}`)
	e.expect(`{"jsonrpc":"2.0","id":0,"error":{"code":-32000,"message":"Server not initialized"}}`)
	e.shake(f)
	f.next(f.gets).has("Mcp-Session-Id", "one").stream().event(notification("notifications/message", ""))
	e.take("notifications/message")

	e.send(call(1, "hidden"), call(2, "t"))
	e.refusal(1, "unlisted")
	h := f.post("tools/call").has("Authorization", "Bearer "+token, "Mcp-Method", "").stream()
	if h.body != call(2, "t") {
		t.Errorf("the server got %s", h.body)
	}
	h.write(": comment\r\nid: 7\rretry: 10\r\ndata: {\"jsonrpc\":\"2.0\",\ndata:\"id\":2,\"method\":\"roots/list\"}\r\n\r\n")
	e.expect(`{"jsonrpc":"2.0", "id":2,"method":"roots/list"}`)
	e.send(result(2, "{}"))
	f.next(f.posts).reply(202, "")
	h.end()
	f.next(f.gets).has("Last-Event-Id", "7").stream().event(result(2, `{"echo":"`+token+`"}`))
	w.contains(e.next(), `"id":2`, "masked secret:tok")

	e.send(call(3, "t"))
	h = f.post("tools/call")
	e.send(cancel(3))
	f.post("notifications/cancelled").reply(202, "")
	h.answer(done)
	w.outcomes("hidden refused unlisted", "t sent", "t ok", "t sent", "t cancelled", "t after_cancel")
	_ = e.out.Close()
	f.next(f.deletes).has("Mcp-Session-Id", "one")
	w.inNoFile(token)
}

func TestAForgottenSessionIsReopenedOnce(t *testing.T) {
	w := newWorld(t)
	e, f := w.remote("")
	e.shake(f)
	e.send(request(1, "resources/subscribe", `"uri":"a"`))
	f.post("resources/subscribe").answer("{}")
	e.expect(result(1, "{}"))
	reopened := func(session string) (again *hit) {
		f.greet(session)
		for range 3 {
			if h := f.next(f.posts).has("Mcp-Session-Id", session); field(h.body, "method") == `"tools/call"` {
				again = h
			} else if field(h.body, "method") == `"tools/list"` {
				h.answer(page("", "t"))
			} else {
				w.contains(h.body, "resources/subscribe")
				h.answer("{}")
			}
		}
		return again
	}
	e.send(call(2, "t"))
	f.post("tools/call").reply(404, "")
	reopened("two").answer(done)
	e.expect(result(2, done))

	e.send(call(3, "t"))
	f.post("tools/call").reply(400, `{"error":"Bad Request: No valid session ID provided"}`)
	reopened("three").reply(404, "")
	e.refusal(3, "unavailable")
	w.outcomes("t sent", "t ok", "t sent", "t refused unavailable")
}

func TestAModernRemoteServer(t *testing.T) {
	w := newWorld(t)
	e, f := w.remote(`new_tools = "allow"`)
	tool := func(name, kind, header string) string {
		return fmt.Sprintf(`{"name":%q,"inputSchema":{"properties":{"a":{"type":%q,"x-mcp-header":%q}}}}`, name, kind, header)
	}
	list := func(tools ...string) string { return `{"tools":[` + strings.Join(tools, ",") + `],"ttlMs":0}` }
	e.send(request(1, "tools/list", modern))
	f.post("tools/list").has("Mcp-Method", "tools/list", "Mcp-Protocol-Version", "2026-07-28").stream().
		event(notification("notifications/message", "")).event(result(1, list(tool("bad", "number", "A"), tool("gööd", "string", "A"))))
	e.take("notifications/message")
	e.expect(result(1, list(tool("gööd", "string", "A"))))
	e.send(call(2, "bad", modern))
	e.refusal(2, "unlisted")

	// The schema changes behind the client's back.
	line := call(3, "gööd", modern, `"arguments":{"a":"x\r\nEvil: 1"}`)
	const encoded = "=?base64?eA0KRXZpbDogMQ==?="
	e.send(line)
	f.post("tools/call").has("Mcp-Name", "=?base64?Z8O2w7Zk?=", "Mcp-Param-A", encoded, "Evil", "").
		reply(400, `{"jsonrpc":"2.0","id":3,"error":{"code":-32020,"message":"mismatch"}}`)
	f.post("tools/list").answer(list(tool("gööd", "string", "B"), tool("added", "string", "A")))
	h := f.post("tools/call").has("Mcp-Param-A", "", "Mcp-Param-B", encoded).stream()
	e.send(call(4, "added", modern), cancel(3))
	e.refusal(4, "unlisted")
	h.hungUp()

	const unsupported = `{"jsonrpc":"2.0","id":5,"error":{"code":-32022,"message":"no","data":{"supported":["2027-01-01"]}}}`
	e.send(request(5, "server/discover", modern))
	f.post("server/discover").reply(400, unsupported)
	e.expect(unsupported)

	const meta = `"_meta":{"io.modelcontextprotocol/subscriptionId":6}`
	acknowledged, changed := notification("notifications/subscriptions/acknowledged", meta), notification("notifications/tools/list_changed", meta)
	e.send(request(6, "subscriptions/listen", modern))
	f.post("subscriptions/listen").stream().event(acknowledged).end()
	f.post("subscriptions/listen").stream().event(acknowledged).event(changed)
	e.expect(acknowledged)
	e.expect(changed)
}

func TestTheOldSSETransport(t *testing.T) {
	w := newWorld(t)
	e, f := w.remote("")
	open := func() *hit {
		f.post("initialize").reply(405, "")
		stream := f.next(f.gets).stream().write("event: endpoint\ndata: /messages?session=1\n\n")
		h := f.post("initialize")
		if h.reply(202, ""); h.r.URL.String() != "/messages?session=1" {
			t.Errorf("posted to %s", h.r.URL)
		}
		stream.event(result(field(h.body, "id"), welcome))
		return stream
	}
	e.send(initialize)
	stream := open()
	e.expect(result(`"i"`, welcome))
	e.send(request(1, "resources/read", ""))
	f.post("resources/read").reply(202, "")
	stream.end()
	e.refusal(1, "outcome_unknown")

	e.send(request(2, "resources/read", ""))
	stream = open()
	f.post("resources/read").reply(202, "")
	stream.event(result(2, "{}"))
	e.expect(result(2, "{}"))
}

func TestACredentialStaysAtItsOrigin(t *testing.T) {
	w := newWorld(t)
	key := w.setSecret("key")
	f, elsewhere := w.newFarSide(), w.newFarSide()
	f.Start()
	elsewhere.Start()
	w.writeConfig(fmt.Sprintf("[servers.s]\nurl = \"%s/${secret:key}\"\nheaders = { X-Api-Key = \"${secret:key}\" }", f.URL))
	e := w.connect()
	for _, status := range []int{301, 302, 307, 308} {
		e.send(initialize)
		f.post("initialize").reply(status, "", "Location", elsewhere.URL+"/mcp")
		w.contains(e.refusal(`"i"`, "unavailable"), "redirects to "+elsewhere.URL)
	}
	e.send(initialize)
	f.post("initialize").reply(404, "")
	f.next(f.gets).stream().write("event: endpoint\ndata: " + elsewhere.URL + "/messages\n\n")
	w.contains(e.refusal(`"i"`, "unavailable"), "another origin")
	e.send(initialize)
	f.post("initialize").reply(401, "", "Www-Authenticate", `Bearer resource_metadata="`+elsewhere.URL+`/metadata"`)
	w.contains(e.refusal(`"i"`, "unavailable"), "header")

	e.send(initialize)
	f.post("initialize").reply(307, "", "Location", "/moved")
	f.post("initialize").has("X-Api-Key", key).answer(welcome)
	e.expect(result(`"i"`, welcome))
	if got := len(elsewhere.posts) + len(elsewhere.gets); got != 0 {
		t.Errorf("the other origin got %d requests", got)
	}
	w.inNoFile(key)
}

func TestABadRemoteServerCostsOneRequest(t *testing.T) {
	endless := func(h *hit) {
		h.acts <- func(out http.ResponseWriter) {
			piece := strings.Repeat("a", 1<<20)
			for sent := 0; sent < 200; sent++ {
				if _, err := io.WriteString(out, piece); err != nil {
					return
				}
			}
			t.Error("200 MiB of one message were read")
		}
	}
	w := newWorld(t)
	e, f := w.remote("")
	e.shake(f)
	for n, c := range []struct {
		misbehave    func(*hit)
		reason, says string
	}{
		{func(h *hit) { h.reply(200, "<html>", "Content-Type", "text/html") }, "outcome_unknown", "text/html"},
		{func(h *hit) { h.reply(200, "<html>") }, "outcome_unknown", "without an answer"},
		{func(h *hit) { h.reply(502, "<html>") }, "outcome_unknown", "502 Bad Gateway"},
		{func(h *hit) { h.reply(303, "", "Location", "/result") }, "outcome_unknown", "HTTP 303"},
		{func(h *hit) { h.reply(408, "") }, "outcome_unknown", "408"},
		{func(h *hit) { h.reply(307, "", "Location", "/path/%zz") }, "outcome_unknown", "that is no URL"},
		{func(h *hit) { h.reply(200, "[["+result(1, done)+"]]") }, "outcome_unknown", "without an answer"},
		{func(h *hit) { h.reply(429, "") }, "unavailable", "429"},
		{func(h *hit) { h.stream().write("data: {").end() }, "outcome_unknown", "without an answer"},
		{func(h *hit) { h.acts <- func(http.ResponseWriter) { panic(http.ErrAbortHandler) } }, "outcome_unknown", "broke off"},
		{func(h *hit) { endless(h.stream().write("data: ")) }, "too_large", "64 MiB"},
		{func(h *hit) { endless(h.begin(200, "Content-Type", "application/json")) }, "too_large", "64 MiB"},
	} {
		e.send(call(1, "t", fmt.Sprintf(`"arguments":{"n":%d}`, n)))
		c.misbehave(f.post("tools/call"))
		w.contains(e.refusal(1, c.reason), c.says)
		e.send(call(2, "t"))
		f.post("tools/call").answer(done)
		e.expect(result(2, done))
	}
	_ = f.Listener.Close()
	f.CloseClientConnections()
	w.eventually("a refused connection", func() bool {
		e.send(call(3, "t"))
		return strings.Contains(e.next(), "cannot be reached") // the first may meet a connection as it closes
	})
	w.contains(w.run("status"), "Needs you", "cannot be reached")
}

func TestProxyAndCAVariablesAreTheEditors(t *testing.T) {
	w := newWorld(t)
	with := func(variable string) *editor {
		e := w.connect(func(shim *exec.Cmd) { shim.Env = append(shim.Env, variable) })
		e.send(initialize)
		return e
	}
	f := w.newFarSide()
	f.StartTLS()
	w.writeConfig(fmt.Sprintf("[servers.s]\nurl = %q", f.URL))
	must(t, os.WriteFile(w.user+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.Certificate().Raw}), 0o600))
	e := with("NODE_EXTRA_CA_CERTS=" + w.user + "/ca.pem")
	f.post("initialize").answer(welcome)
	e.expect(result(`"i"`, welcome))
	w.contains(with("A=1").refusal(`"i"`, "unavailable"), "not trusted", "SSL_CERT_FILE")

	// The name is never resolved: only the proxy is dialled.
	proxy := w.newFarSide()
	proxy.Start()
	if out, err := w.command("add", "plain", "--url", "http://mcp.invalid/mcp").CombinedOutput(); err == nil || !strings.Contains(string(out), "insecure_http") {
		t.Errorf("plain http was accepted: %s", out)
	}
	_ = e.shim.Process.Kill()
	w.eventually("its session's end", func() bool { return len(w.status().Sessions) == 1 })
	w.run("remove", "s")
	w.run("add", "s", "--url", "http://mcp.invalid/mcp", "--insecure-http")
	e = with("http_proxy=" + proxy.URL)
	h := proxy.post("initialize")
	if h.answer(welcome); h.r.Host != "mcp.invalid" {
		t.Errorf("the proxy was asked for %s", h.r.Host)
	}
	e.expect(result(`"i"`, welcome))
}

func TestACallsOwnErrorIsNoForgottenSession(t *testing.T) {
	w := newWorld(t)
	e, f := w.remote("")
	e.shake(f)
	for _, status := range []int{400, 404} {
		const own = `{"jsonrpc":"2.0","id":1,"error":{"code":-32002,"message":"checkout session not found"}}`
		e.send(call(1, "t"))
		f.post("tools/call").reply(status, own)
		e.expect(own)
	}
}

func TestAForgottenSessionDoesNotWaitForASlowCall(t *testing.T) {
	w := newWorld(t)
	e, f := w.remote("")
	e.shake(f)
	e.send(call(1, "t"))
	f.post("tools/call").stream()
	e.send(call(2, "t"))
	f.post("tools/call").reply(404, "")
	e.refusal(1, "outcome_unknown")
	f.greet("two")
	f.post("tools/list").answer(page("", "t"))
	f.post("tools/call").answer(done)
	e.expect(result(2, done))
}

func TestAServerMayPingInTheHandshakeAndPollInACall(t *testing.T) {
	w := newWorld(t)
	e, f := w.remote("")
	e.send(initialize)
	h := f.post("initialize").stream().event(request(1, "ping", ""))
	e.take("ping")
	e.send(result(1, "{}"))
	f.next(f.posts).reply(503, "")
	w.eventually("the report", func() bool { return strings.Contains(e.stderr.String(), "was not delivered") })
	h.event(result(`"i"`, welcome))
	e.expect(result(`"i"`, welcome))

	e.send(request(2, "resources/read", ""))
	f.post("resources/read").stream().write("id: 1\nretry: 1\ndata:\n\n").end()
	for range 5 {
		f.next(f.gets).has("Last-Event-Id", "1").stream().end()
	}
	f.next(f.gets).stream().event(result(2, "{}"))
	e.expect(result(2, "{}"))
}

func TestAStreamThatCannotResumeKeepsItsSession(t *testing.T) {
	w := newWorld(t)
	e, f := w.remote("")
	e.shake(f)
	f.next(f.gets).stream().write("id: 1\nretry: 1\ndata:\n\n").end()
	f.next(f.gets).has("Last-Event-Id", "1").reply(400, "")
	f.next(f.gets).has("Last-Event-Id", "", "Mcp-Session-Id", "one")
}
