package guard

import (
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

// window is the times of recent events, the oldest first.
type window []time.Time

func (w window) since(start time.Time) window {
	for len(w) > 0 && !w[0].After(start) {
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
	start := time.Now().Round(0).Add(-rate.Per) // the wall clock counts a laptop's sleep
	sent := r.sent[server].since(start)
	if over := len(sent) - rate.Calls; over >= 0 {
		return sent[over].Sub(start)
	}
	if r.sent == nil {
		r.sent = map[string]window{}
	}
	if take {
		r.sent[server] = append(sent, start.Add(rate.Per))
	}
	return 0
}
