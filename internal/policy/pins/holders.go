package pins

import "sync"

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
