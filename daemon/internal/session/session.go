// Package session is the one path: every message between a client and its server is judged, recorded and
// forwarded here. send.go follows a message from the client to the server, and receive.go one the other way.
//
// One mutex guards a session, and nothing waits for a peer or a disk under it. A change says what is to be stored
// and delivered, and do carries that out once the lock is free.
package session

import (
	"context"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/retry"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/mcp"
)

// Client is a front's end of a session. Its methods may block, and must not keep their argument.
type Client interface {
	// Send delivers a message that answers none of the client's.
	Send(*mcp.Message)
	// Stderr delivers the server's diagnostics, masked.
	Stderr([]byte)
	// Save keeps what Host.Open needs to go on with this session in another daemon.
	Save(state []byte)
}

// Reply settles one line from the client: with its answer, or with nil if none is due. It is called
// once, but not for a subscription that is still open when the session ends.
type Reply func(answer []byte)

// Session joins one client to one server, through as many processes as it takes.
type Session struct {
	host    *Host
	origin  *control.Origin
	client  Client
	started time.Time
	layers  layers
	running sync.WaitGroup
	storing sync.Mutex // keeps the writes to the disk in order; taken before mu
	saving  sync.Mutex // likewise, the saved states

	mu         sync.Mutex
	writes     []func() // for the disk, in order
	deliveries []func() // for the client, after those
	state      state
	unsaved    bool
	paused     chan struct{} // closed when the pause is over
	ended      error
	handedOver bool // it ended while paused, and another will go on with it

	queue
	definition
	questions  questions
	rounds     consent.Rounds
	retries    retry.Memory
	loops      guard.Loops
	fetch      *fetch
	supervisor supervisor
	process    *process

	garbage, findings quota
	stats             struct{ calls, refused int }
	callID            uint64
}

// do changes the session, and then has the writer look at what waits.
func (s *Session) do(change func()) { s.step(change, true)() }

// doAside is do for the daemon's own changes, which a client that does not read must not hold up.
func (s *Session) doAside(change func()) { go s.step(change, true)() }

// step makes a change under the lock, and stores what that asks for. It returns the rest of the work.
func (s *Session) step(change func(), wakeWriter bool) (deliver func()) {
	var deliveries []func()
	var writes, unsaved bool
	s.locked(func() {
		change()
		s.supervise(wakeWriter)
		deliveries, s.deliveries = s.deliveries, nil
		writes, unsaved = len(s.writes) > 0, s.unsaved
	})
	if writes {
		s.flush()
	}
	return func() {
		if unsaved {
			s.save() // first, so that the next daemon knows all that the client does
		}
		for _, deliver := range deliveries {
			deliver()
		}
	}
}

// locked is the one way into the lock. By itself it serves for what leaves nothing to be done.
func (s *Session) locked(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

// store has a write done before anything that is delivered or sent from now on.
func (s *Session) store(write func()) { s.writes = append(s.writes, write) }

// later has something done outside the lock, in its order among the deliveries.
func (s *Session) later(deliver func()) { s.deliveries = append(s.deliveries, deliver) }

// flush returns once every write that has been asked for is done, by whichever goroutine.
func (s *Session) flush() {
	s.storing.Lock()
	defer s.storing.Unlock()
	var writes []func()
	s.locked(func() { writes, s.writes = s.writes, nil })
	for _, write := range writes {
		write()
	}
}

// Server is the name of the session's server.
func (s *Session) Server() string { return s.origin.Server }

// Wake has the session look again at what waits.
func (s *Session) Wake() {
	deliver := s.step(func() {
		s.withdrawForms()
		s.retries.Expire()
	}, false)
	go func() {
		deliver() // a dialog closes before the writer, woken next, answers its call
		s.do(func() {})
	}()
}

func (s *Session) wakeIn(wait time.Duration) *time.Timer { return time.AfterFunc(wait, s.Wake) }

// Pause stops taking messages if no request is in flight, and reports whether it did.
func (s *Session) Pause() (paused bool) {
	s.locked(func() {
		if s.paused == nil && s.idle() {
			s.paused = make(chan struct{})
		}
		paused = s.paused != nil
	})
	return paused
}

// Resume ends a pause.
func (s *Session) Resume() {
	s.locked(func() {
		if s.paused != nil {
			close(s.paused)
			s.paused = nil
		}
	})
}

// Drain waits a little for the answers that are still due to a client that has sent its last message.
func (s *Session) Drain(ctx context.Context) {
	const forStart, forAnswers, step = 20 * time.Second, 3 * time.Second, 5 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, forStart)
	defer cancel()
	for waited := time.Duration(0); waited < forAnswers && ctx.Err() == nil; time.Sleep(step) {
		var done bool
		s.locked(func() {
			p := s.process
			done = s.ended != nil || s.idle() && s.held.requests == len(s.listens()) && (p == nil || p.writing == nil)
			if p != nil && p.heard {
				waited += step
			}
		})
		if done {
			return
		}
	}
}

// End answers what is outstanding with cause, and returns when the server's processes are gone.
func (s *Session) End(cause error) {
	s.do(func() {
		if s.ended != nil {
			return
		}
		s.ended, s.handedOver = cause, s.paused != nil
		stop(s.supervisor.timer)
		s.refuseWaiting(cause)
		if s.process != nil {
			s.process.stop(cause)
		}
	})
	s.Resume()
	s.running.Wait()
	s.host.remove(s)
}

// Info describes the session for status.
func (s *Session) Info() (info control.Session) {
	s.locked(func() {
		info = control.Session{
			ID: s.state.ID, Server: s.origin.Server, Token: s.origin.Token, Client: s.state.Client,
			Agent: s.origin.Agent, Folder: string(s.origin.Cwd), Protocol: s.state.Revision, Started: s.started,
			State: "stopped", Tools: s.state.Listing.Len(), InFlight: s.held.requests - len(s.listens()),
			Calls: s.stats.calls, Refused: s.stats.refused, Restarts: max(s.supervisor.starts-1, 0),
			Outbound: s.offersOutbound(),
		}
		if p := s.realProcess(); p != nil {
			info.State, info.PID, info.PendingRestart = "starting", p.pid, p.outdated
			if p.ready && p.find(greets) == nil && (p.heard || !p.troubled) {
				info.State = "running"
			}
		}
	})
	return info
}

func stop(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
	}
}

func put[K comparable, V any](into *map[K]V, key K, value V) {
	if *into == nil {
		*into = map[K]V{}
	}
	(*into)[key] = value
}
