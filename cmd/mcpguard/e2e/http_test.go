//go:build unix

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func TestALegacyHTTPSession(t *testing.T) {
	w := newWorld(t)
	token := w.newToken()
	c, s := token.greet("t")
	c.post(call(1, "hidden")).status(200).refusal(1, "unlisted")
	c.post(`{"jsonrpc":`).status(400)
	c.post(call(1, "t"), "Mcp-Protocol-Version: 1999-01-01").status(400)
	token.post(call(1, "t")).status(400)
	c.post(call(1, "t"), "Mcp-Session-Id: ../unknown").status(404)
	w.newToken().post(call(1, "t"), "Mcp-Session-Id: "+c.session).status(404)

	// What comes with no stream open waits for the GET.
	changed := notification("notifications/tools/list_changed", "")
	s.send(request(9, "roots/list", ""))
	get := c.do(http.MethodGet, "").status(200)
	get.expect(request(9, "roots/list", ""))
	c.post(result(9, "{}")).status(202)
	s.expect(result(9, "{}"))

	r := c.post("{\n\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"tools/call\",\"params\":{\"name\":\"t\"}}\n")
	s.expect(`{ "jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"t"}}`)
	pass(s.peer, get.peer, changed)
	pass(s.peer, r.peer, notification("notifications/message", `"data":1`))
	pass(s.peer, r.peer, request(2, "sampling/createMessage", ""))
	c.post(result(2, "{}")).status(202)
	s.expect(result(2, "{}"))
	pass(s.peer, r.peer, result(2, done))
	r.ends()

	// Hanging up is no cancellation here; a notification is.
	dropped := c.post(call(3, "t", `"arguments":{"n":3}`))
	s.expect(call(3, "t", `"arguments":{"n":3}`))
	dropped.hangUp()
	r = c.post(call(4, "t", `"arguments":{"n":4}`))
	s.expect(call(4, "t", `"arguments":{"n":4}`))
	c.post(cancel(4)).status(202)
	s.expect(cancel(4))
	r.ends()

	r = c.post("[" + call(5, "hidden") + "," + call(6, "t") + "]")
	s.answer("tools/call", done)
	w.contains(r.next(), "unlisted", result(6, done))

	c.do(http.MethodDelete, "").status(200)
	get.ends()
	w.gone(s.PID)
	c.post(call(7, "t")).status(404)
}

func TestEachHTTPSessionHasItsOwnListAndProcess(t *testing.T) {
	w := newWorld(t)
	token := w.newToken()
	s := token.discover(page("", "own"))
	one, s1 := token.greet("one")
	two, s2 := token.greet("two")
	one.post(call(1, "two")).refusal(1, "unlisted")
	token.post(call(1, "one", modern)).refusal(1, "unlisted")
	one.exchange(s1, call(1, "one"), done)
	two.exchange(s2, call(1, "two"), done)
	token.exchange(s, call(1, "own", modern), done)
}

func TestAbandonedSessionsLeaveNoChildren(t *testing.T) {
	w := newWorld(t)
	token := w.newToken()
	busy, working := token.greet("t")
	open := busy.post(call(1, "t"))
	working.take("tools/call")
	first, s := token.greet()
	pids := []int{s.PID}
	for len(pids) < 200 {
		_, s = token.greet()
		pids = append(pids, s.PID)
	}
	kept := len(pids) - (limits.TokenSessions - 1)
	for i, pid := range pids {
		if alive(pid) != (i >= kept) {
			t.Fatalf("process %d of %d: alive is %v", i, len(pids), alive(pid))
		}
	}
	first.post(call(1, "t")).status(404)
	pass(working.peer, open.peer, result(1, done))
	w.run("token", "revoke", token.ID)
	for _, pid := range pids {
		w.gone(pid)
	}
}

func TestAFailedHandshakeLeavesNoSession(t *testing.T) {
	w := newWorld(t)
	r := w.newToken().post(initialize)
	s := w.accept()
	s.take("initialize")
	pass(s.peer, r.peer, `{"jsonrpc":"2.0","id":"i","error":{"code":-32602,"message":"no"}}`)
	if id := r.status(200).head.Header.Get("Mcp-Session-Id"); id != "" {
		t.Errorf("got the session %s", id)
	}
	w.gone(s.PID)
}

func TestRequestsThatShareAnIDGetTheirOwnAnswers(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	s := c.discover(page("", "t"))
	line := call(1, "t", strings.Replace(modern, "{", `{"progressToken":1,`, 1))
	progress := func(token, value string) string {
		return notification("notifications/progress", `"progressToken":`+token+`,"progress":`+value)
	}
	first := c.post(line)
	s.expect(line)
	second := c.post(line)
	renamed := s.take("tools/call")
	third := c.post(line)
	abandoned := field(s.take("tools/call"), "id")

	third.hangUp()
	if got := field(s.take("notifications/cancelled"), "params", "requestId"); got != abandoned {
		t.Fatalf("cancelled %s in place of %s", got, abandoned)
	}
	s.send(progress(field(renamed, "params", "_meta", "progressToken"), "2"), progress("1", "1"))
	s.send(result(field(renamed, "id"), `{"for":2}`), result(1, `{"for":1}`))
	first.expect(progress("1", "1"))
	first.expect(result(1, `{"for":1}`))
	second.expect(progress("1", "2"))
	second.expect(result(1, `{"for":2}`))
}

func TestSubscriptionsThatShareAnIDStayApart(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	s := c.discover(page("", "t"))
	event := func(method, id string) string {
		return notification("notifications/"+method, `"_meta":{"io.modelcontextprotocol/subscriptionId":`+id+`}`)
	}
	var streams []*response
	var ids []string
	for range 2 {
		streams = append(streams, c.post(request(1, "subscriptions/listen", modern+`,"notifications":{}`)))
		ids = append(ids, field(s.take("subscriptions/listen"), "id"))
	}
	for i, kind := range []string{"tools", "prompts"} {
		s.send(event("subscriptions/acknowledged", ids[i]), event(kind+"/list_changed", ids[i]))
		streams[i].expect(event("subscriptions/acknowledged", "1"))
		streams[i].expect(event(kind+"/list_changed", "1"))
	}
	s.send(cancel(ids[1]))
	streams[1].expect(cancel(1))
	streams[1].ends()
	streams[0].hangUp()
	if got := field(s.take("notifications/cancelled"), "params", "requestId"); got != ids[0] {
		t.Errorf("cancelled %s", got)
	}
}

func TestModernHeadersMustMatchTheBody(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	s := c.discover(`{"tools":[{"name":"t"},{"name":"other"},{"name":"sql","inputSchema":{"properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]}`)
	plain, bound := call(1, "t", modern), call(1, "sql", modern, `"arguments":{"region":"Zürich"}`)
	for header, line := range map[string]string{
		"Mcp-Name: other": plain, "Mcp-Name:": plain, "Mcp-Method: tools/list": plain, "Mcp-Method:": plain,
		"Mcp-Protocol-Version: 2025-11-25": plain, "Mcp-Protocol-Version:": plain, "Mcp-Name: =?base64?!?=": plain,
		"Mcp-Param-Region:": bound, "Mcp-Param-Region: Bern": bound, "Mcp-Param-Region: Zürich": bound,
		"Mcp-Param-Region: absent": call(1, "sql", modern),
	} {
		w.contains(c.post(line, header).status(400).refusal(1, "malformed"), "-32020")
	}
	w.contains(c.post(request(1, "tools/list", ""), "Mcp-Protocol-Version: 2026-07-28").status(400).next(), "-32602")
	c.post("["+plain+"]", "Mcp-Protocol-Version: 2026-07-28").status(400)
	c.do(http.MethodGet, "").status(405)
	c.exchange(s, call(2, "t", modern), done, "Mcp-Name: =?base64?dA==?=", "Mcp-Session-Id: ignored")
	c.exchange(s, bound, done, "Mcp-Param-Region: =?base64?WsO8cmljaA==?=")
}

func TestAModernServersErrorsGetTheirStatus(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	s := c.discover(page("", "t"))
	for code, status := range map[string]int{"-32601": 404, "-32022": 400, "-32021": 400, "-32602": 200, "-32603": 200} {
		r := c.post(request(1, "some/method", modern))
		s.take("some/method")
		pass(s.peer, r.peer, `{"jsonrpc":"2.0","id":1,"error":{"code":`+code+`,"message":"no"}}`)
		r.status(status)
	}
}

func TestAModernCallerCannotCancelOrHearAnother(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	s := c.discover(page("", "t"))
	open := c.post(call(1, "t", modern))
	s.take("tools/call")
	c.post(cancel(1), "Mcp-Protocol-Version: 2026-07-28").status(202)
	c.exchange(s, call(2, "t", strings.Replace(modern, "{", `{"progressToken":7,`, 1)), done)
	s.send(notification("notifications/progress", `"progressToken":7,"progress":1`))
	pass(s.peer, open.peer, result(1, done))
}

func TestAServerIsModernUntilItsLaunchChanges(t *testing.T) {
	w := newWorld(t)
	c := w.newToken()
	s := c.discover(page("", "t"))
	r := c.post(request(5, "server/discover", modern))
	s.take("server/discover")
	pass(s.peer, r.peer, `{"jsonrpc":"2.0","id":5,"error":{"code":-32602,"message":"no"}}`)
	w.configure(`list = "strict"`)
	w.run("status")
	c.exchange(s, call(1, "t", modern), done)

	w.configure(`env = { OTHER = "1" }`)
	s = w.accept()
	r = c.post(call(2, "t", modern))
	s.answer("server/discover", "{}")
	r.status(400).refusal(2, "unavailable")
}

func TestACallToAServerThatCannotStartGetsAResult(t *testing.T) {
	w := newWorld(t, `env = { KEY = "${secret:missing}" }`)
	c := w.newToken()
	w.contains(c.post(call(1, "t", modern)).status(200).refusal(1, "unavailable"), `"isError":true`, `"retryable":true`, "missing")
	w.contains(c.post(request(1, "tools/list", modern)).status(400).refusal(1, "unavailable"), `"code":-32600`, `"retryable":true`)
}

func TestAModernClientFallsBackFromALegacyServer(t *testing.T) {
	for name, line := range map[string]string{"probe": request(1, "server/discover", modern), "list": request(1, "tools/list", modern)} {
		for how, reply := range map[string]func(id string) string{
			"error": func(id string) string {
				return `{"jsonrpc":"2.0","id":` + id + `,"error":{"code":-32601,"message":"no"}}`
			},
			"exit": func(string) string { return "!exit" },
		} {
			t.Run(name+" "+how, func(t *testing.T) {
				w := newWorld(t)
				c := w.newToken()
				r := c.post(line)
				s := w.accept()
				s.send(reply(field(s.take("server/discover"), "id")))
				w.contains(r.status(400).refusal(1, "unavailable"), `"code":-32600`)
				w.gone(s.PID)
				if line, open := <-s.lines; open {
					t.Errorf("the server also got %s", line)
				}
				legacy, s := c.greet("t")
				legacy.exchange(s, call(1, "t"), done)
			})
		}
	}
}
