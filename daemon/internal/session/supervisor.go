package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/lazy"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	firstBackOff = 100 * time.Millisecond // after the second crash in a row; it doubles from there
	maxBackOff   = 30 * time.Second
	maxHold      = 2 * time.Second  // a request waits this long for a restart, or is refused
	settledAfter = 30 * time.Second // a process that lived this long was not in a crash loop
)

// supervisor decides when a session that has no process gets one.
type supervisor struct {
	resting   bool           // the records may do for now
	launch    string         // under which those are
	wanted    bool           // a process, even with no message waiting
	stalled   bool           // the last start failed; wait for a request or an edit, since it may prompt the user
	redefined bool           // the next process may have other tools
	last      *config.Config // as of the last start
	starts    int
	crashes   int
	notBefore time.Time
	cause     error
	timer     *time.Timer
}

func (v *supervisor) crashed(began time.Time, cause error) {
	if time.Since(began) > settledAfter {
		v.crashes = 0
	}
	v.crashes++
	if v.crashes > 1 {
		v.notBefore, v.cause = time.Now().Add(min(firstBackOff<<min(v.crashes-2, 16), maxBackOff)), cause
	}
}

func (v *supervisor) forgive() { v.stalled, v.crashes, v.notBefore = false, 0, time.Time{} }

// realProcess is the server's, or nil if there is none.
func (s *Session) realProcess() *process {
	if s.process == nil || s.process.resting {
		return nil
	}
	return s.process
}

func (s *Session) connected() bool { return s.realProcess() != nil && s.process.conn != nil }

// beginAtRest lets a new session do without a process, if there are records for it.
func (s *Session) beginAtRest(cfg *config.Config) {
	server, err := s.server(cfg)
	if err != nil || server.Start == "eager" || s.origin.Inspect || len(s.state.Subscriptions) > 0 {
		return
	}
	records := s.host.Records
	launch := records.Launch(cfg, s.origin)
	s.state.AsksForRoots = s.state.AsksForRoots || records.Has(server.Name, launch, lazy.AsksForRoots)
	if launch != "" && records.Any(server.Name, launch) && !records.Has(server.Name, launch, lazy.Restless) {
		s.supervisor = supervisor{resting: true, launch: launch, last: cfg}
	}
}

// supervise starts or replaces the process, as the session's state now asks.
func (s *Session) supervise(wakeWriter bool) {
	p, v := s.process, &s.supervisor
	switch {
	case s.ended != nil:
		return
	case p == nil:
		if !v.stalled && (v.wanted || len(s.waiting) > 0) {
			s.start()
		}
	case p.resting && v.wanted:
		p.stop(lazy.ErrNoRecord)
	case p.outdated && !p.busy():
		p.stop(errors.New("the server was restarted because its config or a secret changed"))
	case !s.stopIfIdle(p):
		s.refuseOverdue(p)
		if wakeWriter && len(s.waiting)+len(p.urgent) > 0 && len(p.work) == 0 {
			p.work <- struct{}{}
		}
	}
	if p == nil || !p.ready || p.ending() || p.writing != nil || s.lookups > 0 { // the writer will not get to them soon
		for _, r := range s.waiting {
			s.noteHeld(r)
		}
	}
}

func (s *Session) start() {
	v, cfg := &s.supervisor, s.host.Config()
	if wait := time.Until(v.notBefore); wait > 0 {
		if wait > maxHold {
			s.refuseWaiting(
				fmt.Errorf("%w. It keeps ending, so it is not started again for %v; `mcpguard status` has more",
					v.cause, wait.Round(time.Second)))
		}
		stop(v.timer)
		v.timer = s.wakeIn(wait)
		return
	}
	if _, err := s.server(cfg); err != nil {
		v.stalled = true
		s.refuseWaiting(err)
		return
	}
	name := s.origin.Server
	edited := v.last != nil && !cfg.SameLaunch(v.last, name)
	v.resting = v.resting && !v.wanted && !edited
	p := &process{
		config: cfg, resting: v.resting, visit: s.host.Pins.Visit(name), began: time.Now(), used: time.Now(),
		work: make(chan struct{}, 1), gone: make(chan struct{}), inFlight: map[string]*request{},
		stdout: mask.Stream{Set: s.host.Secrets}, log: s.host.Log.With("server", name, "session", s.state.ID),
		recorder: lazy.Recorder{Shelf: s.host.Records, Server: name, Later: func(save func() error) {
			s.saveLater("a server's record", save)
		}},
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	s.process = p
	connect := func(stderr io.Writer) (mcp.Conn, error) { return s.launch(p, stderr) }
	if p.resting {
		player := s.host.Records.Play(name, v.launch, s.state.Initialize)
		connect = func(io.Writer) (mcp.Conn, error) { return player, nil }
	} else {
		v.wanted, v.last, v.redefined, v.starts = false, cfg, v.redefined || edited, v.starts+1
	}
	s.running.Go(func() { s.live(p, connect) })
}

// launch starts the server itself. The lock is not held.
func (s *Session) launch(p *process, stderr io.Writer) (mcp.Conn, error) {
	if s.origin.Builtin {
		return &standIn{answers: make(chan []byte, 1), done: p.ctx.Done()}, nil
	}
	origin := *s.origin // which a token's sessions may share
	origin.Session = s.state.ID
	if server := s.base(p.config); !origin.Inspect && (server.Start != "eager" || server.Idle > 0) {
		launch := s.host.Records.Launch(p.config, &origin)
		roots := s.host.Records.Has(origin.Server, launch, lazy.AsksForRoots)
		s.locked(func() { p.recorder.Launch, s.state.AsksForRoots = launch, s.state.AsksForRoots || roots })
	}
	return s.host.Start(p.ctx, p.config, &origin, stderr)
}

func (s *Session) notStarted(p *process, err error) {
	s.process = nil
	if p.ctx.Err() != nil {
		return
	}
	p.stop(err)
	err = proc.ExplainPrivacy(runtime.GOOS, fmt.Errorf("the server %q cannot start: %w", s.origin.Server, err))
	s.report(p, err, false)
	s.supervisor.stalled = true
	s.refuseWaiting(err)
}

func (s *Session) report(p *process, err error, crash bool) {
	// The next session should meet the fault at once, or see that it is over.
	p.recorder.Later(func() error { return s.host.Records.Forget(s.origin.Server) })
	s.host.Report(s.origin.Server, &control.Problem{
		Time: time.Now(), Text: s.host.Secrets.Text(err.Error()), Crash: crash,
	})
}

func greets(r *request) bool { return r.message.Method == mcp.MethodInitialize }

// watchGreeting reports a server that leaves its handshake unanswered. Its next word takes that back.
func (s *Session) watchGreeting(p *process, r *request) {
	if p.resting || !greets(r) && (p.heard || r.method != mcp.MethodDiscover) {
		return
	}
	key := mcp.Value{Raw: r.wireID}.Key()
	timer := s.whileAlive(p, limits.SlowStart, func() {
		if p.inFlight[key] == r && (!p.heard || r.method == mcp.MethodInitialize) {
			p.troubled = true
			s.host.Report(s.origin.Server, &control.Problem{Time: time.Now(), Text: fmt.Sprintf(
				"the server %q has not answered %s in %v. Look for its stderr in the editor's log, check its command "+
					"or address in the config, and reconnect it", s.origin.Server, r.method, limits.SlowStart)})
		}
	})
	context.AfterFunc(p.ctx, func() { timer.Stop() })
}

// replay brings a new process to where the last one was, unseen by the client, and then lets the
// client's messages through. A client that is about to shake hands itself needs none of it.
func (s *Session) replay(p *process) {
	if p.resting {
		p.ready = true
		return
	}
	if slices.ContainsFunc(s.waiting, greets) {
		s.state.Rested = false
		s.ready(p)
		return
	}
	if s.state.Initialize == nil {
		s.ready(p)
		return
	}
	timer := time.AfterFunc(limits.OwnRequest, func() {
		p.fail(fmt.Errorf("was restarted, and did not answer initialize in %v", limits.OwnRequest))
	})
	p.sendOwn(mcp.MethodInitialize, s.state.Initialize, func(answer *mcp.Message, err error) {
		timer.Stop()
		// No crash: it is down, or wants a login.
		if errors.As(err, new(*refusal.Failure)) || errors.As(err, new(unchecked)) {
			p.stop(err)
			s.supervisor.stalled = true
			s.refuseWaiting(err)
			return
		}
		if err != nil || answer.Failed() {
			p.fail(errors.New("was restarted, and did not accept initialize again"))
			return
		}
		if s.state.Initialized {
			s.state.Rested = s.state.Rested || s.state.AsksForRoots // so that no call comes before its roots
			initialized, _ := mcp.Parse(wire.Notification(mcp.MethodInitialized, nil))
			p.rush(initialized)
		}
		if s.state.LogLevel != nil {
			p.sendOwn(mcp.MethodSetLevel, s.state.LogLevel, nil)
		}
		for _, uri := range slices.Sorted(maps.Keys(s.state.Subscriptions)) {
			p.sendOwn(mcp.MethodSubscribe, s.state.Subscriptions[uri], nil)
		}
		s.ready(p)
	})
}

// sendOwn sends a request of mcpguard's ahead of the client's. Without answered, the answer is dropped.
func (p *process) sendOwn(method string, params []byte, answered func(*mcp.Message, error)) {
	r, err := ownRequest(method, params, answered)
	if err != nil {
		p.fail(fmt.Errorf("cannot be sent %s again: %w", method, err))
		return
	}
	p.urgent = append(p.urgent, r)
}

func (s *Session) ready(p *process) {
	if s.state.Rested {
		s.catchUp(p)
		return
	}
	p.ready = true
	if !s.supervisor.redefined {
		return
	}
	// Another command or secret may mean other tools.
	s.supervisor.redefined = false
	s.listsChanged()
}

// rootsSettle is for a server to act on its roots. No message says when it has.
const rootsSettle = 50 * time.Millisecond

// catchUp readies the first process after a rest. A server that was started with its editor has long had
// its roots when the first call comes, so that call waits for them.
func (s *Session) catchUp(p *process) {
	hasRoots := mcp.Value{Raw: s.state.Initialize}.Object().Get("capabilities").Object().Get("roots").Present()
	if !hasRoots || !s.state.Initialized || !s.state.AsksForRoots {
		s.relistAll(p)
		return
	}
	p.awaitsRoots = s.whileAlive(p, limits.RootsWait, func() {
		if p.awaitsRoots != nil {
			p.awaitsRoots = nil
			s.relistAll(p)
		}
	})
}

// whileAlive makes a change later, unless the process has ended by then.
func (s *Session) whileAlive(p *process, wait time.Duration, change func()) *time.Timer {
	return time.AfterFunc(wait, func() {
		s.do(func() {
			if p.ctx.Err() == nil {
				change()
			}
		})
	})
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
			s.remove(r)
			s.refuse(r, refusal.NotSent(errors.New("the server's config or a secret has changed, and it is restarted "+
				"as soon as the calls that are in flight have finished or been cancelled")))
		}
	}
}

// stopIfIdle stops a process that has not been used for as long as the user allows, and reports whether it did.
func (s *Session) stopIfIdle(p *process) bool {
	limit := time.Duration(s.servedBy.Idle)
	if limit == 0 || !p.ready || p.resting || p.ending() {
		return false
	}
	left := limit - time.Since(p.used)
	if left <= 0 && !s.inUse(p) {
		p.stop(errors.New("the server was stopped because it was idle"))
		s.supervisor.resting, s.supervisor.launch = true, p.recorder.Launch
		s.state.Rested, s.unsaved = true, true
		return true
	}
	if left <= 0 {
		left = limit
	}
	if p.idleTimer == nil {
		p.idleTimer = s.wakeIn(left)
	} else {
		p.idleTimer.Reset(left)
	}
	return false
}

func (s *Session) inUse(p *process) bool {
	watches := func(listen *request) bool { return !lazy.OnlyLists(listen.message) }
	return !s.idle() || len(s.state.Subscriptions) > 0 || slices.ContainsFunc(s.listens(), watches) ||
		s.questions.any(func(q *question) bool { return q.from == p }) || s.host.Tasks.Pending(s.state.ID, p.began)
}
