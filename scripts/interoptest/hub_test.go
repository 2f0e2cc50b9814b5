//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/policy/results"
)

// hubRevisions are commands for a hub. The client takes the newest revision that it finds, so the
// older one's hides server/discover.
var hubRevisions = map[string]string{
	"2026-07-28": `exec mcpguard connect --all "$@"`,
	"2025-11-25": `sed -u 's#server/discover#server/unknown#' | mcpguard connect --all "$@"`,
}

func (m *machine) openHub(revision string, flags ...string) *client {
	m.t.Helper()
	c, handshake := m.connect(typescript, append([]string{"sh", "-c", hubRevisions[revision], "sh"}, flags...))
	expect(m.t, handshake, `"protocolVersion":"`+revision+`"`, `"name":"mcpguard"`)
	return c
}

// until repeats a request until its answer has all the texts: a server that starts slowly joins later.
func (c *client) until(r request, texts ...string) (got reply) {
	c.t.Helper()
	waitFor(c.t, fmt.Sprint(r.Method, " with ", texts), func() bool {
		got = c.do(r)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got.String(), text) })
	})
	return got
}

func TestHub(t *testing.T) {
	for revision := range hubRevisions {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.write(filepath.Join(m.project, "note.txt"), "found through the roots")
			for name, command := range map[string][]string{"one": tapped, "two": everything, "files": {"mcp-server-filesystem"}, "broken": {"false"}} {
				guarded(m, name, command)
			}
			c := m.openHub(revision)
			list := c.until(listTools, `"one__get-sum"`, `"two__get-sum"`, `"files__read_text_file"`)
			if strings.Contains(list.String(), "simulate-research-query") {
				t.Error("a tool that needs tasks is listed")
			}
			expect(t, c.do(call("get-summ", `{}`)), `"code":-32602`, `"reason":"unlisted"`)
			expect(t, c.do(call("one__get-summ", `{}`)), `"code":-32602`, `"reason":"unlisted"`)
			expect(t, c.do(call("one__get-sum", `{"a":1,"b":2}`)), "is 3")
			if m.timesReceived("get-summ") != 0 || m.timesReceived(`"get-sum"`) != 1 {
				t.Errorf("the server has received:\n%s", m.read(filepath.Join(m.project, "received")))
			}
			c.until(call("files__read_text_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(m.project, "note.txt"))), "found through the roots")
			expect(t, c.do(call("two__trigger-sampling-request", `{"prompt":"hello"}`)), "sampled by the client")
			expect(t, c.do(call("one__trigger-elicitation-request", `{}`)), "typed by the user")
			c.await(`"message":"[one] `)
			expect(t, c.do(ask("tools/call", `{"name":"one__trigger-long-running-operation","arguments":{"duration":0.2,"steps":2},"_meta":{"progressToken":"p"}}`)), "completed")
			c.await(`"progressToken":"p"`)

			const aliased = `mcpguard://hub/two/demo://resource/`
			c.until(ask("resources/list", `{}`), `"demo://resource/static/document/features.md"`, aliased+"static/document/features.md")
			expect(t, c.do(ask("resources/templates/list", `{}`)), aliased+"dynamic/text/{resourceId}")
			expect(t, c.do(call("two__get-resource-links", `{"count":2}`)), `"uri":"`+aliased+`dynamic/text/2"`)
			expect(t, c.do(ask("resources/read", `{"uri":"`+aliased+`dynamic/text/2"}`)), "Resource 2")
			expect(t, c.do(ask("resources/read", document)), "Features")
			if m.timesReceived(`"resources/read"`) != 1 {
				t.Error("the first server did not get exactly its own read")
			}
			c.until(ask("prompts/list", `{}`), `"two__completable-prompt"`)
			expect(t, c.do(ask("prompts/get", `{"name":"two__args-prompt","arguments":{"city":"Oslo"}}`)), "Oslo")
			expect(t, c.do(ask("completion/complete", `{"ref":{"type":"ref/prompt","name":"two__completable-prompt"},"argument":{"name":"department","value":"E"}}`)), "Engineering")

			c = m.openHub(revision, "--search")
			expect(t, c.do(listTools), `"search_tools"`, `"call_tool"`)
			sum := call("call_tool", `{"name":"one__get-sum","arguments":{"a":2,"b":3}}`)
			expect(t, c.do(sum), `"code":-32602`, `"reason":"unlisted"`)
			c.until(call("search_tools", `{"query":"add two numbers"}`), "one__get-sum")
			expect(t, c.do(sum), "is 5")
			if m.timesReceived(`"get-sum"`) != 2 {
				t.Error("the server did not get exactly the call that followed the search")
			}
		})
	}
}

// searched are only listed. Those that want a key get a word in its place.
var searched = map[string][]string{
	"browser":    {"playwright-mcp"},
	"everything": everything,
	"files":      filesystem,
	"github":     {"mcp-server-github"},
	"maps":       {"env", "GOOGLE_MAPS_API_KEY=none", "mcp-server-google-maps"},
	"memory":     memory,
	"notion":     {"notion-mcp-server"},
	"slack":      {"env", "SLACK_BOT_TOKEN=none", "SLACK_TEAM_ID=none", "mcp-server-slack"},
}

// definitions reads {"tools":[…]}, and returns their names and what they cost.
func definitions(t *testing.T, raw []byte) (names []string, tokens int) {
	t.Helper()
	var list struct{ Tools []json.RawMessage }
	must(t, json.Unmarshal(raw, &list))
	for _, definition := range list.Tools {
		var tool struct{ Name string }
		must(t, json.Unmarshal(definition, &tool))
		names, tokens = append(names, tool.Name), tokens+results.Tokens(definition)
	}
	return names, tokens
}

// TestHubSearchQuality prints the figures of docs/performance.md.
func TestHubSearchQuality(t *testing.T) {
	m := newMachine(t)
	var prefixes []string
	for name, command := range searched {
		guarded(m, name, command)
		prefixes = append(prefixes, `"name":"`+name+"__")
	}
	all, allTokens := definitions(t, m.openHub("2026-07-28").until(listTools, prefixes...).Result)
	c := m.openHub("2026-07-28", "--search")
	_, listTokens := definitions(t, c.do(listTools).Result)
	for name := range searched {
		c.until(call("search_tools", `{"query":"`+name+`","limit":20}`), name+"__")
	}

	type score struct{ queries, first, inFive, tokens int }
	halves := map[string]*score{"tuning": {}, "held-out": {}}
	for line := range strings.Lines(m.read(filepath.Join("testdata", "queries.tsv"))) {
		if line[0] == '#' {
			continue
		}
		columns := strings.Split(line, "\t")
		half, right := halves[columns[0]], strings.Fields(columns[2])
		if i := slices.IndexFunc(right, func(name string) bool { return !slices.Contains(all, name) }); i >= 0 {
			t.Errorf("no server lists %s", right[i])
		}
		var result struct{ Content []struct{ Text string } }
		must(t, json.Unmarshal(c.do(call("search_tools", fmt.Sprintf(`{"query":%q}`, columns[1]))).Result, &result))
		found, tokens := definitions(t, []byte(result.Content[0].Text))
		half.queries, half.tokens = half.queries+1, half.tokens+tokens
		rank := slices.IndexFunc(found, func(name string) bool { return slices.Contains(right, name) })
		if rank == 0 {
			half.first++
		}
		if rank >= 0 && rank < 5 {
			half.inFive++
		}
	}
	t.Logf("%d tools cost %d tokens; the list with --search costs %d", len(all), allTokens, listTokens)
	for name, half := range halves {
		t.Logf("%s: of %d queries, %d in the first five and %d first; %d tokens a search", name, half.queries, half.inFive, half.first, half.tokens/half.queries)
		if half.inFive*10 < half.queries*9 {
			t.Errorf("%s: under 90%% in the first five", name)
		}
	}
}
