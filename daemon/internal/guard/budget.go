package guard

import (
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// window is the times of recent events, the oldest first.
type window []time.Time

func (w window) within(length time.Duration, now time.Time) window {
	for len(w) > 0 && limits.Elapsed(w[0], now) >= length {
		w = w[1:]
	}
	return w
}

// Rates counts each server's calls, over all sessions. Its zero value is ready, and safe for concurrent use.
type Rates struct {
	mu   sync.Mutex
	sent map[string]window
}

// Wait is how long it is until the server may be called. Zero is now.
func (r *Rates) Wait(server string, rate settings.Rate) time.Duration {
	return r.wait(server, rate, false)
}

// Take is Wait, and counts a call if it may go now.
func (r *Rates) Take(server string, rate settings.Rate) time.Duration {
	return r.wait(server, rate, true)
}

func (r *Rates) wait(server string, rate settings.Rate, take bool) time.Duration {
	if rate.Calls == 0 {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	sent := r.sent[server].within(rate.Per, now)
	if over := len(sent) - rate.Calls; over >= 0 {
		return max(rate.Per-limits.Elapsed(sent[over], now), 1)
	}
	if r.sent == nil {
		r.sent = map[string]window{}
	}
	if take {
		r.sent[server] = append(sent, now)
	}
	return 0
}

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
	s.answers = append(s.answers.within(limits.LoopWindow, now), now)
	switch {
	case answer.Wrote:
		l.changes++
	case answer.Failed:
		if s.changes != l.changes { // a test that fails after each edit is work, not a loop
			s.changes, s.failures = l.changes, nil
		}
		s.failures = append(s.failures.within(limits.LoopWindow, now), now)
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

// Lanes lets each server's serial calls run one at a time, in the order that they came. Its zero value
// is ready, and safe for concurrent use.
type Lanes struct {
	mu     sync.Mutex
	queues map[string][]*Turn
}

// Turn is a call's place in a lane.
type Turn struct {
	lanes  *Lanes
	server string
	wake   func()
}

// Join takes the last place. wake is run in a goroutine of its own when those ahead have left.
func (l *Lanes) Join(server string, wake func()) *Turn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queues == nil {
		l.queues = map[string][]*Turn{}
	}
	turn := &Turn{l, server, wake}
	l.queues[server] = append(l.queues[server], turn)
	return turn
}

// Waits reports whether another call is ahead. A nil Turn waits for nothing.
func (t *Turn) Waits() bool {
	if t == nil {
		return false
	}
	t.lanes.mu.Lock()
	defer t.lanes.mu.Unlock()
	queue := t.lanes.queues[t.server]
	return len(queue) > 0 && queue[0] != t
}

// Leave gives the place up. It may be called again, and on a nil Turn.
func (t *Turn) Leave() {
	if t == nil {
		return
	}
	t.lanes.mu.Lock()
	defer t.lanes.mu.Unlock()
	queue := t.lanes.queues[t.server]
	at := slices.Index(queue, t)
	if at < 0 {
		return
	}
	queue = slices.Delete(queue, at, at+1)
	t.lanes.queues[t.server] = queue
	if at == 0 && len(queue) > 0 {
		go queue[0].wake()
	}
}
