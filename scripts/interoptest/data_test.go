//go:build interop && linux

package interoptest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func (m *machine) addKeys(keys string) {
	path := filepath.Join(m.home, ".mcpguard", "config.toml")
	m.write(path, m.read(path)+keys+"\n")
}

func TestAFileWithAKeySurvivesAnEdit(t *testing.T) {
	for _, unmask := range []bool{false, true} {
		t.Run(fmt.Sprint("unmask=", unmask), func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			random := func() string { return rand.Text() + strings.ToLower(rand.Text()[:10]) }
			secrets := []string{"ghp_" + random(), random()[20:], random() + random()[:28]}
			original := fmt.Sprintf("PORT=80\r\nTOKEN=%s\r\nDB=postgres://app:%s@db.internal/x\n-----BEGIN %s KEY-----\n%s\n-----END %[3]s KEY-----\n",
				secrets[0], secrets[1], "PRIVATE", secrets[2])
			path := filepath.Join(m.project, ".env")
			m.write(path, original)
			command := guarded(m, "files", []string{"mcp-server-filesystem", m.project})
			m.addKeys(fmt.Sprint("unmask = ", unmask))
			c := m.open(typescript, command)

			got := c.do(call("read_text_file", fmt.Sprintf(`{"path":%q}`, path)))
			for _, secret := range secrets {
				if strings.Contains(got.String(), secret) {
					t.Fatalf("the model got a secret: %s", got)
				}
			}
			var read struct{ Content []struct{ Text string } }
			must(t, json.Unmarshal(got.Result, &read))
			edited, _ := json.Marshal(strings.Replace(read.Content[0].Text, "PORT=80", "PORT=81", 1))
			written := c.do(call("write_file", fmt.Sprintf(`{"path":%q,"content":%s}`, path, edited)))
			if !unmask {
				expect(t, written, `"reason":"placeholder"`)
				expect(t, c.do(call("edit_file", fmt.Sprintf(`{"path":%q,"edits":[{"oldText":"PORT=80","newText":"PORT=81"}]}`, path))), "+PORT=81")
				original = strings.ReplaceAll(original, "\r", "") // as that tool does
			}
			if now := m.read(path); now != strings.Replace(original, "PORT=80", "PORT=81", 1) {
				t.Errorf("the file is now %q, after %s", now, written)
			}
		})
	}
}

func TestTimeoutAndLoopOnARealServer(t *testing.T) {
	m := newMachine(t)
	command := guarded(m, "everything", tapped)
	m.addKeys(`timeout = "1s"`)
	c := m.open(typescript, command)
	expect(t, c.do(slowCall(3, 1)), `"reason":"timeout"`)
	waitFor(t, "the cancellation", func() bool { return m.timesReceived("notifications/cancelled") == 1 })
	for range 5 {
		expect(t, c.do(call("get-sum", `{"a":"x"}`)), "validation")
	}
	expect(t, c.do(call("get-sum", `{"a":"x"}`)), `"reason":"loop"`)
	expect(t, c.do(call("get-sum", `{"a":1,"b":2}`)), "is 3")
	waitFor(t, "six sums", func() bool { return m.timesReceived(`"get-sum"`) == 6 })
}

func TestLazySessionsAnswerAlike(t *testing.T) {
	for name, lib := range libraries {
		for server, firstCall := range map[string]request{
			"everything": call("get-roots-list", `{}`),
			"filesystem": call("list_allowed_directories", `{}`), // it has only the client's roots
			"memory":     call("search_nodes", `{"query":"nothing"}`),
		} {
			t.Run(name+"/"+server, func(t *testing.T) {
				t.Parallel()
				m := newMachine(t)
				command := guarded(m, server, []string{"sh", "-c", "tee -a received | mcp-server-" + server})
				m.write(filepath.Join(m.project, "received"), "")
				first := m.open(lib, command)
				waitFor(t, "the server to ask for roots", func() bool { return server == "memory" || m.timesReceived(`"roots":[`) > 0 })
				tools := first.do(listTools).String()

				second := m.open(lib, command)
				if got := second.do(listTools).String(); got != tools {
					t.Errorf("the record lists %s\nin place of %s", got, tools)
				}
				if sessions := m.status().Sessions; sessions[len(sessions)-1].PID != 0 {
					t.Error("the second session started its server")
				}
				if got, want := second.do(firstCall).String(), first.do(firstCall).String(); got != want {
					t.Errorf("the first call gave %s\nin place of %s", got, want)
				}
			})
		}
	}
}
