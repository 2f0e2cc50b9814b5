// Package desktop reaches the user: by a notification, their browser and their terminal's colours.
package desktop

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// deadline is well under a minute, so the rate also bounds how many are on their way.
const deadline = 15 * time.Second

// Notifier is safe for concurrent use, and holds nothing that needs closing.
type Notifier struct {
	send func(ctx context.Context, title, body string) error

	mu    sync.Mutex
	shown []time.Time
}

// NewNotifier returns a Notifier for this desktop. It does no I/O.
func NewNotifier() *Notifier { return &Notifier{send: sender()} }

// Show returns at once. It drops a notification that is over the rate, or that no desktop takes.
// Both texts are cut, and shown as plain text; only the body may have several lines.
func (n *Notifier) Show(title, body string) {
	if !n.admit() {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), deadline)
		defer cancel()
		_ = n.send(ctx, textutil.Line(title, limits.NotificationTitleRunes), plainLines(body))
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
	lines := strings.Split(textutil.Cut(text, limits.NotificationBodyRunes), "\n")
	for at, line := range lines {
		lines[at] = textutil.Escape(line)
	}
	return textutil.Cut(strings.Join(lines, "\n"), limits.NotificationBodyRunes)
}
