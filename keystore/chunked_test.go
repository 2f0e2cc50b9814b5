package keystore

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
)

// smallItems is a keychain with Windows' limit, which can be made to stop after some writes.
type smallItems struct {
	sync.Mutex
	items     map[string]string
	writes    int // left; negative is no limit
	beforeGet func(name string)
}

func newSmallItems() *smallItems { return &smallItems{items: map[string]string{}, writes: -1} }

func (s *smallItems) get(_ context.Context, name string) (string, error) {
	if s.beforeGet != nil {
		s.beforeGet(name)
	}
	s.Lock()
	defer s.Unlock()
	if value, ok := s.items[name]; ok {
		return value, nil
	}
	return "", ErrNotFound
}

func (s *smallItems) set(_ context.Context, name, value string) error {
	if len(value) > 2560 {
		return errors.New("too big")
	}
	return s.write(func() { s.items[name] = value })
}

func (s *smallItems) remove(ctx context.Context, name string) error {
	if _, err := s.get(ctx, name); err != nil {
		return err
	}
	return s.write(func() { delete(s.items, name) })
}

func (s *smallItems) write(change func()) error {
	s.Lock()
	defer s.Unlock()
	if s.writes == 0 {
		return errors.New("killed")
	}
	s.writes--
	change()
	return nil
}

func TestChunkedStore(t *testing.T) {
	contract(t, &Store{dir: t.TempDir(), kind: OS, values: chunked{newSmallItems()}})
}

func TestInterruptedWriteKeepsAWholeValue(t *testing.T) {
	ctx := t.Context()
	for _, sizes := range [][2]int{{16 << 10, 16 << 10}, {16 << 10, 2560}, {10, 2561}, {16 << 10, 3000}} {
		old, next := strings.Repeat("o", sizes[0]), strings.Repeat("n", sizes[1])
		for writes, done := 0, false; !done; writes++ {
			items := newSmallItems()
			c := chunked{items}
			must(t, c.set(ctx, "a", old))
			items.writes = writes
			done = c.set(ctx, "a", next) == nil
			items.writes = -1
			if got, err := c.get(ctx, "a"); err != nil || got != next && (done || got != old) {
				t.Fatalf("%v, stopped after %d writes: %.20q, %v", sizes, writes, got, err)
			}
			if done && len(next) <= 2560 && len(items.items) != 1 {
				t.Fatalf("a value that fits took %d items", len(items.items))
			}
			if must(t, c.remove(ctx, "a")); len(items.items) != 0 {
				t.Fatalf("%v, stopped after %d writes: %d items outlive the secret", sizes, writes, len(items.items))
			}
		}
	}
}

func TestChunkedReader(t *testing.T) {
	ctx, items := t.Context(), newSmallItems()
	c, next := chunked{items}, strings.Repeat("n", 6000)
	must(t, c.set(ctx, "a", strings.Repeat("o", 6000)))
	items.beforeGet = func(name string) {
		if name == chunkName("a", 0, 1) {
			items.beforeGet = nil
			must(t, c.set(ctx, "a", next))
		}
	}
	if got, err := c.get(ctx, "a"); err != nil || got != next {
		t.Fatalf("overtaken by a writer: %.20q, %v", got, err)
	}
	items.items[chunkName("a", 1, 1)] = "changed"
	_, err := c.get(ctx, "a")
	wantError(t, err, ErrUnavailable, "damaged")
}
