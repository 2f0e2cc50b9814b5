package hub

import (
	"os"
	"path/filepath"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Some editors list only once, so a first list should wait for a slow server, but not for one that
// hangs. Only time tells the two apart, so a hub leaves what it has learnt to the next: an empty
// file for each server whose last start was too slow.

func (h *hub) lateMark(server string) string { return filepath.Join(h.home.State("late"), server) }

func (h *hub) wasLate(server string) bool {
	_, err := os.Stat(h.lateMark(server))
	return err == nil
}

// timeStart marks a server early, since an editor may not let the hub live to the end of the wait.
// A mark that cannot be written or removed costs only time.
func (h *hub) timeStart(server string) (ended func(error)) {
	began, marked := time.Now(), make(chan struct{})
	timer := time.AfterFunc(limits.HubList, func() {
		defer close(marked)
		_ = disk.Write(h.lateMark(server), nil)
		h.say("%s has not answered in %v; it joins when it does", server, limits.HubList)
	})
	return func(err error) {
		if !timer.Stop() {
			<-marked
		}
		if err == nil && time.Since(began) < limits.HubStart {
			_ = os.Remove(h.lateMark(server))
		}
	}
}

// patience is how long a list waits for a server's fetch, from when that began.
func (l *link) patience(k kind, first bool) time.Duration {
	switch starting := l.shelves[tools].ended.IsZero(); {
	case l.shelves[k].late:
		return 0
	case starting && l.wasLate:
		return limits.HubGreeting
	case starting && first:
		return limits.HubStart
	}
	return limits.HubList
}
