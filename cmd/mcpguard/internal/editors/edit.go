package editors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

var errOvertaken = errors.New("written in between")

// Edit reads the file afresh, calls change, and replaces the file with the draft. If the file was
// written in between it starts over, so change may run more than once. f itself stays as it was read.
func (f *File) Edit(ctx context.Context, change func(*Draft) error) error {
	if f.editor == nil {
		return f.Err
	}
	return f.rewrite(ctx, func(old []byte) ([]byte, error) {
		draft, err := f.draft(old)
		if err != nil {
			return nil, err
		}
		if err := change(draft); err != nil {
			return nil, err
		}
		if content := draft.doc.bytes(); !bytes.Equal(content, old) {
			return content, draft.check(content)
		}
		return old, nil
	})
}

func (f *File) rewrite(ctx context.Context, change func(old []byte) ([]byte, error)) error {
	if f.editor.locks && f.Project == "" {
		unlock, err := lock(ctx, f.Path+".lock")
		if err != nil {
			return fmt.Errorf("cannot lock %s: %w", f.Path, err)
		}
		defer unlock()
	}
	for range limits.EditorTries {
		if err := f.editOnce(ctx, change); !errors.Is(err, errOvertaken) {
			return err
		}
	}
	return fmt.Errorf("%s keeps changing; close %s and try again", f.Path, f.Editor)
}

func (f *File) editOnce(ctx context.Context, change func(old []byte) ([]byte, error)) error {
	target, err := filepath.EvalSymlinks(f.Path)
	if err != nil {
		return err
	}
	// A run that was killed may have left one, with the file's secrets in it.
	for _, stale := range inEach(filepath.Dir(target), disk.TempPrefix(target), "") {
		_ = os.Remove(stale)
	}
	old, err := f.editor.readFile(target)
	if err != nil {
		return err
	}
	// Before change, which may store things that would then be of no use.
	if err := errors.Join(checkWritable(target), ctx.Err()); err != nil {
		return err
	}
	if len(old) > f.editor.maxBytes() {
		return fmt.Errorf("%s is larger than %d MiB; shorten the file", f.Path, f.editor.maxBytes()>>20)
	}
	content, err := change(old)
	if err != nil || bytes.Equal(content, old) {
		return err
	}
	err = disk.Replace(target, content, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return f.checkUnchanged(target, old)
	})
	if errors.Is(err, fs.ErrNotExist) { // another mcpguard took the temporary file for a stale one
		return errOvertaken
	}
	return err
}

// check parses the whole result, and compares its entries with the draft's.
func (d *Draft) check(content []byte) error {
	result, err := d.file.draft(content)
	if err != nil {
		return fmt.Errorf("the edit would break the file, which is left as it was: %w", err)
	}
	for id, e := range d.entries {
		if !e.Same(result.entries[id]) {
			return fmt.Errorf("%s: line %d: %w", d.file.Path, e.Line, errHarm)
		}
	}
	return nil
}

// checkUnchanged ends with the quickest test, to leave an editor that takes no lock the least room.
func (f *File) checkUnchanged(target string, old []byte) error {
	before, beforeErr := os.Stat(target)
	now, readErr := f.editor.readFile(target)
	same := bytes.Equal(now, old)
	after, afterErr := os.Stat(f.Path)
	if errors.Join(beforeErr, readErr, afterErr) != nil || !same ||
		!os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) || before.Size() != after.Size() {
		return errOvertaken
	}
	return nil
}

func checkWritable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode()&0o200 == 0 || !mayReplace(path) {
		return fmt.Errorf("%s or its folder is read-only; make it writable, or change the source that it is made from",
			path)
	}
	if hasOtherNames(info) {
		return fmt.Errorf("%s has a hard link, which would keep the old content; use a symbolic link", path)
	}
	return nil
}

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
