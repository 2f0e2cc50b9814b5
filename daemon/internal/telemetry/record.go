package telemetry

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
)

// Log queues an audit record, if the config asks for logs. It takes the fields one by one, and leaves
// out Detail as it does Arguments: that is free text, which may quote a call, a result or a web page.
func (e *Exporter) Log(r audit.Record) {
	to := e.sender.Load()
	if to == nil || !to.config.Load().OTel.Logs {
		return
	}
	server, tool, what := e.safe(r.Server), e.safe(r.Tool), cmp.Or(r.Event, string(r.Outcome))
	record := &otlpRecord{Time: time.Now().UnixNano(), EventName: "mcpguard." + cmp.Or(r.Event, "call"), Severity: severityInfo}
	record.Body.Text = strings.Join(strings.Fields(server+" "+tool+" "+what+" "+r.Reason), " ")
	if errorType(r.Outcome, r.Reason) != "" {
		record.Severity = severityWarn
	}
	record.Attributes = attributes{
		{"mcp.session.id", e.safe(r.Session)}, {"gen_ai.tool.name", tool},
		{"mcpguard.server", server}, {"mcpguard.client", e.safe(r.Client)}, {"mcpguard.agent", e.safe(r.Agent)},
		{"mcpguard.outcome", string(r.Outcome)}, {"mcpguard.reason", r.Reason}, {"mcpguard.event", r.Event},
	}
	if r.Call != 0 {
		record.Attributes = append(record.Attributes, attribute{keyCall, strconv.FormatUint(r.Call, 10)})
	}
	if r.Duration > 0 {
		record.Attributes = append(record.Attributes, attribute{keyDuration, strconv.FormatInt(r.Duration.Microseconds(), 10)})
	}
	to.add(item{record: record})
}
