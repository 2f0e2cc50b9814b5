//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// inEachRevision runs a test for a client and servers of either revision.
func inEachRevision(t *testing.T, test func(w *hubWorld, client, server bool)) {
	t.Parallel()
	for _, client := range []bool{false, true} {
		for _, server := range []bool{false, true} {
			t.Run(fmt.Sprintf("modern client %v server %v", client, server), func(t *testing.T) { test(newHubWorld(newWorld(t)), client, server) })
		}
	}
}

func TestHubPassesCallsExactly(t *testing.T) {
	inEachRevision(t, func(w *hubWorld, client, server bool) {
		a, b := w.add("a", server, "", "x", "b__x"), w.add("b", server, "", "x")
		c := w.start(client)
		list := c.tools("a__x", "a__b__x", "b__x")
		if client {
			w.contains(list, `"resultType":"complete"`, `"ttlMs":0`, `"cacheScope":"private"`)
		}
		if greeted, _ := a.seen(); strings.Contains(greeted+c.greeting, "tasks") {
			w.Errorf("tasks are offered in %s or %s", greeted, c.greeting)
		}
		const arguments, content = `{"n": 9007199254740993,"s":"\u00e9\/", "f":1.0e3}`, `[ {"type":"novel","n":18446744073709551617} ]`
		c.call("9007199254740993", "a__x", `"arguments":`+arguments, `"novel":[1.50]`, `"task":{}`, c.meta(`"progressToken":"p"`))
		c.call("9007199254740992", "b__x")
		first, second := a.take("tools/call"), b.take("tools/call")
		w.contains(first, `"name":"x","arguments":`+arguments+`,"novel":[1.50],"_meta"`)
		if strings.Contains(first, "protocolVersion") != server || strings.Contains(first, "task") {
			w.Errorf("the call is not in the server's revision: %s", first)
		}

		b.send(notification("notifications/progress", `"progressToken":"p","progress":666`), result(field(second, "id"), done))
		w.contains(c.next(), `"id":9007199254740992`, `"done"`)
		pass(a.peer, c.peer, notification("notifications/progress", `"progressToken":"p","progress":1`))
		body := `{"content":` + content + `,"novel":1.10}`
		if server {
			body = `{"resultType":"complete",` + body[1:]
		}
		a.send(result(field(first, "id"), body))
		if client && !server {
			body = body[:len(body)-1] + `,"resultType":"complete"}`
		}
		c.expect(result("9007199254740993", body))

		c.call(1, "a__b__x")
		id := field(a.take("tools/call"), "id")
		c.send(cancel(1))
		a.expect(cancel(id))
		a.send(result(id, done))
		c.reaches(b, "b__x", "x")
		if sessions := w.status().Sessions; len(sessions) != 2 || sessions[0].Agent != sessions[1].Agent {
			w.Errorf("not two sessions of one agent: %+v", sessions)
		}
	})
}

func TestHubGate(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", false, "list = \"strict\"\nhide = [\"secret\"]\nnew_tools = \"allow\"\n[[servers.a.rules]]\ntool = \"x\"\narg = \"to\"\nnever = [\"eve\"]", "x", "secret")
	c := w.start(false)
	c.call(1, "a__x")
	if line := c.next(); strings.Contains(line, "list_changed") { // which heals an editor that had the list from an earlier run
		c.refusal(1, "unlisted")
	} else {
		w.Fatalf("got %s", line)
	}
	c.tools("a__x")
	a.set("tools/list", page("", "x", "secret", "added"))
	a.send(notification("notifications/tools/list_changed", ""))
	c.take("notifications/tools/list_changed") // so the session has the new tool, and only the hub stands in its way
	for _, name := range []string{"a__added", "a__secret", "x", "nobody__x"} {
		c.call(2, name)
		w.sameText(field(c.refusal(2, "unlisted"), "error", "code"), "-32602")
	}
	c.call(3, "a__x", `"arguments":{"to":"eve"}`)
	c.refusal(3, "rule")
	c.call(4, "a__x", `"Name":"added"`)
	c.refusal(4, "malformed")
	c.send("["+call(5, "a__x")+"]", "{")
	c.refusal("null", "malformed")
	c.refusal("null", "malformed")
	c.ask(6, "tasks/list")
	w.sameText(field(c.next(), "error", "code"), "-32601")
	c.tools("a__x", "a__added")
	c.reaches(a, "a__added", "added")
}

func TestHubListsForAClientThatHasNot(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", false, `hide = ["secret"]`, "x", "secret")
	c := w.start(false)
	w.eventually("the server's list", func() bool { s := w.status().Sessions; return len(s) == 1 && s[0].Tools == 1 })
	c.reaches(a, "a__x", "x")
	c.call(1, "a__secret")
	c.take("notifications/tools/list_changed")
	c.refusal(1, "unlisted")
}

func TestHubSearch(t *testing.T) {
	inEachRevision(t, func(w *hubWorld, client, server bool) {
		a := w.add("a", server, `hide = ["send_money"]`, "send_mail", "send_money", "weather")
		c := w.start(client, "--search")
		if _, callTool, _ := strings.Cut(c.tools("search_tools", "call_tool"), `"name":"call_tool"`); strings.Contains(callTool, "readOnly") {
			w.Errorf("the call tool is annotated: %s", callTool)
		}
		refused := func(tool, arguments, reason string) {
			w.Helper()
			c.call(1, tool, `"arguments":`+arguments)
			c.refusal(1, reason)
		}
		refused("call_tool", `{"name":"a__send_mail"}`, "unlisted")
		w.eventually("the search to find only the tool", func() bool {
			c.call(2, "search_tools", `"arguments":{"query":"sending"}`)
			return strings.Contains(c.next(), `"{\"tools\":[{\"name\":\"a__send_mail\",\"inputSchema\":{\"type\":\"object\"}}]}"`)
		})
		refused("call_tool", `{"name":"a__weather"}`, "unlisted")
		refused("call_tool", `{"name":"a__send_money"}`, "unlisted")
		refused("a__send_mail", `{}`, "unlisted")
		refused("call_tool", `{"name":"a__send_mail","to":"x"}`, "malformed")
		refused("call_tool", `{"name":"a__send_mail","arguments":"{}"}`, "malformed")
		refused("search_tools", `{"query":"mail","limit":21}`, "malformed")
		refused("search_tools", `{}`, "malformed")
		c.call(3, "call_tool", `"arguments":{"name":"a__send_mail","arguments":{"n": 9007199254740993}}`)
		w.contains(a.answer("tools/call", done), `"name":"send_mail","arguments":{"n": 9007199254740993}`)
		w.contains(c.next(), `"id":3`, `"done"`)
	})
}

func TestHubServersComeAndGo(t *testing.T) {
	inEachRevision(t, func(w *hubWorld, client, server bool) {
		const changed = "notifications/tools/list_changed"
		a, slow := w.add("a", server, `new_tools = "allow"`, "x"), w.add("slow", server, "", "x")
		slow.hold = make(chan struct{})
		must(w.T, disk.Write(filepath.Join(w.home, "state", "late", "slow"), nil)) // so that the test need not wait for it
		w.add("down", server, fmt.Sprintf("cwd = %q", filepath.Join(w.user, "later")), "x")
		w.add("elsewhere", server, `folders = ["/nonexistent"]`, "x")
		w.add("slots", server, `env = { DIR = "${arg:1}" }`, "x")
		c := w.start(client)
		c.subscribeToLists()
		c.tools("a__x")
		c.reaches(a, "a__x", "x")
		w.eventually("a word on stderr", func() bool {
			return strings.Contains(c.stderr.String(), "left out slots, which needs arguments") && strings.Contains(c.stderr.String(), "tools of down are left out")
		})
		after := func(event func(), want ...string) {
			w.Helper()
			event()
			c.take(changed)
			c.tools(want...)
		}
		after(func() { close(slow.hold) }, "a__x", "slow__x")
		after(func() { must(w.T, os.Mkdir(filepath.Join(w.user, "later"), 0o700)) }, "a__x", "down__x", "slow__x")
		after(func() { w.tables = w.tables[:2]; w.save() }, "a__x", "slow__x")
		after(func() { w.add("new", server, "", "x") }, "a__x", "new__x", "slow__x")

		w.run("revoke", "slow")
		c.take(changed)
		c.call(1, "slow__x")
		c.refusal(1, "revoked")
		c.tools("a__x", "new__x")
		after(func() { w.run("restore", "slow", "--yes") }, "a__x", "new__x", "slow__x")
		c.reaches(slow, "slow__x", "x")

		after(func() {
			a.set("tools/list", page("", "x", "y"))
			meta := ""
			if server {
				meta = `"_meta":{"io.modelcontextprotocol/subscriptionId":` + a.subscription("toolsListChanged") + `}`
			}
			a.send(notification(changed, meta))
		}, "a__x", "a__y", "new__x", "slow__x")
	})
}

func TestHubSurvivesTheDaemon(t *testing.T) {
	inEachRevision(t, func(w *hubWorld, client, server bool) {
		a := w.add("a", server, "", "x", "y")
		c := w.start(client)
		c.tools("a__x", "a__y")
		c.call(1, "a__x")
		a.take("tools/call")
		w.killDaemon()
		c.refusal(1, "outcome_unknown")
		c.reaches(a, "a__y", "y")
	})
}

func TestHubIsNotStormed(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", false, "", "x")
	a.set("after a list", "\n"+notification("notifications/tools/list_changed", ""))
	c := w.start(false)
	c.tools("a__x")
	_, before := a.seen()
	began := time.Now()
	w.eventually("more lists", func() bool {
		_, listed := a.seen()
		return listed >= before+6
	})
	if took := time.Since(began); took < 300*time.Millisecond { // a busy machine only makes it longer
		w.Errorf("six lists in %v", took)
	}
	c.reaches(a, "a__x", "x") // and the client has heard nothing
}

func TestHubAnswersAScript(t *testing.T) {
	w := newHubWorld(newWorld(t))
	a := w.add("a", false, "", "x")
	a.set("tools/call", done)
	w.eventually("a run in which the server is up in time", func() bool {
		cmd := w.command("connect", "--all")
		cmd.Stdin = strings.NewReader(strings.Join([]string{initialize, initialized, request(1, "tools/list", ""), call(2, "a__x")}, "\n"))
		out, err := cmd.Output()
		must(t, err)
		return strings.HasSuffix(string(out), result(2, done)+"\n")
	})
	w.eventually("the end of the sessions", func() bool { return len(w.status().Sessions) == 0 })
	for _, misuse := range [][]string{{"connect"}, {"connect", "--all", "a"}, {"connect", "--search", "a"}} {
		cmd := w.command(misuse...)
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() != 2 {
			t.Errorf("%v exits with %v", misuse, cmd.ProcessState)
		}
	}
}

func TestHubResourcesAndPrompts(t *testing.T) {
	inEachRevision(t, func(w *hubWorld, client, server bool) {
		const alias = "mcpguard://hub/b/"
		a, b := w.add("a", server, "", "x"), w.add("b", server, "", "x")
		a.set("resources/list", `{"resources":[{"uri":"doc://1","name":"one"}]}`)
		b.set("resources/list", `{"resources":[{"uri":"doc://1","name":"one"},{"uri":"db://t","name":"t"}]}`)
		b.set("resources/templates/list", `{"resourceTemplates":[{"uriTemplate":"doc://{id}","name":"any"}]}`)
		b.set("prompts/list", `{"prompts":[{"name":"p"}]}`)
		c := w.start(client)
		c.tools("a__x", "b__x")
		read := func(public string, s *spoke, uri string) {
			w.Helper()
			c.ask(1, "resources/read", `"uri":"`+public+`"`)
			w.sameText(field(s.answer("resources/read", `{"contents":[{"uri":"`+uri+`","text":"t"}]}`), "params", "uri"), `"`+uri+`"`)
			w.contains(c.next(), `"contents":[{"uri":"`+public+`","text":"t"}]`)
		}
		read("db://t", b, "db://t") // before any list
		w.contains(c.listing("resources/list", "resources", "uri", "doc://1", alias+"doc://1", "db://t"), `"name":"b__one"`)
		c.listing("resources/templates/list", "resourceTemplates", "uriTemplate", alias+"doc://{id}")
		read("doc://1", a, "doc://1")
		read(alias+"doc://7", b, "doc://7")
		c.ask(2, "resources/read", `"uri":"made://1"`)
		c.refusal(2, "unlisted")

		c.call(3, "b__x")
		b.answer("tools/call", `{"content":[{"type":"resource_link","uri":"made://1"},{"type":"resource","resource":{"uri":"doc://2"}}]}`)
		w.contains(c.next(), `"uri":"made://1"`, `"uri":"`+alias+`doc://2"`)
		read("made://1", b, "made://1")

		c.listing("prompts/list", "prompts", "name", "b__p")
		c.ask(4, "prompts/get", `"name":"a__p"`)
		c.refusal(4, "unlisted")
		c.ask(5, "prompts/get", `"name":"b__p"`)
		w.contains(b.answer("prompts/get", `{"messages":[{"role":"user","content":{"type":"resource_link","uri":"doc://3"}}]}`), `"name":"p"`)
		w.contains(c.next(), alias+"doc://3")
		for public, own := range map[string]string{
			`{"type":"ref/prompt","name":"b__p"}`:                     `{"type":"ref/prompt","name":"p"}`,
			`{"type":"ref/resource","uri":"` + alias + `doc://{id}"}`: `{"type":"ref/resource","uri":"doc://{id}"}`,
		} {
			c.ask(6, "completion/complete", `"ref":`+public)
			w.sameText(field(b.answer("completion/complete", `{"completion":{"values":["v"]}}`), "params", "ref"), own)
			w.contains(c.next(), `"values":["v"]`)
		}

		if client {
			c.ask(`"s"`, "subscriptions/listen", `"notifications":{"resourceSubscriptions":["`+alias+`doc://1","none://1"]}`)
		} else {
			c.ask(`"s"`, "resources/subscribe", `"uri":"`+alias+`doc://1"`)
		}
		meta := ""
		if server {
			w.sameText(field(b.next(), "method"), `"notifications/cancelled"`) // of the subscription that this one replaces
			meta = `,"_meta":{"io.modelcontextprotocol/subscriptionId":` + b.subscription(`"resourceSubscriptions":["doc://1"]`) + `}`
		} else {
			w.contains(b.answer("resources/subscribe", "{}"), `"doc://1"`)
		}
		want := `"uri":"` + alias + `doc://1"`
		if agreed := c.next(); client {
			w.sameText(field(agreed, "params", "notifications"), `{"resourceSubscriptions":["`+alias+`doc://1"]}`)
			want += `,"_meta":{"io.modelcontextprotocol/subscriptionId":"s"}`
		} else {
			w.sameText(agreed, result(`"s"`, "{}"))
		}
		b.send(notification("notifications/resources/updated", `"uri":"doc://1"`+meta))
		c.expect(notification("notifications/resources/updated", want))
		if client {
			c.send(cancel(`"s"`))
		} else {
			c.ask(7, "resources/unsubscribe", `"uri":"`+alias+`doc://1"`)
		}
		b.take(map[bool]string{false: "resources/unsubscribe", true: "notifications/cancelled"}[server])
	})
}
