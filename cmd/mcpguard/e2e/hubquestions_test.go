//go:build unix

package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

// questioned takes the question that the call with this id brings, and returns it with the way to answer it.
func (c *hubClient) questioned(id any, tool, method string) (params string, answer func(body string)) {
	c.w.Helper()
	if !c.modern {
		line := c.take(method)
		return field(line, "params"), func(body string) { c.send(result(field(line, "id"), body)) }
	}
	line := c.next()
	var requests map[string]json.RawMessage
	_ = json.Unmarshal([]byte(field(line, "result", "inputRequests")), &requests)
	for key, request := range requests {
		c.w.sameText(field(string(request), "method"), `"`+method+`"`)
		return field(string(request), "params"), func(body string) {
			c.call(id, tool, `"requestState":`+field(line, "result", "requestState"), `"inputResponses":{"`+key+`":`+body+`}`)
		}
	}
	c.w.Fatalf("no question in %s", line)
	return "", nil
}

// question asks during a call, always with the id 0. heard returns the answer, and the call to go on with.
func (s *spoke) question(call, method, params string) (heard func() (answer, call string)) {
	if !s.modern {
		s.send(request(0, method, params))
		return func() (string, string) {
			line := s.next()
			s.w.sameText(field(line, "id"), "0")
			return field(line, "result"), call
		}
	}
	s.send(result(field(call, "id"), `{"resultType":"input_required","requestState":"mine","inputRequests":{"q":{"method":"`+method+`","params":{`+params+`}}}}`))
	return func() (string, string) {
		retry := s.take("tools/call")
		s.w.sameText(field(retry, "params", "requestState")+field(retry, "params", "name"), `"mine""x"`)
		return field(retry, "params", "inputResponses", "q"), retry
	}
}

func TestHubCarriesQuestions(t *testing.T) {
	inEachRevision(t, func(w *hubWorld, client, server bool) {
		a, b := w.add("a", server, "", "x"), w.add("b", server, "", "x")
		c := w.start(client)
		c.tools("a__x", "b__x")
		c.call(1, "a__x")
		c.call(2, "b__x")
		callA, callB := a.take("tools/call"), b.take("tools/call")
		for method, params := range map[string]string{"roots/list": "", "sampling/createMessage": `"maxTokens":9007199254740993`, "elicitation/create": `"message":"Name?"`} {
			heardA := a.question(callA, method, params)
			got, answerA := c.questioned(1, "a__x", method)
			w.sameText(got, "{"+strings.Replace(params, "Name?", "[a] Name?", 1)+"}")
			heardB := b.question(callB, method, params)
			_, answerB := c.questioned(2, "b__x", method)
			answerB(`{"for": "b"}`)
			answerA(`{"for": "a"}`)
			got, callA = heardA()
			w.sameText(got, `{"for": "a"}`)
			got, callB = heardB()
			w.sameText(got, `{"for": "b"}`)
		}
		b.question(callB, "elicitation/create", `"message":"mcpguard: let this call run?"`)
		got, _ := c.questioned(2, "b__x", "elicitation/create")
		w.contains(got, `"message":"[b] [Asked by the server`)
		a.send(result(field(callA, "id"), done))
		w.contains(c.next(), `"id":1`, `"done"`)
	})
}

func TestHubAsksForApproval(t *testing.T) {
	inEachRevision(t, func(w *hubWorld, client, server bool) {
		a := w.add("a", server, `ask = ["*"]`, "no", "yes")
		c := w.start(client)
		c.tools("a__no", "a__yes")
		c.call(1, "a__no")
		question, answer := c.questioned(1, "a__no", "elicitation/create")
		w.contains(question, `"message":"mcpguard: let this call run?`)
		answer(`{"action":"decline"}`)
		c.refusal(1, "declined")

		c.call(2, "a__yes")
		_, answer = c.questioned(2, "a__yes", "elicitation/create")
		answer(`{"action":"accept","content":{"approve":true}}`)
		if got := a.answer("tools/call", done); !strings.Contains(got, `"yes"`) || strings.Contains(got, "approve") {
			w.Fatalf("the server got %s", got)
		}
		w.contains(c.next(), `"id":2`, `"done"`)
	})
}

func TestHubParksACallOnce(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", false, "", "x", "y")
	c := w.start(true)
	c.tools("a__x", "a__y")
	a.send(request(`"early"`, "roots/list", ""), request(`"p"`, "ping", ""))
	a.expect(result(`"p"`, "{}"))

	c.call(1, "a__x")
	line := c.next()
	state := `"requestState":` + field(line, "result", "requestState")
	c.call(2, "a__y", state)
	c.refusal(2, "outcome_unknown")
	c.call(3, "a__x", state, `"inputResponses":{"1":{"roots":[]}}`)
	a.expect(result(`"early"`, `{"roots":[]}`)) // before the call
	id := field(a.take("tools/call"), "id")

	a.send(request(0, "sampling/createMessage", ""))
	_, answer := c.questioned(4, "a__x", "sampling/createMessage")
	a.send(cancel(0), result(id, done), request(`"p"`, "ping", "")) // it has not waited
	a.expect(result(`"p"`, "{}"))
	answer("{}")
	w.contains(c.next(), `"id":4`, `"done"`)
	answer("{}")
	c.refusal(4, "outcome_unknown")
	c.reaches(a, "a__y", "y")
}

func TestHubLogsAndRoots(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", false, "", "x")
	c := w.start(false)
	c.tools("a__x")
	c.ask(1, "logging/setLevel", `"level":"error"`)
	c.expect(result(1, "{}"))
	w.contains(a.answer("logging/setLevel", "{}"), `"error"`)
	pass(a.peer, c.peer, notification("notifications/message", `"level":"error","data":1`))
	pass(c.peer, a.peer, `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)

	a.send(request(`"q"`, "sampling/createMessage", `"_meta":{"progressToken":"t"}`))
	asked := c.take("sampling/createMessage")
	c.send(notification("notifications/progress", `"progressToken":`+field(asked, "params", "_meta", "progressToken")))
	a.expect(notification("notifications/progress", `"progressToken":"t"`))
	a.send(cancel(`"q"`))
	c.expect(cancel(field(asked, "id")))
}

func TestHubAsksNothingDuringTheHandshake(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", false, "", "x")
	c := w.start(true) // and then falls back, as an editor does that tires of waiting
	c.tools("a__x")
	a.send(request(0, "roots/list", ""), request(1, "ping", ""))
	a.expect(result(1, "{}"))
	c.send(initialize)
	w.contains(c.next(), `"protocolVersion":"2025-06-18"`)
	c.send(initialized)
	c.answer("roots/list", `{"roots":[]}`)
	a.expect(result(0, `{"roots":[]}`))
}

func TestHubEndsEndlessRounds(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", true, "loop = 0", "x")
	c := w.start(false)
	c.tools("a__x")
	c.call(1, "a__x")
	a.question(a.take("tools/call"), "sampling/createMessage", "")
	c.send(`{"jsonrpc":"2.0","id":` + field(c.take("sampling/createMessage"), "id") + `,"error":{"code":-1,"message":"no"}}`)
	c.refusal(1, "unavailable")
	a.set("tools/call", `{"resultType":"input_required","requestState":"again"}`)
	c.call(2, "a__x")
	w.contains(c.refusal(2, "unavailable"), "has asked 100 times")
}
