package keystore

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// hooked runs a function in place of a backend's set.
type hooked struct {
	backend
	onSet func(write func() error) error
}

func (h hooked) set(ctx context.Context, name, value string) error {
	return h.onSet(func() error { return h.backend.set(ctx, name, value) })
}

func only(t *testing.T, s *Store) Info {
	t.Helper()
	list, err := s.List()
	if err != nil || len(list) != 1 {
		t.Fatalf("List = %v, %v", list, err)
	}
	return list[0]
}

// What is on disk at a moment is what a crash at that moment leaves.
func TestNoValueIsEverUnderAnothersPurpose(t *testing.T) {
	limited := Purpose{Expires: time.Now().Add(time.Hour).UTC(), Stage: "prod"}
	for _, change := range [][2]Purpose{{{}, limited}, {limited, {}}, {limited, {Stage: "dev"}}, {limited, limited}} {
		s := Open(t.TempDir(), File)
		purposes := map[string]Purpose{"old": change[0], "new": change[1]}
		look := func() {
			value, err := s.Get(t.Context(), "a")
			must(t, err)
			if info := only(t, s); info.Unfinished != (change[0] != change[1]) {
				t.Errorf("%v: the %s value is there with %+v", change, value, info)
			}
		}
		must(t, s.SetFor(t.Context(), "a", "old", purposes["old"]))
		s.values = hooked{s.values, func(write func() error) error {
			look()
			defer look()
			return write()
		}}
		must(t, s.SetFor(t.Context(), "a", "new", purposes["new"]))
		if info := only(t, s); info.Unfinished || info.Purpose != purposes["new"] {
			t.Errorf("%v: ended as %+v", change, info)
		}
	}
}

func TestAFailedWriteIsUnfinishedOnlyIfItMayHaveWritten(t *testing.T) {
	for _, wrote := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s, old := Open(t.TempDir(), File), Purpose{Expires: time.Now().Add(time.Hour).UTC()}
			must(t, s.SetFor(t.Context(), "a", "old", old))
			s.values = hooked{s.values, func(write func() error) error {
				if wrote {
					must(t, write())
				}
				return errors.New("broken")
			}}
			if s.Set(t.Context(), "a", "new") == nil {
				t.Fatal("the failure was lost")
			}
			if info := only(t, s); info.Unfinished != wrote || info.Purpose != old {
				t.Fatalf("wrote = %v: %+v", wrote, info)
			}
			time.Sleep(time.Hour)
			must(t, s.EraseLapsed(t.Context()))
			if _, err := s.Get(t.Context(), "a"); (err == nil) != wrote {
				t.Errorf("wrote = %v, and after the old value's time: %v", wrote, err)
			}
		})
	}
}
