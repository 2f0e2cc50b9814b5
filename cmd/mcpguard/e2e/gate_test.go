//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestOnlyListedToolsPass(t *testing.T) {
	w := newWorld(t, `new_tools = "allow"`)
	e, s := w.open("read_file", "write_file")
	e.send(call(1, "read_fil"))
	w.contains(e.refusal(1, "unlisted"), `"code":-32602`, `Nearest listed tools: \"read_file\"`, "did not run")
	e.works(s, "read_file")

	pass(s.peer, e.peer, notification("notifications/tools/list_changed", ""))
	e.send(call(2, "added"))
	e.refusal(2, "unlisted")
	e.list(s, "", page("", "read_file", "added"))
	e.works(s, "added")
	e.send(call(3, "write_file"))
	w.contains(e.refusal(3, "unlisted"), "withdrawn")
	e.works(s, "read_file")
	w.contains(w.run("status"), "3 calls passed, 3 refused", "write_file (unlisted)", "test-editor")
}

func TestEachSessionHasItsOwnListAndProcess(t *testing.T) {
	w := newWorld(t)
	e1, s1 := w.open("one")
	e2, s2 := w.open("two")
	e1.send(call(1, "two"))
	e1.refusal(1, "unlisted")
	pass(e1.peer, s1.peer, call(1, "one"))
	pass(e2.peer, s2.peer, call(1, "two"))
	pass(s2.peer, e2.peer, result(1, `{"for":2}`))
	pass(s1.peer, e1.peer, result(1, `{"for":1}`))
}

func TestAllPagesCount(t *testing.T) {
	w := newWorld(t)
	e, s := w.open()
	e.list(s, "", page("2", "a"))
	e.list(s, "2", page("3", "b"))
	e.send(call(1, "c"))
	e.refusal(1, "unlisted")
	e.list(s, "3", page("", "c"))
	e.list(s, "", page("2", "a"))
	e.works(s, "c")
}

func TestNoSpellingGetsRoundTheGate(t *testing.T) {
	w := newWorld(t)
	e, s := w.open("ok")
	for line, reason := range map[string]string{
		call(1, `\u0068idden`): "unlisted",
		call(1, "OK"):          "unlisted",
		`{"jsonrpc":"2.0","id":1,"method":"tools\/c\u0061ll","params":{"name":"hidden"}}`:                  "unlisted",
		`{"jsonrpc":"2.0","id":1,"method":"Tools/Call","params":{"name":"hidden"}}`:                        "malformed",
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","method":"ping","params":{"name":"hidden"}}`:        "malformed",
		`{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call","params":{"name":"hidden"}}`:        "malformed",
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ok"},"paramſ":{"name":"hidden"}}`: "malformed",
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":["hidden"]}`:                               "malformed",
		call(1, "ok", `"name":"hidden"`):      "malformed",
		call(1, "ok", `"n\u0061me":"hidden"`): "malformed",
		call(1, "ok", `"Name":"hidden"`):      "malformed",
		call(1, "ok") + call(2, "hidden"):     "malformed",
	} {
		e.send(line)
		e.refusal(1, reason)
		e.works(s, `\u006fk`)
	}
	e.send(notification("tools/call", `"name":"hidden"`), call("null", "hidden"))
	e.works(s, "ok")

	// A line reader that ends lines at a carriage return would find a call in here.
	e.send(request(1, "ping", "\"a\":\r"+call(2, "hidden")+"\r"))
	s.expect(request(1, "ping", `"a": `+call(2, "hidden")+" "))

	e.send("[" + call(3, "hidden") + "," + call(4, "ok") + "," + notification("note", "") + "]")
	s.expect(call(4, "ok"))
	s.expect(notification("note", ""))
	s.send(result(4, done))
	w.contains(e.next(), `[{"jsonrpc":"2.0","id":3,"error":{"code":-32602`, ","+result(4, done)+"]")
}

func TestACallBeforeAnyListIsCheckedAgainstOurOwn(t *testing.T) {
	w := newWorld(t)
	e := w.connect()
	s := w.accept()
	e.send(call(1, "invented", modern), call(2, "b", modern), call(3, "b", modern))
	list := s.take("tools/list")
	if _, err := strconv.ParseInt(field(list, "id"), 10, 32); err != nil {
		t.Fatalf("the id of %s does not fit 32 bits", list)
	}
	w.contains(list, modern)

	// While the calls wait, the rest flows, and a cancellation overtakes them.
	pass(s.peer, e.peer, request(1, "roots/list", ""))
	e.send(cancel(3))
	pass(e.peer, s.peer, result(1, "{}"))
	s.send(result(field(list, "id"), page("x", "a")), notification("notifications/tools/list_changed", ""))
	e.take("notifications/tools/list_changed")
	w.contains(s.answer("tools/list", page("x", "b")), `"cursor":"x"`)
	e.refusal(1, "unlisted")
	s.expect(call(2, "b", modern))
	pass(s.peer, e.peer, result(2, done))
	e.works(s, "a")
	w.contains(w.run("log"), "modern-editor")
}

func TestAListThatFailsIsUnavailable(t *testing.T) {
	w := newWorld(t)
	e := w.connect()
	s := w.accept()
	fail := func(body string) {
		s.send(`{"jsonrpc":"2.0","id":` + field(s.take("tools/list"), "id") + `,"error":` + body + `}`)
	}
	e.send(call(1, "t", modern))
	fail(`{"code":-32603,"message":"down"}`)
	w.contains(e.refusal(1, "unavailable"), `"resultType":"complete"`, `"isError":true`, `"retryable":true`)

	const unsupported = `{"code":-32022,"message":"no","data":{"supported":["2027-01-01"]}}`
	e.send(call(2, "t", modern))
	fail(unsupported)
	e.expect(`{"jsonrpc":"2.0","id":2,"error":` + unsupported + `}`)

	e.send(call(3, "t", modern))
	s.answer("tools/list", page("", "t"))
	s.expect(call(3, "t", modern))
}

func TestStrictNeedsAListAndAppliesLive(t *testing.T) {
	w := newWorld(t)
	e, s := w.open()
	w.configure(`list = "strict"`)
	w.status()
	e.send(call(1, "t"))
	e.refusal(1, "unlisted")
	e.list(s, "", page("", "t"))
	e.works(s, "t")
}

func TestACallThatCannotBeRecordedIsNotSent(t *testing.T) {
	w := newWorld(t)
	blocker := filepath.Join(w.home, "audit")
	must(t, os.WriteFile(blocker, nil, 0o600))
	e, s := w.open("t")
	e.send(call(1, "t"))
	w.contains(e.refusal(1, "unavailable"), "cannot be recorded")
	out, _ := w.command("status").Output()
	w.contains(string(out), "calls are refused")

	must(t, os.Remove(blocker))
	pass(e.peer, s.peer, call(2, "t"))
	w.outcomes("t sent")
}
