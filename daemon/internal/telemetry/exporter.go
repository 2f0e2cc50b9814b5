// Package telemetry sends a span for each call, and audit records, to the OpenTelemetry collector that
// the config names. It writes OTLP/HTTP JSON itself; docs/traces.md says why. It reads no OTEL_* variable.
package telemetry

import (
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Exporter is safe for concurrent use. Of its methods only Close waits for anything.
type Exporter struct {
	home    home.Dir
	secrets *mask.Set
	log     *slog.Logger
	linger  time.Duration // how long a batch waits for more, and the first pause after a failure

	sender atomic.Pointer[sender] // nil while no endpoint is set

	mu     sync.Mutex
	closed bool
}

// New returns an exporter that does nothing until Configure gives it an endpoint.
func New(h home.Dir, secrets *mask.Set, log *slog.Logger) *Exporter {
	return &Exporter{home: h, secrets: secrets, log: log, linger: time.Second}
}

// Configure puts a config in force. If its [otel] table differs, what was still queued is dropped:
// the user may just have withdrawn it from that collector.
func (e *Exporter) Configure(cfg *config.Config) {
	e.mu.Lock()
	defer e.mu.Unlock()
	old := e.sender.Load()
	if old != nil && reflect.DeepEqual(old.config.Load().OTel, cfg.OTel) {
		old.config.Store(cfg)
		return
	}
	var next *sender
	if cfg.OTel.Endpoint != "" && !e.closed {
		next = e.startSender(cfg)
	}
	if e.sender.Store(next); old != nil {
		old.abort()
	}
}

// Problem says why exports are failing, or what was lost lately. It is empty when all is well.
func (e *Exporter) Problem() string {
	if s := e.sender.Load(); s != nil {
		return s.problem()
	}
	return ""
}

// Close sends what is queued, and gives up after a second.
func (e *Exporter) Close() {
	e.mu.Lock()
	s := e.sender.Swap(nil)
	e.closed = true
	e.mu.Unlock()
	if s == nil {
		return
	}
	defer s.abort()
	s.hurry()
	select {
	case <-s.done:
	case <-time.After(limits.TraceFlush):
	}
}

// safe masks before it cuts, so that no part of a secret is left.
func (e *Exporter) safe(text string) string {
	return textutil.Cut(e.secrets.Text(text), limits.TraceTextRunes)
}
