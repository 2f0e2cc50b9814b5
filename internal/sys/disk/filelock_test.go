package disk

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "lock")
	first, err := TryLock(path)
	if err != nil || !first.Intact() {
		t.Fatal("not locked:", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := WaitLock(ended, path); !errors.Is(err, ErrHeld) {
		t.Fatal("a held lock:", err)
	}
	time.AfterFunc(10*time.Millisecond, first.Release)
	second, err := WaitLock(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer second.Release()
	if os.Remove(path) == nil && second.Intact() {
		t.Error("a removed lock is intact")
	}
}
