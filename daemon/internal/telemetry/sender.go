package telemetry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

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
	s := &sender{Exporter: e, queue: make(chan item, limits.TraceQueue), done: make(chan struct{}), failures: map[signal]error{}}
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
func export[T otlpSpan | otlpRecord](ctx context.Context, s *sender, to *collector, closing <-chan struct{}, kind signal, items []*T) {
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
