package limits

import "time"

// Traces.
const (
	TraceQueue     = 2_048 // spans and records that wait for the collector; more are dropped
	TraceBatch     = 512
	TraceTextRunes = 256 // a name in a span or record
	TraceState     = 512 // bytes of a caller's tracestate
	TraceExport    = 10 * time.Second
	TraceFlush     = time.Second // when the daemon stops
)
