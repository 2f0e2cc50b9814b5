package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/lazy"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// process is one life of a session's server or, while that rests, of the records that stand in for it.
type process struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	config  *config.Config // as of its start
	resting bool
	visit   *pins.Visit
	work    chan struct{} // wakes its writer
	log     *slog.Logger
	logged  atomic.Int32
	stdout  mask.Stream // for what it prints there that is no message
	began   time.Time
	gone    chan struct{} // closed when its whole tree has ended

	// Under the session's lock.
	conn     mcp.Conn // set before its reader and writer start
	pid      int
	ready    bool  // the replay is done
	heard    bool  // it has said something
	troubled bool  // a failure has been reported since
	outdated bool  // to be replaced once nothing is in flight
	leaving  error // to be stopped for this once the urgent messages are out
	used     time.Time
	recorder lazy.Recorder

	urgent   []*request          // answers, cancellations and the replay
	writing  *outgoing           // with the writer
	inFlight map[string]*request // by the id that the server knows
	flights  int
	late     []*request // cancelled, oldest first

	listed  guard.Listing        // as the server gave it
	walked  bool                 // it has given its whole tool list
	schemas map[string]mcp.Value // of results, by the digest of their tool
	target  string

	awaitsRoots, idleTimer *time.Timer
}

// stopped is the cause of an end that mcpguard chose, and that is no fault of the server's.
type stopped struct{ error }

func (s stopped) Is(target error) bool { return errors.Is(s.error, target) }

func (p *process) stop(why error) { p.cancel(stopped{why}) }

// fail ends the process for a fault of its own. why completes "the server …".
func (p *process) fail(why error) { p.cancel(why) }

func (p *process) ending() bool { return p.leaving != nil || p.ctx.Err() != nil }

// deaf ends a process that no longer takes messages. Most often it has died, and its exit says more.
func (p *process) deaf(err error) {
	if p.resting {
		p.stop(err)
	}
	select {
	case <-p.ctx.Done():
	case <-time.After(3 * time.Second):
		p.fail(errors.New("closed its input"))
	}
}

func (p *process) awaitWork() {
	select {
	case <-p.work:
	case <-p.ctx.Done():
	}
}

// takes reports whether the queue may move on to r. The records take one request at a time, so that none is
// half done when one comes that wakes the server.
func (p *process) takes(r *request) bool {
	due := func(r *request) bool { return !r.cancelled && !r.acknowledged }
	if p.resting && p.find(due) != nil {
		return false
	}
	if p.resting && (r.own != nil || !lazy.Playable(r.message)) {
		p.stop(lazy.ErrNoRecord)
	}
	return p.ready && !p.ending()
}

// busy reports whether ending the process now would cost the client an answer.
func (p *process) busy() bool { return p.find((*request).awaited) != nil }

func (p *process) find(match func(*request) bool) *request {
	for _, r := range p.inFlight {
		if match(r) {
			return r
		}
	}
	return nil
}

// take ends the flight of the request that has an id, if any has.
func (p *process) take(id mcp.Value) *request {
	key := id.Key()
	r := p.inFlight[key]
	delete(p.inFlight, key)
	return r
}

// rush queues an answer or a cancellation ahead of the client's other messages. These cannot be
// refused, so a server that lets them pile up is ended.
func (p *process) rush(message *mcp.Message) {
	size := len(message.Raw)
	for _, r := range p.urgent {
		size += len(r.message.Raw)
	}
	if size > limits.HeldBytes/2 || len(p.urgent) > limits.Subscriptions+limits.InFlight {
		p.fail(errors.New("has stopped reading its input"))
		return
	}
	p.urgent = append(p.urgent, &request{message: message})
}

// keepForLateAnswer keeps a cancelled request's id taken, so that its answer is recorded and is taken
// for no other's. Most servers never send one, so only the newest are kept.
func (p *process) keepForLateAnswer(r *request) {
	r.cancelled, r.message, r.sent, r.line, r.wireID = true, new(mcp.Message), nil, nil, append([]byte(nil),
		r.wireID...)
	p.late = append(p.late, r)
	if len(p.late) > limits.InFlight {
		if key := (mcp.Value{Raw: p.late[0].wireID}).Key(); p.inFlight[key] == p.late[0] {
			delete(p.inFlight, key)
		}
		p.late = slices.Delete(p.late, 0, 1)
	}
}

func (p *process) outputSchema(tool string) mcp.Value {
	live, digest := p.visit.Definition(tool)
	schema, found := p.schemas[digest]
	if !found {
		schema = mcp.Value{Raw: live}.Object().Get("outputSchema")
		put(&p.schemas, digest, schema)
	}
	return schema
}

const complaints = 20

// complain notes a server's misbehaviour in the daemon's log, but not for ever.
func (p *process) complain(what, detail string) {
	if p.logged.Add(1) <= complaints {
		p.log.Warn(what, "detail", detail)
	}
}

// live runs a process from its start to the end of its whole tree.
func (s *Session) live(p *process, connect func(io.Writer) (mcp.Conn, error)) {
	stderr := &stderr{client: s.client, stream: mask.Stream{Set: s.host.Secrets}}
	conn, err := connect(stderr)
	if err != nil {
		close(p.gone)
		s.do(func() { s.notStarted(p, err) })
		return
	}
	s.do(func() {
		p.conn = conn
		if local, ok := conn.(interface{ PID() int }); ok {
			p.pid = local.PID()
		}
		s.replay(p)
	})

	var unsent []string
	var writer, closer sync.WaitGroup
	writer.Go(func() {
		if message := s.write(p); message != nil {
			unsent = append(unsent, message.ID.Key())
		}
	})
	closer.Go(func() {
		<-p.ctx.Done()
		_ = conn.Close()
		close(p.gone)
	})
	p.fail(s.read(p))
	writer.Wait()

	if remote, ok := conn.(remoteConn); ok {
		unsent = append(unsent, remote.Unsent()...)
	}
	if !p.resting {
		if err := p.visit.End(); err != nil {
			p.complain("cannot save the pins", err.Error())
		}
	}
	wall := s.explainEnd(p, stderr)
	s.do(func() {
		stop(p.idleTimer)
		p.writing = nil
		s.lost(p, unsent, stderr.lastWords(s.textForLog), wall)
	})
	closer.Wait() // the next process may need this one's port or lock file
	stderr.flush()
	s.do(func() { s.process = nil })
}

// lost gives everything that an ended process owed its one answer. A call is never sent again,
// but for those that it is known not to have had, whose ids are in unsentIDs.
func (s *Session) lost(p *process, unsentIDs []string, lastWords, wall string) {
	cause := context.Cause(p.ctx)
	// Some old servers exit on a probe. The client will go on to initialize, with a new process.
	probed := !p.heard && p.find(func(r *request) bool { return r.message.Method == mcp.MethodDiscover }) != nil
	chosen, planned := errors.AsType[stopped](cause)
	if errors.As(chosen.error, new(refusal.Final)) {
		cause = chosen.error
	}
	if !planned {
		cause = fmt.Errorf("the server %q %w", s.origin.Server, cause)
		if !p.heard && lastWords != "" {
			cause = fmt.Errorf("%w before it answered anything. Its own words: %q", cause, lastWords)
		}
		if wall != "" {
			cause = fmt.Errorf("%w. %s", cause, wall)
		}
		cause = proc.ExplainPrivacy(runtime.GOOS, cause)
		s.report(p, cause, p.heard)
		s.supervisor.crashed(p.began, cause)
		if !p.ready {
			s.refuseWaiting(cause)
		}
	}
	s.withdrawQuestions(p)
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
			s.ended == nil && (unsent && p.heard || p.resting || probed && method == mcp.MethodInitialize):
			r.wireID, again = nil, append(again, r)
		case unsent || p.resting || r.message.Repeatable() && !p.heard:
			s.refuse(r, refusal.NotSent(cause))
		default:
			s.refuse(r, refusal.Lost(cause))
		}
	}
	s.waiting = append(again, s.waiting...)
	s.supervisor.resting = s.supervisor.resting && !errors.Is(cause, lazy.ErrNoRecord)
	s.supervisor.wanted = s.supervisor.wanted || len(s.state.Subscriptions) > 0
}

// stderr masks a process's diagnostics for the client, and keeps their end to explain a failed start.
type stderr struct {
	client Client
	mu     sync.Mutex
	stream mask.Stream
	tail   []byte
}

func (e *stderr) Write(piece []byte) (int, error) {
	const kept = 4096
	e.mu.Lock()
	masked := e.stream.Next(piece)
	e.tail = append(e.tail, masked[max(len(masked)-kept, 0):]...)
	e.tail = e.tail[max(len(e.tail)-kept, 0):]
	e.mu.Unlock()
	e.client.Stderr(masked)
	return len(piece), nil
}

func (e *stderr) flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.client.Stderr(e.stream.Rest())
}

// lastWords is the line most likely to say what went wrong. Runtimes end with a trace or their version.
func (e *stderr) lastWords(masked func(string) string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(masked(string(e.tail))), "\n")
	best := lines[len(lines)-1]
	for _, line := range lines {
		if lower := strings.ToLower(line); strings.Contains(lower, "error:") || strings.HasPrefix(lower, "npm error") {
			best = line
			break
		}
	}
	return textutil.Line(strings.TrimSpace(best), 200)
}
