package results

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// pause keeps the work away from the call that brought it, and lets a run of calls share one write.
const pause = 100 * time.Millisecond

// DriftWatcher is safe for concurrent use.
type DriftWatcher struct {
	home   home.Dir
	record func(audit.Record) error
	began  time.Time

	mu     sync.Mutex
	spent  map[source]time.Duration // until when, from began, each tool has used its budget
	queue  []sample
	queued int // bytes
	closed bool

	working sync.Mutex
	books   map[string]*book
	told    map[string]bool // the servers whose file has been reported as unusable
}

type source struct{ server, tool string }

type sample struct {
	source
	schema, result []byte
}

// NewDriftWatcher reads and starts nothing until there is a result.
func NewDriftWatcher(h home.Dir, record func(audit.Record) error) *DriftWatcher {
	return &DriftWatcher{
		home: h, record: record, began: time.Now(), spent: map[source]time.Duration{}, books: map[string]*book{},
		told: map[string]bool{},
	}
}

// Observe takes a call's masked result, to be looked at later if the tool has budget left.
// It waits for nothing and keeps neither slice.
func (w *DriftWatcher) Observe(server, tool string, outputSchema, result []byte) {
	const unit = time.Second / limits.DriftPerSecond
	from, size, now := source{server, tool}, len(outputSchema)+len(result), time.Since(w.began)
	w.mu.Lock()
	defer w.mu.Unlock()
	spent, known := w.spent[from]
	if spent >= now+limits.DriftBurst*unit || w.closed || size > limits.DriftResultBytes ||
		w.queued+size > limits.DriftQueueBytes ||
		!known && len(w.spent) >= limits.DriftTools {
		return
	}
	w.spent[from] = max(spent, now) + unit*time.Duration(1+size/limits.DriftUnitBytes)
	if w.queue == nil {
		time.AfterFunc(pause, w.work)
	}
	w.queue = append(w.queue, sample{from, bytes.Clone(outputSchema), bytes.Clone(result)})
	w.queued += size
}

// Close looks at what is waiting, and stores it. Nothing is written or recorded after it returns.
func (w *DriftWatcher) Close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.work()
}

func (w *DriftWatcher) work() {
	w.working.Lock()
	defer w.working.Unlock()
	w.mu.Lock()
	samples := w.queue
	w.queue, w.queued = nil, 0
	w.mu.Unlock()

	var records []audit.Record
	touched := map[string]*book{}
	for _, s := range samples {
		b, tried := touched[s.server]
		if !tried {
			b = w.open(s.server)
			touched[s.server] = b
		}
		if b == nil {
			continue
		}
		for _, finding := range b.examine(s) {
			records = append(records, audit.Record{
				Event: "drift", Server: s.server, Tool: s.tool, Detail: finding.Detail,
			})
		}
	}
	for server, b := range touched {
		if b != nil && b.changed {
			w.complain(server, b.save(w.home, server))
		}
	}
	// After the files, so that `review` has whatever the log speaks of.
	for _, record := range records {
		_ = w.record(record)
	}
}

// open is nil for a file that cannot be read, which is left as it is.
func (w *DriftWatcher) open(server string) *book {
	if w.books[server] == nil {
		b, err := load(w.home, server)
		w.complain(server, err)
		w.books[server] = b
	}
	return w.books[server]
}

func (w *DriftWatcher) complain(server string, err error) {
	if err != nil && !w.told[server] {
		_ = w.record(audit.Record{Event: "drift_unwatched", Server: server, Detail: err.Error()})
	}
	w.told[server] = err != nil
}

const version = 1

// Kind is what has happened to a result.
type Kind string

// The kinds.
const (
	Gone    Kind = "gone"
	Retyped Kind = "type"
	Schema  Kind = "schema"
)

// DriftFinding is one change in a tool's results. It holds no value from them.
type DriftFinding struct {
	Tool   string    `json:"tool"`
	Kind   Kind      `json:"kind"`
	Path   string    `json:"path"`
	Detail string    `json:"detail"`
	Since  time.Time `json:"since"`
}

// book is one server's file. Only the daemon writes it.
type book struct {
	Tools    map[string]*shape `json:"tools"`
	Findings []DriftFinding    `json:"findings"`

	keys    int
	changed bool
}

func driftPath(h home.Dir, server string) string {
	// Two names may differ only in case, and a file system may ignore it.
	return filepath.Join(h.State("drift"), server+"-"+digest(server)+".json")
}

// DriftFindings lists a server's findings, oldest first.
func DriftFindings(h home.Dir, server string) ([]DriftFinding, error) {
	b, err := load(h, server)
	if err != nil {
		return nil, err
	}
	return b.Findings, nil
}

func load(h home.Dir, server string) (*book, error) {
	b, err := disk.ReadState[book](driftPath(h, server), version)
	if err != nil {
		return nil, fmt.Errorf("%w, so the results of %s are not watched; delete it to start afresh", err, server)
	}
	if b.Tools == nil {
		b.Tools = map[string]*shape{}
	}
	for _, s := range b.Tools {
		b.keys += s.size()
	}
	b.expire()
	return &b, nil
}

func (b *book) save(h home.Dir, server string) error {
	err := disk.WriteState(driftPath(h, server), version, *b)
	b.changed = err != nil
	return err
}

func (b *book) expire() {
	b.Findings = slices.DeleteFunc(b.Findings, func(f DriftFinding) bool {
		return time.Since(f.Since) > limits.DriftFindingLife
	})
}

// add is false for a finding that is there already, and for one too many.
func (b *book) add(f DriftFinding) bool {
	b.expire()
	others := 0
	for _, other := range b.Findings {
		if other.Tool == f.Tool {
			others++
			if other.Detail == f.Detail || others >= limits.DriftFindings {
				return false
			}
		}
	}
	if len(b.Findings) >= 25*limits.DriftFindings {
		return false
	}
	b.Findings, b.changed = append(b.Findings, f), true
	return true
}
