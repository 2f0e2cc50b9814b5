//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// withSchema is a session whose one tool, "t", has this output schema.
func (w *world) withSchema(schema string) (*editor, *server) {
	e, s := w.open()
	e.list(s, "", `{"tools":[{"name":"t","inputSchema":{"type":"object"},"outputSchema":`+schema+`}]}`)
	return e, s
}

// relayed returns what the editor gets when the server answers a call to "t" with body.
func (e *editor) relayed(s *server, body string) string {
	e.w.Helper()
	pass(e.peer, s.peer, call(1, "t"))
	s.send(result(1, body))
	return field(e.next(), "result")
}

func twice(value string) string {
	return fmt.Sprintf(`{"content":[{"type":"text","text":%q}],"structuredContent":%s}`, value, value)
}

func TestDropFieldsSparesWhatTheSchemaRequires(t *testing.T) {
	w := newWorld(t, `drop_fields = ["*_url"]`)
	e, s := w.withSchema(`{"type":"object","required":["html_url"]}`)
	got := e.relayed(s, twice(`{"id":1.0,"api_url":"a","html_url":"b"}`))
	if want := `{"content":[{"type":"text","text":"{\"id\":1.0}"}],"structuredContent":{"id":1.0,"html_url":"b"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMaxResultKeepsTheMaskedWhole(t *testing.T) {
	w := newWorld(t, `max_result = "2KB"`, `env = { TOKEN = "${secret:tok}" }`)
	secret := w.setSecret("tok")
	e, s := w.withSchema(`{"type":"object","required":["text"],"additionalProperties":{"type":"string"}}`)
	if small := twice(`{"text":"small"}`); e.relayed(s, small) != small {
		t.Error("a small result was changed")
	}

	lines := strings.Repeat("a line\n", 5000)
	quoted, _ := json.Marshal(lines + secret)
	large := fmt.Sprintf(`{"content":[{"type":"text","text":%s}],"structuredContent":{"text":%[1]s}}`, quoted)
	got := e.relayed(s, large)
	path := regexp.MustCompile(regexp.QuoteMeta(w.home) + `[/\w]+\.txt`).FindString(got)
	if len(got) > 2048 || path == "" {
		t.Fatalf("got %d bytes: %.3000s", len(got), got)
	}
	w.contains(field(got, "structuredContent", "text"), `"a line\n`, path)
	w.contains(w.read(path), lines+"[mcpguard masked")
	w.inNoFile(secret)

	// With no place for the file, the model gets all of it.
	must(t, os.RemoveAll(filepath.Dir(path)))
	must(t, os.WriteFile(filepath.Dir(path), nil, 0o600))
	if got := e.relayed(s, large); len(got) < 2*len(lines) || strings.Contains(got, secret) {
		t.Errorf("got %d bytes: %.300s", len(got), got)
	}
}

func TestDriftIsShownOnceAndBlocksNothing(t *testing.T) {
	w := newWorld(t, `drop_fields = ["noise"]`)
	e, s := w.withSchema(`{"type":"object","required":["id","noise"]}`)
	for i := range limits.DriftResults {
		e.relayed(s, twice(fmt.Sprintf(`{"id":%d,"owner":"a private value","noise":1}`, i)))
	}
	shows := func(count int) {
		w.eventually("the findings", func() bool {
			servers := w.reviewed().Servers
			return len(servers) == 1 && len(servers[0].Drift) == count
		})
	}
	for range 3 {
		w.contains(e.relayed(s, twice(`{"id":"7","noise":1}`)), `"id":"7"`)
	}
	shows(2)
	w.contains(w.run("review"), `tool "t"`, "owner was always there, and is gone", "id was always a number, and is now a string")
	w.inNoFile("a private value")

	// What came after the review is not approved with it.
	logged := func(count int) {
		w.eventually("the log", func() bool { return strings.Count(w.run("log", "--json"), `"event":"drift"`) == count })
	}
	e.relayed(s, twice(`{"noise":1}`))
	logged(4)
	w.contains(w.run("approve", "s", "--yes"), "Approved 2 changes in the results of s")
	shows(2)
	w.contains(w.run("review"), "id breaks the output schema (required)")
	w.run("approve", "s", "--yes")

	e.relayed(s, twice(`{"noise":1}`))
	w.run("daemon", "stop")
	w.contains(w.run("review"), "Nothing to review")
	logged(4)
}
