package config

import (
	"bytes"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	debounce = 50 * time.Millisecond
	poll     = 2 * time.Second // for file systems that send no events, and for when watches run out
)

// Watch calls changed once it is watching, so that no earlier edit is missed, and again after each
// change to the content at path. It blocks until ctx ends.
func Watch(ctx context.Context, path string, changed func()) {
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		defer func() { _ = watcher.Close() }()
	}
	watch(ctx, path, watcher, poll, changed)
}

// watch only polls if watcher is nil.
func watch(ctx context.Context, path string, watcher *fsnotify.Watcher, poll time.Duration, changed func()) {
	var (
		events   <-chan fsnotify.Event
		failures <-chan error
		names    []string
		last     []byte
		failed   bool
	)
	if watcher != nil {
		events, failures = watcher.Events, watcher.Errors
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for first, due := true, true; ; {
		select {
		case <-ctx.Done():
			return
		case <-failures: //nolint:errcheck // events were lost, which the poll makes up for
		case event := <-events:
			// Later events do not put the check off, or a busy file would never be read.
			if !due && slices.Contains(names, filepath.Base(event.Name)) {
				due = true
				timer.Reset(debounce)
			}
		case <-timer.C:
			if watcher != nil {
				names = aim(watcher, path)
			}
			data, err := read(path)
			if first || failed != (err != nil) || !bytes.Equal(data, last) {
				changed()
			}
			last, failed, first, due = data, err != nil, false, false
			timer.Reset(poll)
		}
	}
}

// aim watches the folders of path and of its link's target, because a watch on the file itself dies
// at the first atomic save. It returns the file's names in them.
func aim(watcher *fsnotify.Watcher, path string) (names []string) {
	files := []string{path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		files = append(files, target)
	}
	var folders []string
	for _, file := range files {
		folders, names = append(folders, filepath.Dir(file)), append(names, filepath.Base(file))
	}
	for _, folder := range watcher.WatchList() {
		if !slices.Contains(folders, folder) {
			_ = watcher.Remove(folder)
		}
	}
	for _, folder := range folders {
		_ = watcher.Add(folder) // the poll covers a folder that cannot be watched
	}
	return names
}
