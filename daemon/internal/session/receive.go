package session

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// This file follows a server's message to the client: read, match, clean, pin, and then answer, question or
// notification. Cleaning and pinning take time, so the lock is not held for them.

// read passes the server's messages on until it ends. While the client is slow, it does not read.
func (s *Session) read(p *process) error {
	for {
		raw, err := p.conn.Read()
		if failure, is := errors.AsType[*refusal.Failure](err); is {
			s.do(func() { s.failed(p, failure) })
			continue
		}
		if err != nil && (raw == nil || !errors.Is(err, mcp.ErrTooLarge)) {
			return err
		}
		parts := read(raw, err)
		if errors.Is(parts[0].err, mcp.ErrSyntax) && !utf8.Valid(raw) {
			// Clients would show a replacement character and carry on.
			parts = read(bytes.ToValidUTF8(raw, []byte("\uFFFD")), err)
		}
		if parts[0].err != nil && !parts[0].batched {
			s.recogniseAnswer(p, raw, parts[0].message)
		}
		if !slices.ContainsFunc(parts, part.isRPC) {
			s.noise(p, raw)
			continue
		}
		for _, part := range parts {
			s.receive(p, &incoming{message: part.message, unreadable: part.err, flights: math.MaxInt})
		}
	}
}

// recogniseAnswer marks an unreadable line as the answer that it is plainly meant to be, so that its
// request does not wait for ever.
func (s *Session) recogniseAnswer(p *process, raw []byte, unreadable *mcp.Message) {
	object := mcp.Value{Raw: bytes.TrimSpace(raw)}.Object()
	id := object.Get("id")
	answers := object.Get("result").Present() || object.Get("error").Object().Get("code").Present()
	s.locked(func() {
		if answers && p.inFlight[id.Key()] != nil {
			unreadable.Kind, unreadable.ID = mcp.Response, id
		}
	})
}

// noise keeps a banner or a stray print off the client's stdout. It goes where the server's stderr goes.
func (s *Session) noise(p *process, line []byte) {
	masked := p.stdout.Next(append(bytes.Clone(line), '\n'))
	p.complain("not JSON-RPC on stdout",
		textutil.Cut(s.textForLog(textutil.Cut(string(bytes.TrimSpace(masked)), 4096)), 200))
	s.client.Stderr(masked)
}

// incoming is a message between the server and the client.
type incoming struct {
	message    *mcp.Message
	unreadable error // then message has only what an answer needs
	flights    int   // how many requests had been sent when it was matched; it answers no later one
	about      subject
	found      guard.Found
	masked     *mcp.Message // as it was before the pins
	list       *listed      // if it says what the server offers
}

// subject is what a server's message is about.
type subject struct {
	method string // of the request that it answers
	tool   string // whose result it may hold
	call   uint64
	began  time.Time
	schema mcp.Value // of that result
}

func (s *Session) receive(p *process, in *incoming) {
	if in.unreadable == nil {
		s.awaitSecrets()
		s.locked(func() { s.match(p, in) })
		var clean *mcp.Message
		clean, in.found, in.unreadable = s.clean(in.message, in.about)
		in.message = cmp.Or(clean, in.message)
	}
	if in.unreadable == nil {
		in.message = explainWall(p, in.message, in.about)
	}
	if in.unreadable == nil && in.list != nil {
		s.pin(p, in)
	}
	s.do(func() { s.pass(p, in) })
}

// awaitSecrets holds a message until it can be searched for all that is stored.
func (s *Session) awaitSecrets() {
	if read := s.host.SlowSecrets.Load(); read != nil {
		<-*read
	}
}

// match finds what a message is about.
func (s *Session) match(p *process, in *incoming) {
	in.flights = p.flights
	if r := p.inFlight[in.message.ID.Key()]; r != nil && in.message.Kind == mcp.Response {
		in.about = subject{method: r.method, tool: r.source, call: r.call, began: r.began}
		in.list = s.listedBy(p, r, in.message)
	} else if task, named := s.task(in.message.Params); named {
		in.about.tool = s.host.Tasks.Tool(task)
	}
	if in.about.tool != "" {
		in.about.schema = p.outputSchema(in.about.tool)
	}
}

// clean makes a server's message fit for the model. It takes time, so the lock is not held.
func (s *Session) clean(message *mcp.Message, about subject) (*mcp.Message, guard.Found, error) {
	server := s.defined(s.host.Config())
	message, found, err := guard.Redact(message, about.method, s.redaction(server, about.tool))
	if err != nil || server == nil || about.tool == "" || about.method == mcp.MethodReadResource {
		return message, found, err
	}
	if about.call != 0 && message.Finished() && !failed(message) {
		s.host.Drift.Observe(server.Name, about.tool, about.schema.Raw, message.Result.Raw)
	}
	if len(found.Masked) > 0 && (about.call != 0 || about.method == methodTaskResult) {
		message, _ = results.Conform(message, about.schema) // with an error it is unchanged
	}
	if server.MaxResult == 0 && len(server.DropFields) == 0 {
		return message, found, nil
	}
	if about.call != 0 || about.method == methodTaskResult {
		return s.shrink(message, server, about.schema), found, nil
	}
	// A task's state has its result inside it.
	if body(message).Get("result").Present() {
		message, err = s.shrinkInside(message, server, about.schema)
	}
	return message, found, err
}

// shrink never loses a result: one that cannot be made smaller passes whole.
func (s *Session) shrink(answer *mcp.Message, server *config.Server, schema mcp.Value) *mcp.Message {
	answer, dropErr := results.Drop(answer, server.DropFields, schema)
	answer, capErr := results.Cap(answer, int(server.MaxResult), schema, s.host.Spool.Keep)
	if err := errors.Join(dropErr, capErr); err != nil {
		s.host.Log.Warn("a result was not made smaller", "server", server.Name, "error", err)
	}
	return answer
}

func (s *Session) shrinkInside(state *mcp.Message, server *config.Server, schema mcp.Value) (*mcp.Message, error) {
	result := body(state).Get("result")
	answer, err := mcp.Parse(wire.Result([]byte("0"), result.Raw))
	if err != nil {
		return nil, err
	}
	return state.With(result, s.shrink(answer, server, schema).Envelope.Get("result").Raw)
}

// pass hands a message on by its kind.
func (s *Session) pass(p *process, in *incoming) {
	message := in.message
	s.noteFound(in.found, in.about, message)
	if in.found.Hidden { // a record would not show that it was there
		p.recorder.Launch = ""
	}
	if (!p.heard || p.troubled) && !p.resting {
		s.host.Report(s.origin.Server, nil)
	}
	p.heard, p.troubled = true, false
	switch {
	case message.Kind == mcp.Response || message.Kind == mcp.Unknown && message.ID.Present():
		s.answer(p, in)
	case message.Kind == mcp.Request:
		s.question(p, message, in.unreadable)
	case in.unreadable != nil:
		p.complain("dropped a message", in.unreadable.Error())
	case !s.deniesSampling(message):
		s.noteCollected(nil, message)
		s.notification(p, message)
	}
}

func (s *Session) answer(p *process, in *incoming) {
	answer, unreadable := in.message, in.unreadable
	var r *request
	if sent := p.inFlight[answer.ID.Key()]; sent != nil && sent.flight <= in.flights {
		r = p.take(answer.ID)
	}
	if r != nil && r.method != mcp.MethodPing {
		p.used = time.Now()
	}
	if in.list != nil {
		s.noteListed(p, in.list)
	}
	switch {
	case answer.ID.Key() == "" && unreadable == nil && answer.Failed():
		s.send(nil, answer) // the server could not read an id
	case r == nil:
		p.complain("dropped an answer", "no request has its id")
		s.warn("dropped an answer whose id no request has")
	case r.cancelled:
		s.answeredLate(p, r, answer, unreadable)
	case r.own != nil:
		r.own(answer, unreadable)
	case unreadable != nil:
		s.refuse(r, unreadableAnswer(unreadable))
	case s.deniesSampling(answer):
		s.refuse(r, noSampling)
	case p.staleHeaders(r, answer) && s.ended == nil:
		r.needsSchema = true
		s.repeat(r)
	default:
		s.deliver(r, answer)
	}
	if r != nil && r.fresh && in.masked != nil && unreadable == nil { // last, so the client does not wait for the disk
		p.recorder.Answered(r.message, in.masked, s.state.Initialize)
	}
}

func (s *Session) deliver(r *request, answer *mcp.Message) {
	answer, err := answer.With(answer.ID, r.message.ID.Raw)
	if subscription := answer.Result.Get("_meta"); err == nil && r.listens() {
		answer, err = withSubscription(answer, subscription, r)
	}
	if err == nil {
		err = s.remember(r.message, answer)
	}
	if err != nil {
		s.refuse(r, unreadableAnswer(err))
		return
	}
	s.markRead(r)
	if r.call == 0 {
		s.noteCollected(r.message, answer)
		s.settle(r, answer.Raw)
		return
	}
	s.noteAccepted(r, answer)
	s.rounds.Note(r.key, r.approved, answer)
	s.noteRepeat(r, answer)
	s.supervisor.crashes = 0
	retries, outcome := r.joined, audit.OK
	if r.unheard && !slices.ContainsFunc(retries, func(retry *request) bool { return !retry.unheard }) {
		s.unsettle(r)
		s.keepLate(r, answer)
	}
	r.joined = nil
	if failed(answer) {
		outcome = audit.Error
	}
	if r.inherited {
		s.share(r, answer, joinedNote)
	} else {
		s.conclude(r, answer, outcome)
	}
	for _, retry := range retries {
		s.share(retry, answer, joinedNote)
	}
}

// conclude answers a call that has run, so the answer does not wait for the log.
func (s *Session) conclude(r *request, answer *mcp.Message, outcome audit.Outcome) {
	var record audit.Record
	if outcome == audit.Error {
		record = s.explained(r, outcome, "", complaint(answer))
	} else {
		record = s.entry(r, outcome, "")
	}
	code := 0
	if r.span != nil {
		code = answer.Code()
	}
	s.settle(r, answer.Raw)
	s.later(func() {
		r.span.End(outcome, "", code)
		_ = s.host.Record(record)
	})
}

// answeredLate records that a call went on after it was given up. The answer is not delivered: some
// clients drop the connection on an id that they have forgotten.
func (s *Session) answeredLate(p *process, r *request, answer *mcp.Message, unreadable error) {
	p.late = slices.DeleteFunc(p.late, func(other *request) bool { return other == r })
	r.turn.Leave()
	if r.call == 0 {
		return
	}
	record := s.entry(r, audit.AfterCancel, "")
	if unreadable == nil {
		s.noteAccepted(r, answer)
		s.keepLate(r, answer)
		if failed(answer) {
			record.Reason = string(audit.Error)
		}
	}
	s.record(record)
}

func unreadableAnswer(err error) refusal.Refusal {
	if errors.As(err, new(unchecked)) {
		return refusal.NotSent(err)
	}
	why := refusal.Refusal{Reason: refusal.Malformed, Text: fmt.Sprintf("the request ran, but the server's answer was "+
		"withheld: %v. The same request will probably end the same way; ", err)}
	if errors.Is(err, mcp.ErrTooLarge) {
		why.Reason, why.Text = refusal.TooLarge, why.Text+"ask for less at a time."
	} else {
		why.Text += "the user can report this to the server's authors."
	}
	return why
}

const progressToken = "progressToken"

// notification passes on a server's notification, in the client's terms, and with the request that it
// belongs to if it names one.
func (s *Session) notification(p *process, message *mcp.Message) {
	var (
		owner *request
		err   error
	)
	meta := message.Params.Get("_meta")
	if message.Method == mcp.MethodToolsChanged {
		p.walked = false // a tool that it lacked may be there now
	}
	switch message.Method {
	case mcp.MethodCancelled:
		s.serverCancelled(p, message)
		return
	case "notifications/progress":
		token := message.Params.Get(progressToken)
		if key := token.Key(); key != "" {
			owner = p.find(func(r *request) bool { return r.progress == key })
		}
		if owner != nil && !owner.cancelled {
			message, err = message.With(token, owner.message.Meta(progressToken).Raw)
		}
	default:
		owner = p.inFlight[meta.Object().Get(mcp.MetaSubscription).Key()]
		if owner != nil {
			if !owner.listens() || message.Method == mcp.MethodAcknowledged && !s.acknowledge(owner) {
				return
			}
			message, err = withSubscription(message, meta, owner)
		}
	}
	if err == nil && (owner == nil || !owner.cancelled) {
		s.send(owner, message)
	}
}

// withSubscription puts the client's id for a subscription in place of the server's.
func withSubscription(message *mcp.Message, meta mcp.Value, listen *request) (*mcp.Message, error) {
	if id := meta.Object().Get(mcp.MetaSubscription); id.Present() {
		return message.With(id, listen.message.ID.Raw)
	}
	return message, nil
}

// send delivers a message that is no answer. owner is the request that it belongs to, or nil.
func (s *Session) send(owner *request, message *mcp.Message) {
	deliver := s.client.Send
	if owner != nil && owner.line.Related != nil {
		deliver = owner.line.Related
	}
	s.later(func() { deliver(message) })
}

// notify tells the client something in mcpguard's own words.
func (s *Session) notify(owner *request, method, params string) {
	if message, err := mcp.Parse(wire.Notification(method, []byte(params))); err == nil {
		s.send(owner, message)
	}
}

// warn puts a line of mcpguard's where the server's stderr goes.
func (s *Session) warn(text string) {
	s.later(func() { s.client.Stderr([]byte("mcpguard: " + text + "\n")) })
}

func body(message *mcp.Message) mcp.Object {
	if message.Kind == mcp.Response {
		return message.Result
	}
	return message.Params
}

func failed(answer *mcp.Message) bool {
	return answer.Failed() || answer.Result.Get("isError").True()
}
