// Package notify shows desktop notifications. One may be lost, so it is never the only place
// where something is said.
package notify

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/termtext"
)

// deadline is well under a minute, so the rate also bounds how many are on their way.
const deadline = 15 * time.Second

// Notifier is safe for concurrent use, and holds nothing that needs closing.
type Notifier struct {
	send func(ctx context.Context, title, body string) error

	mu    sync.Mutex
	shown []time.Time
}

// New returns a Notifier for this desktop. It does no I/O.
func New() *Notifier { return &Notifier{send: desktop()} }

// Show returns at once. It drops a notification that is over the rate, or that no desktop takes.
// Both texts are cut, and shown as plain text; only the body may have several lines.
func (n *Notifier) Show(title, body string) {
	if !n.admit() {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), deadline)
		defer cancel()
		_ = n.send(ctx, termtext.Line(title, limits.NotificationTitleRunes), plainLines(body))
	}()
}

func (n *Notifier) admit() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.shown = slices.DeleteFunc(n.shown, func(at time.Time) bool { return time.Since(at) >= time.Minute })
	if len(n.shown) == limits.NotificationsPerMinute {
		return false
	}
	n.shown = append(n.shown, time.Now())
	return true
}

func plainLines(text string) string {
	lines := strings.Split(termtext.Cut(text, limits.NotificationBodyRunes), "\n")
	for at, line := range lines {
		lines[at] = termtext.Escape(line)
	}
	return termtext.Cut(strings.Join(lines, "\n"), limits.NotificationBodyRunes)
}
