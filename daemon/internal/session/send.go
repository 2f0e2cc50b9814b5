package session

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// This file follows a client's message to the server: Receive, admit, enqueue; then, in the process's one writer,
// next, release, record and write. Nothing else gives a server a message.

// Receive takes a line from the client. It never waits for the server. If it returns false the
// session has ended, and the line was not acted on.
func (s *Session) Receive(line *Line, reply Reply) (taken bool) {
	s.awaitSecrets()
	s.host.Pins.Load(s.origin.Server)
	s.Relook()
	if line.parts[0].batched {
		reply = gather(len(line.parts), reply)
	}
	for {
		var paused chan struct{}
		s.do(func() {
			paused, taken = s.paused, s.paused == nil && s.ended == nil
			if !taken {
				return
			}
			for _, part := range line.parts {
				s.admit(&request{message: part.message, line: line, reply: reply, began: time.Now()}, part.err)
			}
		})
		if paused == nil {
			return taken
		}
		<-paused
	}
}

var errDaemonDied = errors.New("the mcpguard daemon ended unexpectedly, and has been restarted")

// admit settles what needs no server.
func (s *Session) admit(r *request, unreadable error) {
	s.identify(r.message)
	if name, called := r.message.Called(); called {
		s.beginCall(r, name)
	}
	if unreadable == nil {
		unreadable = s.takeOurRound(r)
	}
	r.sent, r.method = r.message, r.message.Method
	r.source = s.source(r)
	r.acknowledged = r.line.Lost && r.listens() && s.state.Acknowledged[r.message.ID.Key()]
	s.hold(r, +1)
	lost := r.line.Lost && r.message.Kind == mcp.Request && !r.message.Repeatable()
	switch {
	case r.message.Kind == mcp.Response:
		s.answerQuestion(r.message, unreadable)
		s.settle(r, nil)
	case unreadable != nil:
		s.refuse(r, refusal.Unreadable(unreadable))
	case r.message.Kind == mcp.Notification && r.method == mcp.MethodCancelled:
		s.cancelByID(r.message)
		s.settle(r, nil)
	case lost && s.retries.NeverLeft(&r.retry):
		s.refuse(r, refusal.NotSent(errDaemonDied))
	case lost:
		s.refuse(r, refusal.Lost(errDaemonDied))
	default:
		s.enqueue(r)
	}
}

// identify learns the client's name and revision from whichever message first gives them.
func (s *Session) identify(message *mcp.Message) {
	info := message.Params.Get("clientInfo")
	if message.Method != mcp.MethodInitialize {
		if s.state.Revision != "" {
			return
		}
		revision, modern := message.Meta(mcp.MetaVersion).Text()
		if !modern {
			return
		}
		s.state.Revision, info = textutil.Line(revision, 32), message.Meta(mcp.MetaClient)
	}
	name, _ := info.Object().Get("name").Text()
	s.state.Client, s.unsaved = textutil.Line(s.host.Secrets.Text(name), 64), true
	if s.origin.Builtin {
		s.host.hooked.note(s.agent())
	}
}

func (s *Session) beginCall(r *request, tool string) {
	s.callID++
	s.stats.calls++
	r.tool, r.call, r.key = tool, s.callID, s.callKey(r.message)
	r.retry, r.paid = s.retries.Begin(r.key, r.message), s.rounds.Paid(r.key, r.message)
	s.mark(tool, known.Labels{})
	if r.message.Raw != nil && r.message.Method == mcp.MethodCallTool {
		r.span, r.message = s.host.Traces.Start(r.message, telemetry.Call{
			Server: s.origin.Server, Tool: tool, Session: s.state.ID, Client: s.state.Client,
			Revision: s.state.Revision,
			Remote:   s.servedBy != nil && s.servedBy.Remote(),
		})
	}
}

// callKey is equal for the same call by the same agent, in whatever order its keys come. Numbers and
// strings count as they are spelt, so no two calls that a server could tell apart share a key.
func (s *Session) callKey(call *mcp.Message) string {
	name, _ := call.Called()
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %s", s.origin.Agent, s.origin.Server, call.Method, name,
		call.Arguments().Canonical()))
	return string(key[:])
}

// source is the name by which a request's answer is labelled and redacted.
func (s *Session) source(r *request) string {
	if r.isCall() || r.method == mcp.MethodReadResource {
		return r.tool
	}
	if s.origin.Builtin {
		tool, _ := r.message.Params.Get("tool").Text()
		return tool
	}
	if task, named := s.task(r.message.Params); named {
		return s.host.Tasks.Tool(task)
	}
	return ""
}

// enqueue refuses at once what it can, so that a refusal does not depend on the server being up.
func (s *Session) enqueue(r *request) {
	verdict := s.judge(r)
	// A retry that is answered without running uses up no budget.
	overBudget := verdict.Refusal.Reason == refusal.Rate || verdict.Refusal.Reason == refusal.Loop
	switch {
	case verdict.Action == guard.Refuse && !overBudget:
		s.refuse(r, verdict.Refusal)
	case s.full():
		s.refuse(r, tooMuchInFlight)
	case s.answerRetry(r):
	case overBudget:
		s.refuse(r, verdict.Refusal)
	case r.message.Kind != mcp.Request && s.supervisor.stalled:
		s.rememberNotification(r.message) // nothing would take it, and it is no reason to try another start
		s.settle(r, nil)
	default:
		s.supervisor.stalled = false
		s.waiting = append(s.waiting, r)
	}
}

// outgoing is a message that has been allowed, between the queue and the server.
type outgoing struct {
	request   *request
	message   *mcp.Message
	bindings  []mirror.Binding
	overtakes bool          // it is a write, and there are earlier ones to forget
	refused   error         // why it must not go after all
	over      chan struct{} // closed once it has been written, or never will be
}

// write is a process's one writer. It returns when the process is to end, with the message that it could not
// write at all, if any.
func (s *Session) write(p *process) (unsent *mcp.Message) {
	for p.ctx.Err() == nil {
		var out *outgoing
		s.step(func() {
			out = s.next(p)
			p.writing = out
		}, false)()
		if out == nil {
			p.awaitWork()
			continue
		}
		if out.overtakes && out.refused == nil {
			s.locked(func() { s.overtake(p, out.request) })
		}
		var err error
		remote, isRemote := p.conn.(remoteConn)
		switch {
		case out.refused != nil:
			s.do(func() { s.takeBack(p, out) })
		case isRemote:
			err = remote.WriteMirrored(out.message, out.bindings)
		default:
			err = p.conn.Write(out.message)
		}
		close(out.over)
		if err != nil {
			p.deaf(err)
		}
		if errors.Is(err, mcp.ErrNotSent) {
			return out.message
		}
	}
	return nil
}

// next takes the first message that may go now. What is urgent passes a server that is not ready, and
// everything passes a call that waits for a tool list, for the user or for its turn.
func (s *Session) next(p *process) *outgoing {
	for p.ctx.Err() == nil && len(p.urgent) > 0 {
		r := p.urgent[0]
		p.urgent = slices.Delete(p.urgent, 0, 1)
		if out := s.release(p, r, nil); out != nil {
			return out
		}
	}
	if p.leaving != nil {
		p.stop(p.leaving)
	}
	for at := 0; at < len(s.waiting) && p.takes(s.waiting[at]); {
		r := s.waiting[at]
		verdict := s.decide(p, r)
		switch verdict.Action {
		case guard.ResolveFirst:
			return nil // what follows keeps its order
		case guard.Allow:
			s.remove(r)
			if out := s.release(p, r, verdict.Notes); out != nil {
				return out
			}
		case guard.Refuse:
			s.remove(r)
			s.refuse(r, verdict.Refusal)
		default:
			if r.settled() { // with a question of ours
				s.remove(r)
				continue
			}
			s.noteHeld(r)
			at++
		}
	}
	return nil
}

// decide judges a message at the moment it would leave, and sets off what it has to wait for.
func (s *Session) decide(p *process, r *request) guard.Verdict {
	waits := guard.Verdict{Action: guard.Ask}
	if r.hearing || time.Now().Before(r.notBefore) || r.turn.Waits() || s.awaitsSuccessor(p, r) {
		return waits
	}
	verdict := s.judge(r)
	if verdict.Action == guard.ListFirst || r.needsSchema {
		s.fetchList(r)
		return waits
	}
	if verdict.Action == guard.Ask {
		verdict = s.askUser(p, r, verdict)
	}
	if verdict.Action == guard.Allow && !s.hasTurn(r) {
		verdict = waits
	}
	return s.withFreshPaths(r, verdict)
}

// release gives an allowed message its id and its records, or refuses it and returns nil.
func (s *Session) release(p *process, r *request, notes []guard.Note) *outgoing {
	out := &outgoing{request: r, message: r.message, over: make(chan struct{})}
	if r.message.Kind != mcp.Request {
		s.rememberNotification(r.message)
		s.settle(r, nil)
		return out
	}
	// The client's id goes through unchanged, unless an answer to it could be taken for another's.
	id := r.message.ID
	taken := func(key string) bool { return p.inFlight[key] != nil }
	if r.reply == nil || taken(id.Key()) {
		id = s.freeID(taken)
	}
	var err error
	out.message, err = r.message.With(r.message.ID, id.Raw)
	if err == nil && r.line != nil && r.line.Related != nil {
		out.message, err = s.claimProgress(p, r, out.message)
	}
	if err != nil {
		s.refuse(r, refusal.Unreadable(err))
		return nil
	}
	if r.call != 0 && !r.committed {
		if rate, wait := s.spend(r); wait > 0 {
			s.refuse(r, guard.OverRate(rate, wait))
			return nil
		}
		s.commit(p, out)
	}
	for _, note := range notes {
		s.record(s.event(r.source, r.call, note.Event, note.Detail))
	}
	p.flights++
	r.wireID, r.flight, r.method, p.inFlight[id.Key()] = id.Raw, p.flights, r.message.Method, r
	r.fresh, out.bindings = p.recorder.Sent(out.message), s.bindings(p, r)
	if r.method != mcp.MethodPing {
		p.used = time.Now()
	}
	s.limitTime(p, r)
	s.watchGreeting(p, r)
	return out
}

// commit does all that must be done before a call leaves. What is to be stored is stored before step returns to
// the writer, which then finds in out whether that worked.
func (s *Session) commit(p *process, out *outgoing) {
	r := out.request
	record, isCall := s.entry(r, audit.Sent, ""), r.isCall()
	r.committed = true
	s.retries.Send(&r.retry, s.mayBeRetried(r))
	out.overtakes = isCall && !s.readOnly(r.tool) && !r.message.Continues() && (s.retries.Any() || len(p.inFlight) > 0)
	s.store(func() {
		if isCall {
			out.refused = p.visit.Settle()
		}
		if out.refused != nil {
			return
		}
		err := s.host.Journal.Flush()
		if err == nil {
			err = s.host.Record(record)
		}
		if err != nil {
			out.refused = fmt.Errorf("no call is passed on while it cannot be recorded: %w", err)
		}
	})
	if r.labels.Outbound {
		s.mark(r.tool, known.Labels{Outbound: true})
	}
	if timeout := s.servedBy.Timeout; timeout > 0 && isCall {
		r.deadline = time.Now().Add(time.Duration(timeout))
	}
}

// takeBack refuses a call that could not be recorded, or the retry that has taken its place.
func (s *Session) takeBack(p *process, out *outgoing) {
	if r := p.take(out.message.ID); r != nil && r.reply != nil {
		r.wireID, r.committed = nil, false
		s.refuse(r, refusal.NotSent(out.refused))
	}
}

// hasTurn reports whether no other serial call of the server is ahead of this one. If one is, the session is woken in
// time.
func (s *Session) hasTurn(r *request) bool {
	if r.turn == nil && r.isCall() &&
		slices.ContainsFunc(s.servedBy.Serial, func(pattern string) bool { return textutil.Glob(pattern, r.tool) }) {
		r.turn = s.host.Lanes.Join(s.origin.Server, s.Wake)
	}
	return !r.turn.Waits()
}

// spend counts a call against its server's rate, or says how long it would have to wait. A later round of a call
// was counted with the first.
func (s *Session) spend(r *request) (settings.Rate, time.Duration) {
	if r.paid || !r.isCall() {
		return settings.Rate{}, 0
	}
	return s.overRate(s.servedBy, s.host.Rates.Take)
}

// overRate returns the first of a server's rates that has no room, by the given count.
func (s *Session) overRate(
	server *config.Server, count func(string, settings.Rate) time.Duration,
) (settings.Rate, time.Duration) {
	for name, rate := range server.Rates {
		if wait := count(server.Name+name, rate); wait > 0 {
			return rate, wait
		}
	}
	return settings.Rate{}, 0
}

// limitTime gives a call in flight up at its deadline, if it has one.
func (s *Session) limitTime(p *process, r *request) {
	if r.deadline.IsZero() {
		return
	}
	why := refusal.Refusal{Reason: refusal.Timeout, Retryable: s.harmless(r.tool), Text: fmt.Sprintf(
		"the server did not answer in the %v that the user allows, so the call has been cancelled. It may have run, "+
			"or still be running. Check its effect before you repeat it; other calls can be made now, and the user "+
			"can raise the server's `timeout`.", time.Duration(s.servedBy.Timeout))}
	stop(r.timer)
	r.timer = time.AfterFunc(time.Until(r.deadline), func() {
		s.do(func() {
			if r.reply != nil && p.inFlight[mcp.Value{Raw: r.wireID}.Key()] == r {
				s.recall(p, r, "timeout", why)
			}
		})
	})
}

// claimProgress gives a request a progress token that no other in flight has. Clients that share a
// session over HTTP know nothing of each other's.
func (s *Session) claimProgress(p *process, r *request, message *mcp.Message) (*mcp.Message, error) {
	given := message.Meta(progressToken)
	if given.Key() == "" {
		return message, nil
	}
	token := given
	taken := func(key string) bool {
		return p.find(func(other *request) bool { return other.progress == key }) != nil
	}
	if taken(token.Key()) {
		token = s.freeID(taken)
	}
	r.progress = token.Key()
	return message.With(given, token.Raw)
}

// bindings goes by the newest list that the server gave, which the client may not have seen.
func (s *Session) bindings(p *process, r *request) []mirror.Binding {
	if p.listed.Has(r.tool) {
		return p.listed.Bindings(r.tool)
	}
	return s.state.Listing.Bindings(r.tool)
}
