package session

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/internal/termtext"
	"github.com/mcpguard/mcpguard/mcp"
)

// read passes the server's messages on until it ends. While the client is slow, it does not read.
func (s *Session) read(p *process) error {
	for {
		raw, err := p.conn.Read()
		if failure, is := errors.AsType[*refusal.Failure](err); is {
			s.mu.Lock()
			s.failed(p, failure)
			s.unlock()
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
			s.fromServer(p, part.message, part.err)
		}
	}
}

// recogniseAnswer marks an unreadable line as the answer that it is plainly meant to be, so that its
// request does not wait for ever.
func (s *Session) recogniseAnswer(p *process, raw []byte, unreadable *mcp.Message) {
	object := mcp.Value{Raw: bytes.TrimSpace(raw)}.Object()
	id := object.Get("id")
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.inFlight[id.Key()] != nil && (object.Get("result").Present() || object.Get("error").Object().Get("code").Present()) {
		unreadable.Kind, unreadable.ID = mcp.Response, id
	}
}

func (s *Session) fromServer(p *process, message *mcp.Message, unreadable error) {
	var (
		about subject
		found guard.Found
	)
	if unreadable == nil {
		var clean *mcp.Message
		about = s.subject(p, message)
		if clean, found, unreadable = s.clean(message, about); unreadable == nil {
			message = clean
		}
	}
	s.mu.Lock()
	defer s.unlock()
	s.noteFound(found, about, message)
	if found.Hidden { // a record would not show that it was there
		p.recording.launch = ""
	}
	if !p.heard || p.troubled {
		p.heard, p.troubled = true, false
		s.host.Report(s.origin.Server, nil)
	}
	switch {
	case message.Kind == mcp.Response || message.Kind == mcp.Unknown && message.ID.Present():
		s.answer(p, message, unreadable)
	case message.Kind == mcp.Request:
		s.ask(p, message, unreadable)
	case unreadable != nil:
		p.complain("dropped a message", unreadable.Error())
	case !s.deniesSampling(message):
		s.noteCollected(nil, message)
		s.notification(p, message)
	}
}

// noise keeps a banner or a stray print off the client's stdout. It goes where the server's stderr goes.
func (s *Session) noise(p *process, line []byte) {
	masked := p.stdout.Next(append(bytes.Clone(line), '\n'))
	p.complain("not JSON-RPC on stdout", termtext.Cut(s.textForLog(termtext.Cut(string(bytes.TrimSpace(masked)), 4096)), 200))
	s.client.Stderr(masked)
}

func (s *Session) answer(p *process, answer *mcp.Message, unreadable error) {
	key := answer.ID.Key()
	r := p.inFlight[key]
	delete(p.inFlight, key)
	if r != nil && r.method != mcp.MethodPing {
		p.used = time.Now()
	}
	if r != nil && r.call == 0 && unreadable == nil {
		if answer, unreadable = s.callable(p, r, answer); unreadable == nil {
			given := answer
			if answer, unreadable = s.screen(p, r, answer); unreadable == nil {
				defer s.noteAnswer(p, r, given) // the client does not wait for the disk
			}
		}
	}
	switch {
	case key == "" && unreadable == nil && answer.Failed():
		s.later(func() { s.client.Send(answer) }) // the server could not read an id
	case r == nil:
		p.complain("dropped an answer", "no request has its id")
		s.later(func() { s.client.Stderr([]byte("mcpguard: dropped an answer whose id no request has\n")) })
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
}

func (s *Session) deliver(r *request, answer *mcp.Message) {
	answer, err := withValue(answer, answer.ID, r.message.ID.Raw)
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
	s.noteRound(r, answer)
	s.noteRepeat(r, answer)
	s.restart.crashes = 0
	retries, outcome := r.joined, audit.OK
	if r.unheard && !slices.ContainsFunc(retries, func(retry *request) bool { return !retry.unheard }) {
		s.unsettle(r)
		s.keepLate(r, answer)
	}
	if r.joined = nil; failed(answer) {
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
	record, code := s.entry(r, outcome, ""), 0
	if r.span != nil {
		code = answer.Code()
	}
	s.settle(r, answer.Raw)
	s.later(func() {
		r.span.End(outcome, "", code)
		_ = s.host.Record(record)
	})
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
