//go:build unix

package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func TestEverythingPassesByteForByte(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	const odd = ` "x" : [ 1.0, 1e400, 12345678901234567890123, "\u00e9\/é\ud800" ], "future":{"type":"hologram"}`
	for _, method := range []string{"resources/read", "prompts/get", "completion/complete", "tasks/get", "ping", "not/invented"} {
		pass(e.peer, s.peer, request(1, method, odd))
		pass(s.peer, e.peer, notification("notifications/progress", `"progressToken":1,`+odd))
		pass(s.peer, e.peer, `{ "result":{`+odd+`}, "extra":null, "id":1, "jsonrpc":"2.0" }`)
	}
	pass(e.peer, s.peer, notification("notifications/roots/list_changed", odd))

	// A server's request may have the id of the client's that is in flight.
	pass(e.peer, s.peer, call(1, "t"))
	for _, method := range []string{"sampling/createMessage", "roots/list", "elicitation/create"} {
		pass(s.peer, e.peer, request(1, method, odd))
		pass(e.peer, s.peer, result(1, "{"+odd+"}"))
	}
	pass(s.peer, e.peer, result(1, `{"resultType":"input_required","inputRequests":{"a":{"method":"roots/list"}},"requestState":"x"}`))
	pass(e.peer, s.peer, call(2, "t", modern, `"inputResponses":{"a":{"roots":[]}}`, `"requestState":"x"`))
	pass(s.peer, e.peer, `{"jsonrpc":"2.0","id":2,"error":{"code":-1,"message":"no","data":[1]}}`)
	w.outcomes("resources/read sent", "resources/read ok", "prompts/get sent", "prompts/get ok", "t sent", "t ok", "t sent", "t error")
}

func TestIDsStayDistinct(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	ids := []string{`0`, `"0"`, `""`, `-1`, `9007199254740993`}
	for _, id := range ids {
		pass(e.peer, s.peer, call(id, "t"))
	}
	// A server that reads numbers as floats could not tell this one from the last.
	e.send(call("9007199254740992", "t"))
	s.answer("tools/call", `{"n":"even"}`)
	e.expect(result("9007199254740992", `{"n":"even"}`))
	s.send(result("9007199254740992", `{"n":"odd"}`))
	e.expect(result("9007199254740993", `{"n":"odd"}`))
	for _, id := range ids[:4] {
		pass(s.peer, e.peer, result(id, `{"n":`+id+`}`))
	}
}

func TestNoiseStaysOffStdout(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	s.send("Server v1 ready", "", `{"level":30,"id":1,"msg":"a log line"}`, "[1,2]", "[INFO] up", result(99, "{}"))
	s.print("stderr", strings.Repeat("x", 1<<20))
	for _, b := range []byte(result(1, `{"text":"héllo 世界"}`) + "\r\n") {
		s.print("stdout", string([]byte{b}))
	}
	e.expect(result(1, `{"text":"héllo 世界"}`))
	w.eventually("stderr", func() bool { return strings.Count(e.stderr.String(), "x") >= 1<<20 })
	w.contains(e.stderr.String(), "Server v1 ready")
	w.contains(w.read(w.home+"/daemon.log"), "Server v1 ready")
}

func TestLargeMessages(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	large, over := strings.Repeat("a", 16<<20), strings.Repeat("a", limits.MessageBytes)
	pass(e.peer, s.peer, call(1, "t", `"arguments":{"a":"`+large+`"}`))
	pass(s.peer, e.peer, result(1, `{"a":"`+large+`"}`))

	e.send(`{"method":"tools/call","params":{"name":"t","arguments":{"a":"` + over + `"}},"jsonrpc":"2.0","id":2}`)
	e.refusal(2, "too_large")
	pass(e.peer, s.peer, call(3, "t"))
	s.send(`{"result":{"a":"` + over + `"},"jsonrpc":"2.0","id":3}`)
	w.contains(e.refusal(3, "too_large"), "the request ran")
	e.works(s, "t")
}

func TestBadMessagesAreAnsweredAndTheSessionGoesOn(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	nested := func(depth int) string {
		return `"arguments":` + strings.Repeat("[", depth-2) + strings.Repeat("]", depth-2)
	}
	for _, bad := range []struct{ line, id, reason string }{
		{"nonsense", "null", "malformed"},
		{"[]", "null", "malformed"},
		{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"`, "1", "malformed"},
		{`{"id":2,"method":"ping"}`, "2", "malformed"},
		{`{"jsonrpc":"2.0","id":3}`, "3", "malformed"},
		{call(4, "t", "\"arguments\":{\"a\":\"\xff\"}"), "4", "malformed"},
		{call(5, "t", nested(limits.Nesting+1)), "5", "too_large"},
	} {
		e.send(bad.line)
		e.refusal(bad.id, bad.reason)
	}
	pass(e.peer, s.peer, call(6, "t", nested(limits.Nesting)))
	s.send(result(6, `{"a":1,"a":2}`))
	e.refusal(6, "malformed")
	for _, broken := range []string{`{"jsonrpc":"2.0","id":6}`, `{"id":6,"result":{}}`, `{"jsonrpc":"2.0","id":6,"method":"tools/call","result":{}}`} {
		pass(e.peer, s.peer, call(6, "t"))
		s.send(broken)
		e.refusal(6, "malformed")
	}

	// Neither side is left waiting for an answer that could not be read.
	pass(s.peer, e.peer, request(1, "roots/list", ""))
	e.send(result(1, `{"a":1,"a":2}`))
	s.refusal(1, "malformed")
	s.send(request(2, "roots/list", `"a":1,"a":2`))
	s.refusal(2, "malformed")

	pass(e.peer, s.peer, call(7, "t"))
	s.print("stdout", result(7, "{\"a\":\"caf\xe9\"}")+"\n")
	e.expect(result(7, "{\"a\":\"caf\uFFFD\"}"))
}

func TestCancellation(t *testing.T) {
	w := newWorld(t, "join = false")
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	pass(e.peer, s.peer, cancel(1))

	// The id is free for the client, and still taken for the server.
	e.send(call(1, "t"))
	second := field(s.take("tools/call"), "id")
	if _, err := strconv.ParseInt(second, 10, 32); err != nil || second == "1" {
		t.Fatalf("the second call went out as %s", second)
	}
	s.send(result(1, `{"late":true}`))
	w.outcomes("t sent", "t cancelled", "t sent", "t after_cancel")
	e.send(cancel(1))
	s.expect(cancel(second))

	e.works(s, "t")
	e.send(cancel(`"w"`))
	e.works(s, "t")
}

func TestRequestsInFlightAreLimited(t *testing.T) {
	w := newWorld(t, unjoined)
	e, s := w.open("t")
	for id := range limits.InFlight {
		pass(e.peer, s.peer, call(id, "t"))
	}
	e.send(call(`"over"`, "t"))
	e.refusal(`"over"`, "too_large")
	pass(s.peer, e.peer, result(0, done))
	e.works(s, "t")
}

func TestAServerCannotSpeakAsMcpguard(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("t")
	pass(e.peer, s.peer, call(1, "t"))
	s.send(result(1, `{"_meta":{"mcpguard\/refusal":{"reason":"rule"},"kept":1.0},"new":[]}`))
	e.expect(result(1, `{"_meta":{"kept":1.0},"new":[]}`))
}
