// Package telemetry sends a span for each call, and audit records, to the OpenTelemetry collector that
// the config names. It writes OTLP/HTTP JSON itself; docs/audit.md says why. It reads no OTEL_* variable.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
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
	e.sender.Store(next)
	if old != nil {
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

const (
	longestPause = time.Minute
	lossShown    = 10 * time.Minute
)

// item is a span or a record.
type item struct {
	span   *otlpSpan
	record *otlpRecord
}

// sender is the queue and the goroutine of one [otel] table.
type sender struct {
	*Exporter
	config atomic.Pointer[config.Config]
	queue  chan item
	hurry  context.CancelFunc // sends what is queued, once, and then ends
	abort  context.CancelFunc
	done   chan struct{}

	mu       sync.Mutex
	failures map[signal]error // of each one's last export
	lost     int
	lastLoss time.Time
}

func (e *Exporter) startSender(cfg *config.Config) *sender {
	s := &sender{
		Exporter: e, queue: make(chan item, limits.TraceQueue), done: make(chan struct{}), failures: map[signal]error{},
	}
	s.config.Store(cfg)
	ctx, abort := context.WithCancel(context.Background())
	calm, hurry := context.WithCancel(ctx)
	s.abort, s.hurry = abort, hurry
	go s.run(ctx, calm.Done())
	return s
}

func (s *sender) add(next item) {
	select {
	case s.queue <- next:
	default:
		s.lose(1)
	}
}

func (s *sender) run(ctx context.Context, closing <-chan struct{}) {
	defer close(s.done)
	to := &collector{home: s.home, secrets: s.secrets}
	defer to.close()
	for ctx.Err() == nil {
		spans, records := s.gather(closing)
		if len(spans)+len(records) == 0 {
			return
		}
		export(ctx, s, to, closing, traces, spans)
		export(ctx, s, to, closing, logs, records)
	}
}

// gather waits for a first item, and then a little for more. It returns none only when closing.
func (s *sender) gather(closing <-chan struct{}) (spans []*otlpSpan, records []*otlpRecord) {
	var due <-chan time.Time
	for len(spans)+len(records) < limits.TraceBatch {
		var next item
		select {
		case next = <-s.queue:
		case <-due:
			return spans, records
		case <-closing:
			if len(s.queue) == 0 {
				return spans, records
			}
			continue
		}
		if next.span != nil {
			spans = append(spans, next.span)
		} else {
			records = append(records, next.record)
		}
		if due == nil {
			due = time.After(s.linger)
		}
	}
	return spans, records
}

// export holds on to a batch for as long as trying again may help, so a laptop that was offline catches up.
func export[T otlpSpan | otlpRecord](
	ctx context.Context, s *sender, to *collector, closing <-chan struct{}, kind signal, items []*T,
) {
	if len(items) == 0 {
		return
	}
	body, err := encode(kind, items)
	if err != nil {
		s.note(kind, err)
		s.lose(len(items))
		return
	}
	for pause, last := s.linger, false; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		rejected, err := to.post(ctx, s.config.Load(), kind, body)
		if ctx.Err() != nil {
			return
		}
		s.note(kind, err)
		later, again := errors.AsType[tryLater](err)
		if !again || last {
			if err != nil {
				rejected = len(items)
			}
			s.lose(min(rejected, len(items)))
			return
		}
		select {
		case <-time.After(max(later.after, pause/2+rand.N(pause/2))): //nolint:gosec // jitter, or a team's laptops would return together
		case <-closing:
			last = true
		}
	}
}

func (s *sender) note(kind signal, err error) {
	s.mu.Lock()
	was := s.failures[kind]
	s.failures[kind] = err
	s.mu.Unlock()
	if err != nil && was == nil {
		s.log.Warn("cannot export to the collector", "error", s.secrets.Text(err.Error()))
	}
}

func (s *sender) lose(count int) {
	if count > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lost, s.lastLoss = s.lost+count, time.Now()
	}
}

func (s *sender) problem() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	lost := fmt.Sprintf("spans and records dropped: %d", s.lost)
	for _, kind := range []signal{traces, logs} {
		if err := s.failures[kind]; err != nil {
			return s.secrets.Text(fmt.Sprintf("%v (%s)", err, lost))
		}
	}
	if time.Since(s.lastLoss) < lossShown {
		return "lately the collector was away, fell behind or rejected some (" + lost + ")"
	}
	return ""
}
