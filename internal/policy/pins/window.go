package pins

import (
	"slices"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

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
			if v.ledger.holders.set(v, k, false); !v.ledger.holders.any(k) && !slices.ContainsFunc(e.Grants, func(g string) bool { return !slices.Contains(grants, g) }) {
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
