package ledger

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const tasksVersion = 1

// Task is work that goes on after its call was answered.
type Task struct {
	ID       string    `json:"id"`
	Server   string    `json:"server"`
	Tool     string    `json:"tool"`
	Session  string    `json:"session"`
	Accepted time.Time `json:"accepted"`

	collected bool // it is kept in memory only, since its result may be read again
}

func (t Task) forgotten() bool { return time.Since(t.Accepted) >= limits.TaskLife }

func tasksPath(h home.Dir) string { return h.State("tasks.json") }

// ReadTasks lists the tasks, the oldest first.
func ReadTasks(h home.Dir) ([]Task, error) {
	open, err := disk.ReadState[[]Task](tasksPath(h), tasksVersion)
	if err != nil {
		return nil, fmt.Errorf("%w, so uncollected tasks cannot be listed; delete it", err)
	}
	return slices.DeleteFunc(open, Task.forgotten), nil
}

// Tasks is the daemon's tasks. It is safe for concurrent use.
type Tasks struct {
	home   home.Dir
	saving sync.Mutex // taken before mu
	mu     sync.Mutex
	open   []Task
}

// OpenTasks returns a ledger that works even with an error.
func OpenTasks(h home.Dir) (*Tasks, error) {
	open, err := ReadTasks(h)
	return &Tasks{home: h, open: open}, err
}

// Add notes a task. Past the limit the oldest is forgotten, of the collected ones if there are any.
func (l *Tasks) Add(task Task) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= limits.Tasks {
		at := max(slices.IndexFunc(l.open, func(t Task) bool { return t.collected }), 0)
		l.open = slices.Delete(l.open, at, at+1)
	}
	l.open = append(l.open, task)
}

// find prefers the session's own task, since each process of a server may count its ids from one.
func (l *Tasks) find(like Task) (at int) {
	at = -1
	for i, task := range l.open {
		if task.Server == like.Server && task.ID == like.ID && (at < 0 || task.Session == like.Session) {
			at = i
		}
	}
	return at
}

// Tool returns the tool whose call began a task, or nothing.
func (l *Tasks) Tool(like Task) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := l.find(like); at >= 0 {
		return l.open[at].Tool
	}
	return ""
}

// Collect notes that a client has had a task's end, and reports whether that is news. An error ends only
// the session's own task: the server of another may never have heard of it.
func (l *Tasks) Collect(like Task, byError bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := l.find(like)
	if at < 0 || l.open[at].collected || byError && l.open[at].Session != like.Session {
		return false
	}
	l.open[at].collected = true
	return true
}

// Pending reports whether a session has an uncollected task that was accepted after since.
func (l *Tasks) Pending(session string, since time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.open, func(t Task) bool {
		return t.Session == session && !t.collected && !t.Accepted.Before(since) && !t.forgotten()
	})
}

// Save writes the tasks.
func (l *Tasks) Save() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.Lock()
	l.open = slices.DeleteFunc(l.open, Task.forgotten)
	open := slices.DeleteFunc(append([]Task{}, l.open...), func(t Task) bool { return t.collected })
	l.mu.Unlock()
	return disk.WriteState(tasksPath(l.home), tasksVersion, open)
}
