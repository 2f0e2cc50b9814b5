package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ErrHeld means that another holder has the lock.
var ErrHeld = errors.New("locked by another process")

// Lock is a held lock.
type Lock struct{ file *os.File }

// TryLock takes the lock at path, or returns ErrHeld at once.
func TryLock(path string) (*Lock, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock(file); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &Lock{file}, nil
}

// WaitLock takes the lock at path, waiting for it until ctx ends.
func WaitLock(ctx context.Context, path string) (*Lock, error) {
	for {
		held, err := TryLock(path)
		if !errors.Is(err, ErrHeld) {
			return held, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%s is %w", path, ErrHeld)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// LockHeld reports whether the lock at path is taken, or may be. It makes no file.
func LockHeld(path string) bool {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
	}
	defer (&Lock{file}).Release()
	return lock(file) != nil
}

// Intact reports whether the locked file is still at its path. Once it is not, the lock excludes no one.
func (l *Lock) Intact() bool {
	held, err := l.file.Stat()
	if err != nil {
		return false
	}
	current, err := os.Stat(l.file.Name())
	return err == nil && os.SameFile(held, current)
}

// Release gives the lock up.
func (l *Lock) Release() {
	// A child between fork and exec shares the descriptor, so closing alone could leave it locked.
	unlock(l.file)
	_ = l.file.Close()
}
