package telemetry

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// The values of OTLP's enumerations that are used here.
const (
	kindClient   = 3
	statusError  = 2
	severityInfo = 9
	severityWarn = 13
)

type otlpSpan struct {
	TraceID      string     `json:"traceId"`
	SpanID       string     `json:"spanId"`
	ParentSpanID string     `json:"parentSpanId,omitzero"`
	TraceState   string     `json:"traceState,omitzero"`
	Flags        uint32     `json:"flags"`
	Name         string     `json:"name"`
	Kind         int        `json:"kind"`
	Start        int64      `json:"startTimeUnixNano,string"`
	End          int64      `json:"endTimeUnixNano,string"`
	Attributes   attributes `json:"attributes"`
	Status       struct {
		Code int `json:"code"`
	} `json:"status,omitzero"`
}

type otlpRecord struct {
	Time       int64      `json:"timeUnixNano,string"`
	EventName  string     `json:"eventName"`
	Severity   int        `json:"severityNumber"`
	Body       otlpValue  `json:"body"`
	Attributes attributes `json:"attributes"`
}

type otlpValue struct {
	Text   string `json:"stringValue,omitzero"`
	Number string `json:"intValue,omitzero"` // OTLP writes it in quotes too
}

// The attributes that are numbers.
const (
	keyCall     = "mcpguard.call"
	keyDuration = "mcpguard.duration_us"
)

type (
	attribute  struct{ key, value string }
	attributes []attribute
)

// MarshalJSONTo leaves out the attributes that are empty.
func (all attributes) MarshalJSONTo(encoder *jsontext.Encoder) error {
	type pair struct {
		Key   string    `json:"key"`
		Value otlpValue `json:"value"`
	}
	pairs := make([]pair, 0, len(all))
	for _, a := range all {
		if a.key == keyCall || a.key == keyDuration {
			pairs = append(pairs, pair{a.key, otlpValue{Number: a.value}})
		} else if a.value != "" {
			pairs = append(pairs, pair{a.key, otlpValue{Text: a.value}})
		}
	}
	return json.MarshalEncode(encoder, pairs)
}

// signal is a kind of data: where it is posted, and what its request calls it.
type signal struct{ path, group, list string }

var (
	traces = signal{"/v1/traces", "Spans", "spans"}
	logs   = signal{"/v1/logs", "Logs", "logRecords"}
)

// encode writes an export request. Bytes that are not UTF-8 become U+FFFD.
func encode[T otlpSpan | otlpRecord](kind signal, items []*T) ([]byte, error) {
	host, _ := os.Hostname() // without one, the attribute is left out
	resource, err := json.Marshal(attributes{
		{"service.name", "mcpguard"}, {"service.version", proc.Version()}, {"host.name", host},
		{"os.type", runtime.GOOS},
	}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	list, err := json.Marshal(items, jsontext.AllowInvalidUTF8(true))
	return fmt.Appendf(nil,
		`{"resource%[1]s":[{"resource":{"attributes":%[2]s},"scope%[1]s":[{"scope":{"name":"mcpguard"},%[3]q:%[4]s}]}]}`,
		kind.group, resource, kind.list, list), err
}

// Log queues an audit record, if the config asks for logs. It takes the fields one by one, and leaves
// out Detail as it does Arguments: that is free text, which may quote a call, a result or a web page.
func (e *Exporter) Log(r audit.Record) {
	to := e.sender.Load()
	if to == nil || !to.config.Load().OTel.Logs {
		return
	}
	server, tool, what := e.safe(r.Server), e.safe(r.Tool), cmp.Or(r.Event, string(r.Outcome))
	record := &otlpRecord{
		Time: time.Now().UnixNano(), EventName: "mcpguard." + cmp.Or(r.Event, "call"), Severity: severityInfo,
	}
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
		record.Attributes = append(record.Attributes, attribute{
			keyDuration, strconv.FormatInt(r.Duration.Microseconds(), 10),
		})
	}
	to.add(item{record: record})
}
