package session

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/internal/pins"
	"github.com/mcpguard/mcpguard/mcp"
)

// process is one life of a session's server.
type process struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	config *config.Config // as of its start
	conn   mcp.Conn
	slow   chan func() error // to the writer, one at a time
	log    *slog.Logger
	logged atomic.Int32
	stdout mask.Stream // for what it prints there that is no message
	began  time.Time
	gone   chan struct{} // closed when its whole tree has ended

	// Under the session's lock.
	visit                  *pins.Visit
	listed                 guard.Listing // as the server gave it
	target                 string
	schemas                map[string]mcp.Value // of results, by the digest of their tool
	used                   time.Time
	walked                 bool // it has given its whole tool list
	pid                    int
	urgent                 []*request          // answers, cancellations and the replay
	inFlight               map[string]*request // by the id that the server knows
	late                   []*request          // cancelled, oldest first
	writing                *request            // with the writer
	ready                  bool                // the replay is done
	heard                  bool
	troubled               bool // a failure has been reported since it was last heard
	worked                 bool // it has been sent more than the opening requests
	recording              recording
	awaitsRoots, idleTimer *time.Timer
	outdated               bool // to be replaced once nothing is in flight
}

// stopped is the cause of an end that mcpguard chose, and that is no fault of the server's.
type stopped struct{ error }

func (p *process) stop(why error) { p.cancel(stopped{why}) }

// fail ends the process for a fault of its own. why completes "the server …".
func (p *process) fail(why error) { p.cancel(why) }

// deaf ends a process that no longer takes messages. Most often it has died, and its exit says more.
func (p *process) deaf() {
	select {
	case <-p.ctx.Done():
	case <-time.After(3 * time.Second):
		p.fail(errors.New("closed its input"))
	}
}

// live runs a process from its start to the end of its whole tree.
func (s *Session) live(p *process) {
	stderr := &stderr{client: s.client, stream: mask.Stream{Set: s.host.Secrets}}
	origin := *s.origin // which a token's sessions may share
	origin.Session = s.state.ID
	var launch string
	if server := p.config.Servers[origin.Server]; !origin.Inspect && (server.Start != "eager" || server.Idle > 0) {
		launch = s.host.Records.Launch(p.config, &origin)
	}
	conn, err := s.host.Start(p.ctx, p.config, &origin, stderr)
	if err != nil {
		close(p.gone)
		s.mu.Lock()
		defer s.unlock()
		s.notStarted(p, err)
		return
	}
	s.mu.Lock()
	p.conn, p.recording.launch = conn, launch
	if local, ok := conn.(interface{ PID() int }); ok {
		p.pid = local.PID()
	}
	s.replay(p)
	s.unlock()

	var writer, closer sync.WaitGroup
	var writeErr error
	writer.Go(func() { writeErr = s.write(p) })
	closer.Go(func() {
		<-p.ctx.Done()
		_ = conn.Close()
		close(p.gone)
	})
	p.fail(s.read(p))
	writer.Wait()
	var unsent []string
	if remote, ok := conn.(remoteConn); ok {
		unsent = remote.Unsent()
	}

	s.mu.Lock()
	if p.idleTimer != nil {
		p.idleTimer.Stop()
	}
	if err := p.visit.End(); err != nil {
		p.complain("cannot save the pins", err.Error())
	}
	if errors.Is(writeErr, mcp.ErrNotSent) || len(p.slow) > 0 {
		unsent = append(unsent, mcp.Value{Raw: p.writing.wireID}.Key())
	}
	s.lost(p, unsent, stderr.lastWords(s.textForLog))
	s.unlock()

	closer.Wait() // the next process may need this one's port or lock file
	stderr.flush()
	s.mu.Lock()
	defer s.unlock()
	s.process = nil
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

func (p *process) find(match func(*request) bool) *request {
	for _, r := range p.inFlight {
		if match(r) {
			return r
		}
	}
	return nil
}

// keepForLateAnswer keeps a cancelled request's id taken, so that its answer is recorded and is taken
// for no other's. Most servers never send one, so only the newest are kept.
func (p *process) keepForLateAnswer(r *request) {
	r.cancelled, r.message, r.sent, r.line, r.wireID = true, new(mcp.Message), nil, nil, append([]byte(nil), r.wireID...)
	if p.late = append(p.late, r); len(p.late) > limits.InFlight {
		if key := (mcp.Value{Raw: p.late[0].wireID}).Key(); p.inFlight[key] == p.late[0] {
			delete(p.inFlight, key)
		}
		p.late = slices.Delete(p.late, 0, 1)
	}
}

const complaints = 20

// complain notes a server's misbehaviour in the daemon's log, but not for ever.
func (p *process) complain(what, detail string) {
	if p.logged.Add(1) <= complaints {
		p.log.Warn(what, "detail", detail)
	}
}
