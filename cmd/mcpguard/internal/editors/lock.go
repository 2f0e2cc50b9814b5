package editors

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	lockStale = 10 * time.Second // untouched for so long, a lock is taken for a dead process's
	lockTouch = 2 * time.Second
	lockPoll  = 50 * time.Millisecond
)

// lock takes a lock as Claude Code and Cline do, by making a folder.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, limits.EditorLock)
	defer cancel()
	for {
		err := os.Mkdir(path, 0o700)
		if err == nil {
			return hold(path), nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > lockStale {
			_ = os.RemoveAll(path) // if it stays, the wait runs out
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%s is held; close the editor and try again: %w", path, ctx.Err())
		case <-time.After(lockPoll):
		}
	}
}

// hold keeps the lock fresh, since the keystore may take longer than lockStale.
func hold(path string) (unlock func()) {
	var toucher sync.WaitGroup
	done := make(chan struct{})
	toucher.Go(func() {
		for {
			select {
			case <-done:
				return
			case now := <-time.After(lockTouch):
				_ = os.Chtimes(path, now, now)
			}
		}
	})
	return func() {
		close(done)
		toucher.Wait()
		_ = os.Remove(path)
	}
}
