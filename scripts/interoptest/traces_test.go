//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// exported is a span or a log record, as the OpenTelemetry Collector's receiver decoded it.
type exported struct {
	Signal, Name, Kind, Status, Body string
	Trace, Span, Parent, State       string
	Start, End                       time.Time
	Resource, Attributes             map[string]json.RawMessage
}

func (m *machine) exported(signal, tool, outcome string) (found exported) {
	m.t.Helper()
	waitFor(m.t, fmt.Sprint("the ", signal, " of ", tool), func() bool {
		for line := range strings.Lines(m.read(filepath.Join(m.project, "decoded"))) {
			found = exported{}
			if json.Unmarshal([]byte(line), &found) == nil && found.Signal == signal &&
				found.has("gen_ai.tool.name", tool) && found.has("mcpguard.outcome", outcome) {
				return true
			}
		}
		return false
	})
	return found
}

func (e exported) has(key, text string) bool { return string(e.Attributes[key]) == `"`+text+`"` }

func TestCollectorDecodesSpansAndRecords(t *testing.T) {
	const trace, parent = "0123456789abcdef0123456789abcdef", "fedcba9876543210"
	m := newMachine(t)
	m.write(filepath.Join(m.home, ".mcpguard", "config.toml"), "[otel]\nendpoint = \"http://127.0.0.1:4318\"\nlogs = true\n")
	began := time.Now()
	c := m.open(typescript, guarded(m, "everything", tapped))

	// The collector is not up yet, so this call's span has to wait for it.
	expect(t, c.do(ask("tools/call", `{"name":"echo","arguments":{"message":"confidential"},`+
		`"_meta":{"traceparent":"00-`+trace+`-`+parent+`-01","tracestate":"vendor=1"}}`)), "Echo: confidential")
	waitFor(t, "status to name the collector", func() bool {
		screen, _ := m.run("mcpguard", "status")
		return strings.Contains(screen, "gave no answer")
	})
	m.serve("4318", "ADDRESS=127.0.0.1:4318", "sh", "-c", "exec otlp-receiver $ADDRESS >decoded")
	expect(t, c.do(call("get-sum", `{"a":"confidential"}`)), `"isError":true`)
	expect(t, c.do(call("guessed", `{}`)), `"unlisted"`)

	span := m.exported("span", "echo", "ok")
	host, _ := os.Hostname()
	if span.Name != "tools/call echo" || span.Kind != "Client" || span.Status != "Unset" || span.Trace != trace || span.Parent != parent ||
		span.State != "vendor=1" || span.Start.Before(began) || !span.End.After(span.Start) || span.End.After(time.Now()) ||
		!span.has("mcp.method.name", "tools/call") || !span.has("mcp.protocol.version", "2025-11-25") || !span.has("network.transport", "pipe") ||
		!span.has("mcpguard.server", "everything") || string(span.Resource["host.name"]) != `"`+host+`"` {
		t.Errorf("the span is %s", canonical(span))
	}
	if m.timesReceived(`"traceparent":"00-`+trace+`-`+span.Span+`-01"`) != 1 {
		t.Errorf("the server's span would not be the child of %s", span.Span)
	}
	if span = m.exported("span", "get-sum", "error"); span.Status != "Error" || !span.has("error.type", "tool_error") || span.Parent != "" || m.timesReceived(span.Trace) != 1 {
		t.Errorf("a failed call's span is %s", canonical(span))
	}
	if span = m.exported("span", "guessed", "refused"); span.Name != "tools/call" || !span.has("mcpguard.reason", "unlisted") {
		t.Errorf("a refused call's span is %s", canonical(span))
	}

	m.exported("record", "echo", "sent")
	record := m.exported("record", "get-sum", "error")
	var micros int
	must(t, json.Unmarshal(record.Attributes["mcpguard.duration_us"], &micros))
	if record.Name != "mcpguard.call" || record.Body != "everything get-sum error" || record.Status != "Warn" || record.Start.Before(began) || micros <= 0 {
		t.Errorf("the record is %s", canonical(record))
	}
	if decoded := m.read(filepath.Join(m.project, "decoded")); strings.Contains(decoded, "confidential") {
		t.Errorf("an argument or a result was exported:\n%s", decoded)
	}
}
