package pins

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Visit is what one server process has listed. It is safe for concurrent use, and the bytes that it returns must
// not be changed. See, Walked, Settle and End write to the disk; the rest never wait for it.
type Visit struct {
	ledger *ledger

	writing   sync.Mutex // taken before mu
	seenBytes int
	walks     map[Kind]int
	unsettled map[Kind]map[string]bool
	called    bool

	mu    sync.Mutex // these change under both
	seen  map[key]*sighting
	facts *Facts
	off   bool // by the policy of the last See
}

// sighting is the process's latest definition of a name, and how it compares with the pin.
type sighting struct {
	live             []byte
	digest, revision string // no digest: it cannot be read
	walk             int    // whole lists before the one that had it

	against  *entry
	approved bool   // for the life of the process: approving a newer version does not break this one
	changed  bool   // false if a revision explains the difference
	standIn  []byte // what the client gets in its place
	breaking []string
}

// Visit starts the record of one server process.
func (s *Shelf) Visit(server string) *Visit {
	return &Visit{
		ledger: s.ledger(server), seen: map[key]*sighting{}, walks: map[Kind]int{},
		unsettled: map[Kind]map[string]bool{},
	}
}

// See takes one page of a list, even an empty one. served[i] is what the client gets for items[i]:
// that item, an approved stand-in, or nil. fresh has the changes that were never pending before.
func (v *Visit) See(
	kind Kind, items [][]byte, facts Facts, policy Policy,
) (served [][]byte, fresh []Change, err error) {
	v.writing.Lock()
	defer v.writing.Unlock()
	page, growth := v.read(kind, items, facts.Revision)
	full := len(v.seen)+growth.names > limits.Pins || v.seenBytes+growth.bytes > limits.PinFileBytes
	switch {
	case policy.off():
		served = append(served, items...)
	case full:
		return nil, nil, fmt.Errorf(`%w; set pin = "off" to use it`, errFull)
	default:
		err = v.ledger.update(asLine, func(d *draft) error {
			served, fresh = v.judge(d, page, items, facts, policy, d.was.opening(kind, facts))
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.facts, v.off = &facts, policy.off()
	if full {
		clear(v.seen)
		v.seenBytes, growth.bytes = 0, growth.page
	}
	v.seenBytes += growth.bytes
	for _, item := range page {
		v.seen[item.key] = item.sighting
	}
	return served, fresh, nil
}

// listed is an item of a page that has a name, and is the first there to have it.
type listed struct {
	key
	*sighting
	index int
	news  bool // the process had not listed it so before
}

// growth is what a page adds to a visit's memory, and the size of the page.
type growth struct{ names, bytes, page int }

func (v *Visit) read(kind Kind, items [][]byte, revision string) (page []listed, more growth) {
	met := make(map[string]bool, len(items))
	v.mu.Lock() // Withheld brings a sighting up to date
	defer v.mu.Unlock()
	for i, item := range items {
		name, ok := nameOf(kind, item)
		if !ok || met[name] {
			continue
		}
		met[name] = true
		k := key{kind, name}
		last, now := v.seen[k], &sighting{}
		if last != nil && last.revision == revision && bytes.Equal(last.live, item) {
			*now = *last
		} else {
			now.live, now.digest, now.revision = bytes.Clone(item), digestOf(kind, item), revision
			now.approved = last != nil && last.approved && last.digest == now.digest
		}
		now.walk = v.walks[kind]
		more.page += len(item)
		more.bytes += len(item)
		if last == nil {
			more.names++
		} else {
			more.bytes -= len(last.live)
		}
		page = append(page, listed{k, now, i, last == nil || last.digest != now.digest})
	}
	return page, more
}

func (v *Visit) judge(
	d *draft, page []listed, items [][]byte, facts Facts, policy Policy, opening string,
) (served [][]byte, fresh []Change) {
	served = make([][]byte, len(items))
	grants := facts.grants()
	var told map[string]bool
	for _, item := range page {
		if item.digest == "" {
			continue
		}
		k, waiting := item.key, d.waiting(item.key)
		e := entry{Kind: k.kind, Name: k.name, Revision: item.revision, Definition: item.live, digest: item.digest}
		switch {
		case d.pinOf(k) != nil:
		case opening != "" && waiting == nil: // a window does not let in what was already held back
			d.pin(e, opening)
		case policy.admitsNew(k.kind):
			d.pin(e, ViaNewTools)
		}
		item.compare(d.pinOf(k))
		v.ledger.holders.set(v, k, item.changed)
		// Only news replaces a pending change, or two processes would undo each other at every list.
		switch {
		case !item.changed && item.news && waiting != nil && !v.ledger.holders.any(k):
			d.withdraw(k)
		case item.changed && (waiting == nil || item.news && waiting.digest != item.digest):
			if told == nil {
				told = set(d.was.told)
			}
			d.withdraw(k)
			pending := e
			pending.Since, pending.Grants, pending.breaking = timestamp(), grants, item.breaking
			d.pending[k] = &pending
			if !told[item.digest] {
				fresh = append(fresh, pending.change(d.pinOf(k)))
			}
		}
		switch {
		case item.approved:
			served[item.index] = items[item.index]
		case item.why(k.kind, policy) == "":
			served[item.index] = item.standIn
		}
	}
	return served, fresh
}

// compare does its work once for each pin.
func (s *sighting) compare(pin *entry) {
	if pin != nil && pin == s.against || s.approved && pin != nil {
		return
	}
	s.against, s.approved, s.changed, s.standIn, s.breaking = pin, false, true, nil, nil
	if pin == nil {
		return
	}
	same, gained := pin.digest == s.digest, false
	if !same && pin.Revision != s.revision {
		same, gained = acrossRevisions(parse(pin.Definition), parse(s.live), pin.Revision, s.revision)
	}
	s.approved, s.changed = same && !gained, !same
	if !s.approved {
		s.standIn, s.breaking = standIn(pin.Kind, pin.Definition, s.live), Breaking(pin.Kind, pin.Definition, s.live)
	}
}

func (s *sighting) why(kind Kind, policy Policy) string {
	if !s.changed {
		return ""
	}
	c := Change{Kind: kind, Breaking: s.breaking}
	if s.against != nil {
		c.Old = s.against.Definition
	}
	return c.why(policy)
}

// Saw reports whether the process has listed the name, withheld or not.
func (v *Visit) Saw(kind Kind, name string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.seen[key{kind, name}] != nil
}

// Withheld says why the name may not be used, in words that follow "because", or is empty if it may.
// For a name that the process has not listed, it goes by what is pending.
func (v *Visit) Withheld(kind Kind, name string, policy Policy) (why string) {
	if policy.off() {
		return ""
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	s, done := v.ledger.current()
	defer done()
	k := key{kind, name}
	seen := v.seen[k]
	switch {
	case s.err != nil:
		return s.err.Error()
	case seen == nil && s.pending[k] == nil:
		return ""
	case seen == nil:
		return s.change(s.pending[k]).why(policy)
	case seen.digest == "":
		return "its definition is too large, or could be read in two ways"
	}
	seen.compare(s.pinned[k])
	return seen.why(kind, policy)
}

// Definition returns a tool as the process last listed it, with the digest that a Change would have.
func (v *Visit) Definition(name string) (live []byte, digest string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if seen := v.seen[key{Tool, name}]; seen != nil {
		return seen.live, seen.digest
	}
	return nil, ""
}

// grants are the facts that let a session be shown more than another, in the form that is stored.
func (f Facts) grants() (all []string) {
	for _, scope := range f.Scopes {
		all = append(all, "scope "+scope)
	}
	for _, capability := range f.Capabilities {
		all = append(all, "capability "+capability)
	}
	return all
}

func (f Facts) launch() string { return "definition " + f.Definition }

// opening says why new names may be pinned under these facts, or is empty if they may not.
func (s *state) opening(kind Kind, facts Facts) string {
	settled := s.settled[kind]
	if len(settled) == 0 {
		return ViaFirst
	}
	if !slices.Contains(settled, facts.launch()) {
		return "the server's definition was edited"
	}
	for _, grant := range facts.grants() {
		if !slices.Contains(settled, grant) {
			return "the first session with the " + grant
		}
	}
	return ""
}

// Open reports whether new names of a kind would be pinned, by the last facts that the visit was given.
func (v *Visit) Open(kind Kind) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.off {
		return false
	}
	s, done := v.ledger.current()
	defer done()
	if v.facts == nil {
		return s.err == nil && len(s.settled[kind]) == 0
	}
	return s.err == nil && s.opening(kind, *v.facts) != ""
}

// Walked notes that the process has given a whole list, every page of which went through See.
// What was pending and is no longer listed goes away.
func (v *Visit) Walked(kind Kind, facts Facts) {
	v.writing.Lock()
	defer v.writing.Unlock()
	v.mu.Lock()
	v.facts = &facts
	v.mu.Unlock()
	walk := v.walks[kind]
	v.walks[kind]++
	if v.off {
		return
	}
	grants := facts.grants()
	v.unsettled[kind] = union(v.unsettled[kind], set(append(facts.grants(), facts.launch())))
	// If this fails, a change stays pending for longer, and the next Settle reports the cause.
	_ = v.ledger.update(whole, func(d *draft) error {
		for k, e := range d.was.pending {
			// Only news counts, or two processes would undo each other at every list.
			seen := v.seen[k]
			gone := seen == nil && walk == 0 || seen != nil && seen.walk == walk-1
			if k.kind != kind || !gone {
				continue
			}
			v.ledger.holders.set(v, k, false)
			if !v.ledger.holders.any(k) &&
				!slices.ContainsFunc(e.Grants, func(g string) bool { return !slices.Contains(grants, g) }) {
				d.withdraw(k)
			}
		}
		return nil
	})
	if v.called {
		_ = v.settle()
	}
}

// Settle closes the window of each kind that the visit has walked. From then on, a window that is
// still open closes at the end of its first whole list.
func (v *Visit) Settle() error {
	v.writing.Lock()
	defer v.writing.Unlock()
	return v.settle()
}

func (v *Visit) settle() error {
	v.called = true
	if len(v.unsettled) == 0 || v.off {
		return nil
	}
	err := v.ledger.update(whole, func(d *draft) error {
		for kind, facts := range v.unsettled {
			settled := d.was.settled[kind]
			for fact := range facts {
				if !slices.Contains(settled, fact) {
					settled = append(slices.Clone(settled[max(0, len(settled)+1-limits.PinMemory):]), fact)
					d.settled[kind] = settled
				}
			}
		}
		return nil
	})
	if err == nil {
		clear(v.unsettled)
	}
	return err
}

func set(list []string) map[string]bool {
	all := make(map[string]bool, len(list))
	for _, item := range list {
		all[item] = true
	}
	return all
}
