package guard

import (
	"slices"
	"sync"
)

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
	if t.lanes.queues[t.server] = queue; at == 0 && len(queue) > 0 {
		go queue[0].wake()
	}
}
