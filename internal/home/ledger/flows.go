package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	flowsVersion = 1
	// anyone marks every agent, when it is no longer known which had been marked.
	anyone = "*"
	// savedEvery is how far the stored time of an agent's last call may lag.
	savedEvery = time.Minute
)

// Call is the first call that gave an agent a label. The zero Call is none.
type Call struct {
	Server string    `json:"server"`
	Tool   string    `json:"tool"`
	Time   time.Time `json:"time"`
}

// Made reports whether there was such a call.
func (c Call) Made() bool { return !c.Time.IsZero() }

func (c Call) String() string {
	if c.Server == "" {
		return "the record of which is damaged"
	}
	return fmt.Sprintf("%q on %s at %s", c.Tool, c.Server, c.Time.Local().Format(time.TimeOnly))
}

// Mark is what one agent has done.
type Mark struct {
	Agent     string    `json:"agent"`
	Private   Call      `json:"private,omitzero"`
	Untrusted Call      `json:"untrusted,omitzero"`
	Outbound  Call      `json:"outbound,omitzero"`
	Active    time.Time `json:"active"`

	saved time.Time
}

// Exposed reports whether a stranger's words could now make the agent send private data out.
func (m Mark) Exposed() bool { return m.Private.Made() && m.Untrusted.Made() }

func (m Mark) lapsed(now time.Time) bool { return now.Sub(m.Active) >= limits.FlowIdle }

func flowsPath(h home.Dir) string { return h.State("flows.json") }

// lagPath is an empty file, for which a full disk has room. It says that the stored marks are not all.
func lagPath(h home.Dir) string { return h.State("flows.unsaved") }

// ReadFlows lists the marks that have not lapsed. It never takes an unreadable file for an empty one:
// with the error, it marks every agent.
func ReadFlows(h home.Dir) ([]Mark, error) {
	marks, err := disk.ReadState[[]Mark](flowsPath(h), flowsVersion)
	if _, absent := os.Lstat(lagPath(h)); absent == nil {
		err = fmt.Errorf("%s could not be saved", flowsPath(h))
	}
	now := time.Now().Round(0)
	if err != nil {
		lost := Call{Time: now}
		return []Mark{{Agent: anyone, Private: lost, Untrusted: lost, Active: now}},
			fmt.Errorf("%w, so every agent counts as having read private and untrusted content; "+
				"`mcpguard flow clear` starts it afresh", err)
	}
	return slices.DeleteFunc(marks, func(m Mark) bool { return m.lapsed(now) }), nil
}

// Flows is the daemon's marks. It is safe for concurrent use.
type Flows struct {
	home   home.Dir
	saving sync.Mutex // taken before mu
	mu     sync.Mutex
	marks  map[string]Mark
}

// OpenFlows returns a ledger that works even with an error.
func OpenFlows(h home.Dir) (*Flows, error) {
	marks, err := ReadFlows(h)
	l := &Flows{home: h, marks: map[string]Mark{}}
	for _, mark := range marks {
		l.marks[mark.Agent] = mark
	}
	return l, err
}

// Of returns an agent's mark, which is empty if it has none.
func (l *Flows) Of(agent string) Mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.of(agent, time.Now().Round(0)) // the wall clock counts a laptop's sleep
}

func (l *Flows) of(agent string, now time.Time) Mark {
	for _, name := range [...]string{anyone, agent} {
		if mark, held := l.marks[name]; held && !mark.lapsed(now) {
			return mark
		}
	}
	return Mark{}
}

// Note keeps an agent's mark alive, and adds to it the calls in more that it lacks. It reports whether
// the ledger should be saved.
func (l *Flows) Note(agent string, more Mark) (unsaved bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now().Round(0)
	was := l.of(agent, now)
	mark := was
	mark.Private, mark.Untrusted, mark.Outbound = cmp.Or(was.Private, more.Private), cmp.Or(was.Untrusted,
		more.Untrusted), cmp.Or(was.Outbound, more.Outbound)
	if mark == (Mark{}) {
		return false
	}
	unsaved = mark != was || now.Sub(was.saved) >= savedEvery || was.Agent != agent
	if unsaved {
		mark.saved = now
	}
	mark.Agent, mark.Active = agent, now
	l.marks[agent] = mark
	return unsaved
}

// Holds reports whether there is a mark under exactly this name.
func (l *Flows) Holds(agent string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	mark, held := l.marks[agent]
	return held && !mark.lapsed(time.Now())
}

// Clear forgets one agent, or with "" every one.
func (l *Flows) Clear(agent string) error {
	l.mu.Lock()
	maps.DeleteFunc(l.marks, func(name string, _ Mark) bool { return agent == "" || name == agent })
	l.mu.Unlock()
	return l.save(false)
}

// All lists the marks that have not lapsed.
func (l *Flows) All() []Mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(l.marks, func(_ string, mark Mark) bool { return mark.lapsed(now) })
	marks := slices.AppendSeq([]Mark{}, maps.Values(l.marks))
	slices.SortFunc(marks, func(a, b Mark) int { return cmp.Compare(a.Agent, b.Agent) })
	return marks
}

// Save writes them.
func (l *Flows) Save() error { return l.save(true) }

// save notes that the file lags only if marks were added. One that has too many is safe as it is.
func (l *Flows) save(added bool) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	if err := disk.WriteState(flowsPath(l.home), flowsVersion, l.All()); err != nil {
		if added {
			_ = os.WriteFile(lagPath(l.home), nil, 0o600)
		}
		return err
	}
	return os.RemoveAll(lagPath(l.home))
}
