// Command otlp-receiver runs the OpenTelemetry Collector's OTLP receiver at the address given, and
// prints each span and log record that it decodes as a line of JSON. It is a module of its own, to
// keep the Collector out of mcpguard's go.mod.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"time"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

type decoded struct {
	Signal, Name, Kind, Status, Body string
	Trace, Span, Parent, State       string
	Start, End                       time.Time
	Resource, Attributes             map[string]any
}

func main() {
	ctx, factory := context.Background(), otlpreceiver.NewFactory()
	config, settings := factory.CreateDefaultConfig(), receivertest.NewNopSettings(factory.Type())
	check(confmap.NewFromStringMap(map[string]any{"protocols::http::endpoint": os.Args[1]}).Unmarshal(config))
	spans, err := consumer.NewTraces(printSpans)
	check(err)
	records, err := consumer.NewLogs(printRecords)
	check(err)
	_, err = factory.CreateLogs(ctx, settings, config, records) // both signals share one receiver
	check(err)
	receiver, err := factory.CreateTraces(ctx, settings, config, spans)
	check(err)
	check(receiver.Start(ctx, componenttest.NewNopHost()))
	select {}
}

func printSpans(_ context.Context, traces ptrace.Traces) error {
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				check(json.NewEncoder(os.Stdout).Encode(decoded{
					Signal: "span", Name: s.Name(), Kind: s.Kind().String(), Status: s.Status().Code().String(),
					Body:  s.Status().Message(),
					Trace: s.TraceID().String(), Span: s.SpanID().String(), Parent: s.ParentSpanID().String(),
					State: s.TraceState().AsRaw(),
					Start: s.StartTimestamp().AsTime(), End: s.EndTimestamp().AsTime(),
					Resource: resource.Resource().Attributes().AsRaw(), Attributes: s.Attributes().AsRaw(),
				}))
			}
		}
	}
	return nil
}

func printRecords(_ context.Context, logs plog.Logs) error {
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, r := range scope.LogRecords().All() {
				check(json.NewEncoder(os.Stdout).Encode(decoded{
					Signal: "record", Name: r.EventName(), Status: r.SeverityNumber().String(),
					Body: r.Body().AsString(), Start: r.Timestamp().AsTime(),
					Resource: resource.Resource().Attributes().AsRaw(), Attributes: r.Attributes().AsRaw(),
				}))
			}
		}
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
