package keystore

import (
	"context"
	"errors"
	"time"
)

// Purpose limits the use of a secret. A Store records it, and its callers enforce it.
type Purpose struct {
	Expires time.Time `json:"expires,omitzero"`
	Stage   string    `json:"stage,omitempty"`
}

// Lapsed reports whether the secret's time has passed.
func (p Purpose) Lapsed() bool { return !p.Expires.IsZero() && !time.Now().Before(p.Expires) }

// EraseLapsed deletes the value of each secret whose time has passed. List goes on showing them.
func (s *Store) EraseLapsed(ctx context.Context) error {
	known, err := s.readIndex()
	for name, seen := range known {
		if err == nil && seen.due() {
			err = s.change(ctx, name, func(ctx context.Context, known entries) error {
				if !known[name].due() { // it was set anew meanwhile
					return nil
				}
				return s.erase(ctx, known, name, known[name].Purpose)
			})
		}
	}
	return err
}

// due spares the value of an unfinished write, which may not be the one that has lapsed.
func (e entry) due() bool { return e.Lapsed() && !e.Erased && !e.Unfinished }

func (s *Store) erase(ctx context.Context, known entries, name string, purpose Purpose) error {
	if err := s.values.remove(ctx, name); err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	known[name] = entry{Updated: known[name].Updated, Purpose: purpose, Erased: true}
	return nil
}

// repurpose writes a value whose purpose differs from the recorded one. A value and the index cannot
// change together, so the index first says that it does not know which value is there.
func (s *Store) repurpose(ctx context.Context, known entries, name, value string) error {
	old, oldErr := s.values.get(ctx, name)
	if errors.Is(oldErr, ErrLocked) || errors.Is(oldErr, ErrTimeout) {
		return oldErr
	}
	was, listed := known[name]
	marked := was
	marked.Unfinished = true
	known[name] = marked
	if err := s.writeIndex(known); err != nil {
		return err
	}
	err := s.write(ctx, name, value)
	if err == nil {
		return nil
	}
	// A write that was refused outright must not cost the old value its use.
	if now, nowErr := s.values.get(ctx, name); ctx.Err() == nil && now == old && (nowErr == nil) == (oldErr == nil) {
		if known[name] = was; !listed {
			delete(known, name)
		}
		err = errors.Join(err, s.writeIndex(known))
	}
	return err
}
