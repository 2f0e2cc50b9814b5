package pins

import (
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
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
	return s.ledger(server).update(func(d *draft) error {
		waiting := make(map[string]*entry, len(d.pending))
		for _, e := range d.pending {
			waiting[e.digest] = e
		}
		for _, digest := range digests {
			e := waiting[digest]
			if e == nil {
				return fmt.Errorf("nothing was approved: a definition of %s has changed again or is no longer pending; run `mcpguard review` again", server)
			}
			d.pin(*e, ViaApproved)
		}
		return nil
	})
}

// ledger is one server's file. Calls read the state without the lock, so they never wait for a disk.
type ledger struct {
	holders holders
	path    string
	state   atomic.Pointer[state]

	mu   sync.Mutex
	info fs.FileInfo // of the file that state came from; nil for none
}

func (l *ledger) current() *state {
	if s := l.state.Load(); s != nil && s.err == nil {
		return s
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refresh()
}

// refresh notices a file that the user has removed or put back.
func (l *ledger) refresh() *state {
	info, _ := os.Stat(l.path) // load names the error
	same := info == nil && l.info == nil ||
		info != nil && l.info != nil && info.Size() == l.info.Size() && info.ModTime().Equal(l.info.ModTime())
	if s := l.state.Load(); s == nil || s.err != nil || !same {
		l.info = info
		l.state.Store(load(l.path))
	}
	return l.state.Load()
}

// update lets an edit take effect only once it is on disk.
func (l *ledger) update(edit func(*draft) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &draft{state: l.refresh()}
	if d.err != nil {
		return d.err
	}
	if err := edit(d); err != nil || !d.edited {
		return err
	}
	if err := d.save(l.path); err != nil {
		return err
	}
	l.info, _ = os.Stat(l.path) // without it, the next use loads the file again
	l.state.Store(d.state)
	return nil
}

// draft is a state that is copied at its first edit.
type draft struct {
	*state
	edited bool
}

func (d *draft) edit() *state {
	if !d.edited {
		d.state, d.edited = d.clone(), true
	}
	return d.state
}

func (d *draft) pin(e entry, via string) {
	e.Since, e.Via, e.Grants, e.breaking = timestamp(), via, nil, nil
	k := key{e.Kind, e.Name}
	d.edit().pinned[k] = &e
	delete(d.pending, k)
}

// withdraw drops a pending change, and remembers it so that its return is not announced again.
func (d *draft) withdraw(k key) {
	if e := d.pending[k]; e != nil {
		delete(d.edit().pending, k)
		d.told = append(d.told, e.digest)
	}
}

func timestamp() time.Time { return time.Now().UTC().Truncate(time.Second) }
