package guard

import (
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Loops watches one session for a call that is repeated to no purpose. It is not safe for concurrent use.
type Loops struct {
	newer, older map[string]*streak // by call; when newer is full, older is dropped
	changes      int
}

// streak is one call's run of equal answers.
type streak struct {
	answer            uint64
	answers, failures window
	changes           int // as of its last failure
	stuck             Stuck
	until             time.Time
}

// Stuck says why a call is being refused. The zero Stuck means that it is not.
type Stuck struct {
	Times   int
	Failing bool
	Wait    time.Duration
}

// Answer is what a call came to.
type Answer struct {
	Digest uint64
	Failed bool
	Wrote  bool // it worked, and may have changed what other calls will find
}

func (l *Loops) find(call string) *streak {
	if found := l.newer[call]; found != nil {
		return found
	}
	return l.older[call]
}

// Check reports whether a call is to be refused now.
func (l *Loops) Check(call string) Stuck {
	s := l.find(call)
	if s == nil || s.until.IsZero() || !time.Now().Before(s.until) {
		return Stuck{}
	}
	return Stuck{s.stuck.Times, s.stuck.Failing, time.Until(s.until)}
}

// Note counts an answer. allowed is how many failures may come running.
func (l *Loops) Note(call string, answer Answer, allowed int) {
	s, now := l.find(call), time.Now()
	if s == nil || s.answer != answer.Digest {
		s = &streak{answer: answer.Digest}
	}
	if len(l.newer) >= limits.LoopCalls || l.newer == nil {
		l.newer, l.older = make(map[string]*streak), l.newer
	}
	l.newer[call] = s
	start := now.Add(-limits.LoopWindow)
	s.answers = append(s.answers.since(start), now)
	switch {
	case answer.Wrote:
		l.changes++
	case answer.Failed:
		if s.changes != l.changes { // a test that fails after each edit is work, not a loop
			s.changes, s.failures = l.changes, nil
		}
		s.failures = append(s.failures.since(start), now)
	}
	switch {
	case len(s.failures) >= allowed:
		s.stuck = Stuck{Times: len(s.failures), Failing: true}
	case len(s.answers) >= max(limits.LoopAnswers, allowed):
		s.stuck = Stuck{Times: len(s.answers)}
	default:
		return
	}
	s.until, s.answers, s.failures = now.Add(limits.LoopWindow), nil, nil
}
