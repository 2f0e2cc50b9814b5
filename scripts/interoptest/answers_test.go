//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	everything      = []string{"mcp-server-everything"}
	everythingByNpx = []string{"npx", "-y", "@modelcontextprotocol/server-everything"}
	filesystem      = []string{"mcp-server-filesystem", "."}
	memory          = []string{"sh", "-c", `MEMORY_FILE_PATH="$PWD/memory.jsonl" exec mcp-server-memory`}
)

// TestSameAnswers holds one conversation with a server directly, and again through each of mcpguard's fronts.
func TestSameAnswers(t *testing.T) {
	servers := []struct {
		name    string
		command []string
		talk    func(*conversation)
	}{
		{"everything", everythingByNpx, talkToEverything},
		{"filesystem", filesystem, talkToFilesystem},
		{"memory", memory, talkToMemory},
	}
	for _, server := range servers {
		for name, lib := range libraries {
			t.Run(server.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				compareFronts(t, lib, server.talk, func(*machine) []string { return server.command })
			})
		}
	}
}

// compareFronts gives each route a machine of its own, for which server gives a command or a URL.
func compareFronts(t *testing.T, lib library, talk func(*conversation), server func(*machine) []string) {
	record := func(via route) []string {
		m := newMachine(t)
		c, handshake := m.connect(lib, via(m, "server", server(m)))
		expect(t, handshake, `"serverInfo"`)
		held := &conversation{m: m, client: c}
		held.note(handshake.String())
		talk(held)
		return held.transcript
	}
	want := record(direct)
	compare(t, "stdio", want, record(guarded))
	compare(t, "HTTP", want, record(overHTTP))
}

func compare(t *testing.T, front string, want, got []string) {
	t.Helper()
	for i := range want {
		if got[i] != want[i] {
			at := 0
			for at < min(len(got[i]), len(want[i])) && got[i][at] == want[i][at] {
				at++
			}
			at = max(0, at-100)
			t.Errorf("message %d differs over %s\n direct: %.400s\nguarded: %.400s", i, front, want[i][at:], got[i][at:])
		}
	}
}

// conversation records what a client gets. Each step also names a text that it must get,
// so that two runs cannot agree by failing alike.
type conversation struct {
	m          *machine
	client     *client
	transcript []string
}

// volatile matches what a server makes up anew in each run.
var volatile = regexp.MustCompile(`("(?:taskId|createdAt|lastUpdatedAt)":")[^"]*|(session )[-0-9a-f]{36}`)

func (c *conversation) note(message string) {
	message = strings.ReplaceAll(message, c.m.root, "ROOT")
	c.transcript = append(c.transcript, volatile.ReplaceAllString(message, "$1$2"))
}

func (c *conversation) step(r request, want ...string) reply {
	c.m.t.Helper()
	got := c.client.do(r)
	expect(c.m.t, got, want...)
	c.note(got.String())
	return got
}

func (c *conversation) hears(text string) {
	c.m.t.Helper()
	c.note(c.client.await(text))
}

const (
	emptyResult = `{"result":{}}`
	document    = `{"uri":"demo://resource/static/document/features.md"}` // one of server-everything's
)

func talkToEverything(c *conversation) {
	c.hears("notifications/tools/list_changed")
	useEverything(c)
}

func useEverything(c *conversation) {
	c.step(listTools, "trigger-sampling-request", "trigger-elicitation-request", "get-roots-list")
	c.step(call("echo", `{"message":"naïve \"日本語\" 🙂\n\\"}`), `Echo: naïve \"日本語\" 🙂\n\\`)
	c.step(call("get-sum", `{"a":2,"b":0.5}`), "is 2.5")
	c.step(call("get-sum", `{"a":"two"}`), `"isError":true`)
	c.step(call("get-tiny-image", `{}`), "image/png")
	c.step(call("get-structured-content", `{"location":"Chicago"}`), `"structuredContent"`)
	c.step(call("get-annotated-message", `{"messageType":"error"}`), `"priority"`)
	c.step(call("get-resource-links", `{"count":2}`), "resource_link")

	c.step(ask("resources/list", `{}`), "features.md")
	c.step(ask("resources/templates/list", `{}`), "uriTemplate")
	c.step(ask("resources/read", document), "text/markdown")
	c.step(ask("resources/read", `{"uri":"demo://absent"}`), `"error"`, "not found")

	c.step(ask("prompts/list", `{}`), "args-prompt")
	c.step(ask("prompts/get", `{"name":"args-prompt","arguments":{"city":"Zürich"}}`), "Zürich")
	c.step(ask("completion/complete",
		`{"ref":{"type":"ref/prompt","name":"completable-prompt"},"argument":{"name":"department","value":"S"}}`),
		`["Sales","Support"]`)

	c.step(slowCall(0.3, 3), "completed")
	for range 3 {
		c.hears("notifications/progress")
	}

	c.step(call("trigger-sampling-request", `{"prompt":"a question for the model"}`), "sampled by the client")
	c.hears("a question for the model")
	c.step(call("trigger-elicitation-request", `{}`), "typed by the user")
	c.hears("requestedSchema")
	c.step(call("get-roots-list", `{}`), "file://"+c.m.project)

	c.step(ask("logging/setLevel", `{"level":"info"}`), emptyResult)
	c.step(ask("resources/subscribe", document), emptyResult)
	c.hears("Received Subscribe Resource request")
	c.step(call("toggle-subscriber-updates", `{}`), "Started")
	c.hears("notifications/resources/updated")
	c.step(ask("resources/unsubscribe", document), emptyResult)

	created := c.step(ask("tools/call", `{"name":"simulate-research-query","arguments":{"topic":"tides"},"task":{"ttl":60000}}`), `"working"`)
	var result struct{ Task struct{ TaskID string } }
	must(c.m.t, json.Unmarshal(created.Result, &result))
	task := fmt.Sprintf(`{"taskId":%q}`, result.Task.TaskID)
	c.step(ask("tasks/result", task), "Research Report: tides")
	c.hears("notifications/tasks/status")
	c.step(ask("tasks/get", task), `"completed"`)
	c.step(ask("tasks/list", `{}`), result.Task.TaskID)
}

// slowCall makes server-everything report progress in steps before it answers.
func slowCall(seconds float64, steps int) request {
	return ask("tools/call", fmt.Sprintf(
		`{"name":"trigger-long-running-operation","arguments":{"duration":%g,"steps":%d},"_meta":{"progressToken":"slow"}}`, seconds, steps))
}

func talkToFilesystem(c *conversation) {
	c.m.write(filepath.Join(c.m.project, "large.txt"), strings.Repeat("a \"quoted\" line, déjà vu\r\n", 40_000)+"the end")
	c.m.write(filepath.Join(c.m.home, "outside.txt"), "not for the server")

	c.step(listTools, "read_text_file")
	c.step(call("list_allowed_directories", `{}`), c.m.project)
	c.step(call("write_file", `{"path":"notes.txt","content":"one\ntwo\n"}`), "Successfully wrote")
	c.step(call("edit_file", `{"path":"notes.txt","edits":[{"oldText":"two","newText":"zwölf"}]}`), "+zwölf")
	c.step(call("read_text_file", `{"path":"notes.txt"}`), `one\nzwölf\n`)
	c.step(call("read_text_file", `{"path":"large.txt"}`), "the end")
	c.step(call("directory_tree", `{"path":"."}`), "large.txt", "notes.txt")
	c.step(call("read_text_file", `{"path":"../home/outside.txt"}`), `"isError":true`, "Access denied")
	c.note(c.m.read(filepath.Join(c.m.project, "notes.txt")))
}

func talkToMemory(c *conversation) {
	const graph = `{"uri":"memory://knowledge-graph"}`
	c.step(listTools, "create_entities")
	c.step(ask("resources/subscribe", graph), emptyResult)
	c.step(call("create_entities", `{"entities":[
		{"name":"Moon","entityType":"body","observations":["raises tides"]},
		{"name":"Earth","entityType":"body","observations":[]}]}`), "raises tides")
	c.hears("notifications/resources/updated")
	c.step(call("create_relations", `{"relations":[{"from":"Moon","to":"Earth","relationType":"orbits"}]}`), "orbits")
	c.step(call("search_nodes", `{"query":"tides"}`), "Moon")
	c.step(ask("resources/read", graph), "orbits")
	c.step(call("delete_entities", `{"entityNames":["Moon"]}`), "deleted")
	c.step(call("read_graph", `{}`), "Earth", `"relations":[]`)
	c.note(c.m.read(filepath.Join(c.m.project, "memory.jsonl")))
}
