package pins

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Shelf has every server's pins and is their only writer. It is safe for concurrent use.
type Shelf struct {
	home    home.Dir
	mu      sync.Mutex
	ledgers map[string]*ledger
}

// NewShelf reads nothing yet: a server's file is loaded on first use.
func NewShelf(h home.Dir) *Shelf { return &Shelf{home: h, ledgers: map[string]*ledger{}} }

func (s *Shelf) ledger(server string) *ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledgers[server] == nil {
		s.ledgers[server] = &ledger{path: path(s.home, server)}
	}
	return s.ledgers[server]
}

// Approve pins exactly these pending changes. If any is no longer pending, it pins none.
func (s *Shelf) Approve(server string, digests []string) error {
	return s.ledger(server).update(whole, func(d *draft) error {
		waiting := make(map[string]*entry, len(d.was.pending))
		for _, e := range d.was.pending {
			waiting[e.digest] = e
		}
		for _, digest := range digests {
			e := waiting[digest]
			if e == nil {
				return fmt.Errorf("nothing was approved: a definition of %s has changed again or is no longer "+
					"pending; run `mcpguard review` again", server)
			}
			d.pin(*e, ViaApproved)
		}
		return nil
	})
}

// Adopt pins definitions that no session need have listed: those of an upgrade, or from before one.
func (s *Shelf) Adopt(server string, list []Pin) error {
	return s.ledger(server).update(whole, func(d *draft) error {
		for _, pin := range list {
			e := &entry{Kind: pin.Kind, Name: pin.Name, Revision: pin.Revision, Definition: pin.Definition}
			// One that cannot be pinned is never served.
			if old := d.pinOf(key{e.Kind, e.Name}); sound([]*entry{e}) && (old == nil || old.digest != e.digest) {
				d.pin(*e, pin.Via)
			}
		}
		return nil
	})
}

// ledger is one server's file. Calls read the state without the writers' lock, so they never wait for a disk.
type ledger struct {
	holders holders
	path    string

	reading sync.RWMutex // writers hold it only to change state, in memory
	state   *state

	mu   sync.Mutex
	info fs.FileInfo // of the file that state came from; nil for none
}

// Load reads a server's file, unless that has been done and it could be read. Its visits then need no disk to judge.
func (s *Shelf) Load(server string) { s.ledger(server).load(true) }

// Names lists those of a kind that are pinned or pending, in no order.
func (s *Shelf) Names(server string, kind Kind) (names []string) {
	s.Load(server)
	state, done := s.ledger(server).current()
	defer done()
	for _, entries := range []map[key]*entry{state.pinned, state.pending} {
		for k := range entries {
			if k.kind == kind {
				names = append(names, k.name)
			}
		}
	}
	return names
}

// Approved returns a tool's pinned definition, or nil.
func (s *Shelf) Approved(server, tool string) []byte {
	state, done := s.ledger(server).current()
	defer done()
	if pin := state.pinned[key{Tool, tool}]; pin != nil {
		return pin.Definition
	}
	return nil
}

func (l *ledger) load(again bool) {
	l.reading.RLock()
	due := l.state == nil || again && l.state.err != nil
	l.reading.RUnlock()
	if due {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.refresh()
	}
}

// current lends the state, until done is called.
func (l *ledger) current() (s *state, done func()) {
	l.load(false)
	l.reading.RLock()
	return l.state, l.reading.RUnlock
}

func (l *ledger) replace(s *state) {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.state = s
}

// refresh notices a file that the user has removed or put back.
func (l *ledger) refresh() *state {
	info, _ := os.Stat(l.path) // load names the error
	same := info == nil && l.info == nil ||
		info != nil && l.info != nil && info.Size() == l.info.Size() && info.ModTime().Equal(l.info.ModTime())
	if l.state == nil || l.state.err != nil || !same {
		l.info = info
		l.replace(load(l.path))
	}
	return l.state
}

// How an update is saved.
const (
	whole  = false // which also folds in the lines of earlier pages
	asLine = true
)

// update lets an edit take effect only once it is on disk.
func (l *ledger) update(mayAppend bool, edit func(*draft) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.refresh()
	if s.err != nil {
		return s.err
	}
	d := &draft{was: s, pinned: map[key]*entry{}, pending: map[key]*entry{}, settled: map[Kind][]string{}}
	if err := edit(d); err != nil || !d.edited() && (mayAppend || !s.appended) {
		return err
	}
	line := d.line()
	appended := mayAppend && l.append(line)
	if !appended {
		s = s.clone()
		s.apply(line)
		if err := s.save(l.path); err != nil {
			return err
		}
		l.replace(s)
	}
	l.info, _ = os.Stat(l.path) // without it, the next use loads the file again
	return nil
}

// append reports false if the file must be written whole, which also names what is wrong, if anything.
func (l *ledger) append(line file) bool {
	s := l.state
	data, err := line.encode()
	if err != nil || l.info == nil || s.torn || l.info.Size()+int64(len(data)) > limits.PinFileBytes ||
		len(s.pinned)+len(s.pending)+len(line.Pinned)+len(line.Pending) > limits.Pins {
		return false
	}
	err = appendLine(l.path, data)
	if err != nil {
		return false
	}
	l.reading.Lock()
	defer l.reading.Unlock()
	s.apply(line)
	s.appended = true
	return true
}

// draft is the edits to a state.
type draft struct {
	was             *state
	pinned, pending map[key]*entry // nil is no longer pending
	settled         map[Kind][]string
	told            []string
}

func (d *draft) edited() bool { return len(d.pinned)+len(d.pending)+len(d.settled) > 0 }

func (d *draft) pinOf(k key) *entry { return cmp.Or(d.pinned[k], d.was.pinned[k]) }

func (d *draft) waiting(k key) *entry {
	if e, edited := d.pending[k]; edited {
		return e
	}
	return d.was.pending[k]
}

func (d *draft) line() file {
	line := file{version, d.settled, sorted(d.pinned), []*entry{}, d.told, map[Kind][]string{}}
	for k, e := range d.pending {
		if e == nil {
			line.Withdrawn[k.kind] = append(line.Withdrawn[k.kind], k.name)
		} else {
			line.Pending = append(line.Pending, e)
		}
	}
	return line
}

func (d *draft) pin(e entry, via string) {
	e.Since, e.Via, e.Grants, e.breaking = timestamp(), via, nil, nil
	k := key{e.Kind, e.Name}
	d.pinned[k] = &e
	if d.waiting(k) != nil {
		d.pending[k] = nil
	}
}

// withdraw drops a pending change, and remembers it so that its return is not announced again.
func (d *draft) withdraw(k key) {
	if e := d.waiting(k); e != nil {
		d.pending[k], d.told = nil, append(d.told, e.digest)
	}
}

func timestamp() time.Time { return time.Now().UTC().Truncate(time.Second) }

// holders is which live processes list each pending change. One that lists without it, such as an older
// version in another editor, must not take it out of the user's review.
type holders struct {
	mu sync.Mutex
	by map[*Visit]map[key]bool
}

func (h *holders) set(v *Visit, k key, holds bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !holds:
		delete(h.by[v], k)
	case h.by == nil:
		h.by = map[*Visit]map[key]bool{v: {k: true}}
	case h.by[v] == nil:
		h.by[v] = map[key]bool{k: true}
	default:
		h.by[v][k] = true
	}
}

func (h *holders) any(k key) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, keys := range h.by {
		if keys[k] {
			return true
		}
	}
	return false
}

// End settles the visit of a process that is gone.
func (v *Visit) End() error {
	v.ledger.holders.mu.Lock()
	delete(v.ledger.holders.by, v)
	v.ledger.holders.mu.Unlock()
	return v.Settle()
}
