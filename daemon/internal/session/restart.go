package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/internal/proc"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	firstBackOff = 100 * time.Millisecond // after the second crash in a row; it doubles from there
	maxBackOff   = 30 * time.Second
	maxHold      = 2 * time.Second  // a request waits this long for a restart, or is refused
	settledAfter = 30 * time.Second // a process that lived this long was not in a crash loop
)

// restartPolicy decides when a session that has no process gets one.
type restartPolicy struct {
	wanted    bool           // even with no message waiting
	stalled   bool           // the last start failed; wait for a request or an edit, since it may prompt the user
	redefined bool           // the next process may have other tools
	last      *config.Config // as of the last start
	crashes   int
	notBefore time.Time
	cause     error
	timer     *time.Timer
}

func (r *restartPolicy) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

// supervise starts, feeds or replaces the process, as the session's state now asks.
func (s *Session) supervise() {
	switch p := s.process; {
	case s.ended != nil:
	case p == nil:
		if !s.rest() && !s.restart.stalled && (s.restart.wanted || len(s.waiting) > 0) {
			s.start()
		}
	case p.outdated && !s.busy():
		p.stop(errors.New("the server was restarted because its config or a secret changed"))
	case !s.stopIfIdle(p):
		s.refuseOverdue(p)
		s.forward(p)
	}
}

// awaitsSuccessor keeps new work from a process that is to be replaced, since the next may be allowed less.
func (s *Session) awaitsSuccessor(p *process, r *request) bool {
	waits := p.outdated && r.reply != nil && r.message.Kind == mcp.Request && r.method != mcp.MethodPing
	if waits && r.timer == nil {
		r.timer = s.wakeIn(limits.RestartHold - time.Since(r.began))
	}
	return waits
}

func (s *Session) refuseOverdue(p *process) {
	if !p.outdated || !p.ready {
		return
	}
	for _, r := range slices.Clone(s.waiting) {
		if s.awaitsSuccessor(p, r) && !r.listens() && time.Since(r.began) >= limits.RestartHold {
			s.waiting = slices.DeleteFunc(s.waiting, func(other *request) bool { return other == r })
			s.refuse(r, refusal.NotSent(errors.New("the server's config or a secret has changed, and it is restarted "+
				"as soon as the calls that are in flight have finished or been cancelled")))
		}
	}
}

// Outdated is the definition under which the server still runs, if that is no longer the config's.
func (s *Session) Outdated() *config.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.process; p != nil && !s.host.Config().SameLaunch(p.config, s.origin.Server) {
		return p.config.Servers[s.origin.Server]
	}
	return nil
}

func (s *Session) start() {
	if wait := time.Until(s.restart.notBefore); wait > 0 {
		if wait > maxHold {
			s.refuseWaiting(fmt.Errorf("%w. It keeps ending, so it is not started again for %v; `mcpguard status` has more",
				s.restart.cause, wait.Round(time.Second)))
		}
		s.restart.stopTimer()
		s.restart.timer = s.wakeIn(wait)
		return
	}
	cfg := s.host.Config()
	if _, err := s.server(cfg); err != nil {
		s.restart.stalled = true
		s.refuseWaiting(err)
		return
	}
	p := s.newProcess(cfg)
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	if last := s.restart.last; last != nil && !cfg.SameLaunch(last, s.origin.Server) {
		s.restart.redefined = true
	}
	s.process, s.restart.wanted, s.restart.last = p, false, cfg
	s.stats.starts++
	s.running.Go(func() { s.live(p) })
}

func (s *Session) newProcess(cfg *config.Config) *process {
	return &process{
		config: cfg, slow: make(chan func() error, 1), began: time.Now(), used: time.Now(),
		gone: make(chan struct{}), visit: s.host.Pins.Visit(s.origin.Server), inFlight: map[string]*request{},
		stdout: mask.Stream{Set: s.host.Secrets}, log: s.host.Log.With("server", s.origin.Server, "session", s.state.ID),
	}
}

func (s *Session) wakeIn(wait time.Duration) *time.Timer {
	return time.AfterFunc(wait, s.Wake)
}

func (s *Session) notStarted(p *process, err error) {
	s.process = nil
	if p.ctx.Err() != nil {
		return
	}
	p.stop(err)
	err = proc.ExplainPrivacy(runtime.GOOS, fmt.Errorf("the server %q cannot start: %w", s.origin.Server, err))
	s.report(err, false)
	s.restart.stalled = true
	s.refuseWaiting(err)
}

func (s *Session) report(err error, crash bool) {
	s.outdateRecords(nil) // the next session should meet the fault at once, or see that it is over
	s.host.Report(s.origin.Server, &control.Problem{Time: time.Now(), Text: s.host.Secrets.Text(err.Error()), Crash: crash})
}

// lost gives everything that an ended process owed its one answer. A call is never sent again,
// but for those that it is known not to have had, whose ids are in unsentIDs.
func (s *Session) lost(p *process, unsentIDs []string, lastWords string) {
	cause := context.Cause(p.ctx)
	// Some old servers exit on a probe. The client will go on to initialize, with a new process.
	probed := !p.heard && p.find(func(r *request) bool { return r.message.Method == mcp.MethodDiscover }) != nil
	chosen, planned := errors.AsType[stopped](cause)
	if planned && errors.As(chosen.error, new(refusal.Final)) {
		cause = chosen.error
	}
	if !planned {
		cause = fmt.Errorf("the server %q %w", s.origin.Server, cause)
		if !p.heard && lastWords != "" {
			cause = fmt.Errorf("%w before it answered anything. Its own words: %q", cause, lastWords)
		}
		cause = proc.ExplainPrivacy(runtime.GOOS, cause)
		s.crashed(p, cause)
		if !p.ready {
			s.refuseWaiting(cause)
		}
	}
	s.withdrawAsks(p)
	owed := slices.SortedFunc(maps.Values(p.inFlight), func(a, b *request) int { return a.began.Compare(b.began) })
	owed, p.inFlight, p.urgent = append(owed, p.urgent...), nil, nil
	var again []*request
	for _, r := range owed {
		unsent := r.wireID != nil && slices.Contains(unsentIDs, mcp.Value{Raw: r.wireID}.Key())
		switch method := r.message.Method; {
		case r.own != nil:
			r.own(nil, cause)
		case r.reply == nil:
			r.turn.Leave()
		case r.closed:
			s.settle(r, nil)
		case r.listens() && (planned || r.acknowledged),
			planned && method == mcp.MethodDiscover && s.state.Initialize == nil && (s.ended == nil || s.handedOver),
			s.ended == nil && (unsent && p.heard || probed && method == mcp.MethodInitialize):
			r.wireID, again = nil, append(again, r)
		case unsent || repeatable(r.message) && !p.heard:
			s.refuse(r, refusal.NotSent(cause))
		default:
			s.refuse(r, refusal.Lost(cause))
		}
	}
	s.waiting = append(again, s.waiting...)
	s.restart.wanted = s.restart.wanted || len(s.state.Subscriptions) > 0
}

func (s *Session) crashed(p *process, cause error) {
	s.report(cause, p.heard)
	if time.Since(p.began) > settledAfter {
		s.restart.crashes = 0
	}
	if s.restart.crashes++; s.restart.crashes > 1 {
		backOff := min(firstBackOff<<min(s.restart.crashes-2, 16), maxBackOff)
		s.restart.notBefore, s.restart.cause = time.Now().Add(backOff), cause
	}
}
