// Package session is the one path: every message between a client and its server is judged, recorded
// and forwarded here. In the order that a call travels: client.go, forward.go, server.go.
//
// One mutex guards a session. Nothing that can block on a peer happens under it: messages for the
// server wait in queues while it is slow, and those for the client go out in unlock.
package session

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/budget"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/control"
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
	running sync.WaitGroup
	saving  sync.Mutex // keeps saved states in order; taken before mu

	mu         sync.Mutex
	state      state
	unsaved    bool
	outbox     []func()
	paused     chan struct{} // closed when the pause is over
	ended      error
	handedOver bool // it ended while paused, and another will go on with it

	waiting           []*request      // judged and not sent yet, in order of arrival
	asked             map[string]*ask // the server's requests, by the id that the client knows
	held              struct{ requests, bytes int }
	fetch             *fetch
	states, rounds    vouchers // our own input_required rounds, and the server's in approved calls
	paid              vouchers // the rounds that the server has asked for
	shown             shown
	garbage, findings quota
	unsettled         []*unsettled
	neverLeft         []entry // the calls that waited when the last daemon died
	loops             budget.Loops
	lastID            int32
	stats             struct{ calls, refused, starts int }
	callID            uint64

	servedBy *config.Server // the last definition whose folders were found to allow this session
	knownAs  string         // the built-in labels that fit it
	folders  *folderCheck
	lookups  int    // of paths, that have not come back
	launch   string // under which its records are, while it rests
	process  *process
	restart  restartPolicy
	resting  bool     // it has no process, and needs none yet
	standIn  *process // is never started, and has listed what the record says
}

func open(host *Host, origin *control.Origin, client Client, saved []byte) *Session {
	s := &Session{host: host, origin: origin, client: client, started: time.Now(), asked: map[string]*ask{}}
	if saved == nil {
		s.state.ID = strings.ToLower(rand.Text()[:8])
		s.restart.wanted = true
	} else {
		s.restore(saved)
	}
	s.unsaved, s.shown = true, s.shownNow()
	if cfg := host.Config(); s.mayRest(cfg) {
		s.resting, s.restart.wanted, s.restart.last = true, false, cfg
	}
	return s
}

// unlock lets the session move on from whatever changed, then delivers what was decided.
func (s *Session) unlock() {
	s.supervise()
	s.journalHeld()
	outbox, unsaved := s.outbox, s.unsaved
	s.outbox = nil
	s.mu.Unlock()
	if unsaved {
		s.save() // first, so that the next daemon knows all that the client does
	}
	for _, deliver := range outbox {
		deliver()
	}
}

// unlockAside is unlock for the daemon's own calls, which a client that does not read must not hold up.
func (s *Session) unlockAside() { go s.unlock() }

func (s *Session) later(deliver func()) { s.outbox = append(s.outbox, deliver) }

// busy reports whether ending the server now would cost the client an answer.
func (s *Session) busy() bool {
	if s.process != nil {
		for _, r := range s.process.inFlight {
			if r.awaited() {
				return true
			}
		}
	}
	return false
}

func (s *Session) idle() bool {
	for _, r := range s.waiting {
		if !r.listens() {
			return false
		}
	}
	return !s.busy()
}

// Pause stops taking messages if no request is in flight, and reports whether it did.
func (s *Session) Pause() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused == nil && s.idle() {
		s.paused = make(chan struct{})
	}
	return s.paused != nil
}

// Resume ends a pause.
func (s *Session) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.paused != nil {
		close(s.paused)
		s.paused = nil
	}
}

// Drain waits a little for the answers that are still due to a client that has sent its last message.
func (s *Session) Drain(ctx context.Context) {
	const forStart, forAnswers, step = 20 * time.Second, 3 * time.Second, 5 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, forStart)
	defer cancel()
	for waited := time.Duration(0); waited < forAnswers && ctx.Err() == nil; time.Sleep(step) {
		s.mu.Lock()
		done, up := s.ended != nil || s.idle() && s.held.requests == s.listening(), s.process != nil && s.process.heard
		s.mu.Unlock()
		if done {
			return
		}
		if up {
			waited += step
		}
	}
}

// End answers what is outstanding with cause, and returns when the server's processes are gone.
func (s *Session) End(cause error) {
	s.mu.Lock()
	if s.ended == nil {
		s.ended, s.handedOver = cause, s.paused != nil
		s.restart.stopTimer()
		s.refuseWaiting(cause)
		if s.process != nil {
			s.process.stop(cause)
		}
	}
	s.unlock()
	s.Resume()
	s.running.Wait()
	s.host.remove(s)
}

// Info describes the session for status.
func (s *Session) Info() control.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := control.Session{
		ID: s.state.ID, Server: s.origin.Server, Token: s.origin.Token, Client: s.state.Client, Agent: s.origin.Agent,
		Folder: string(s.origin.Cwd), Protocol: s.state.Revision, Started: s.started, State: "stopped",
		Tools: s.state.Listing.Len(), InFlight: s.held.requests - s.listening(),
		Calls: s.stats.calls, Refused: s.stats.refused, Restarts: max(s.stats.starts-1, 0), Outbound: s.offersOutbound(),
	}
	if p := s.process; p != nil {
		info.State, info.PID, info.PendingRestart = "starting", p.pid, p.outdated
		if p.ready {
			info.State = "running"
		}
	}
	return info
}
