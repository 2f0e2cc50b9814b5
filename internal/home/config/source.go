package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// An editor's save may truncate the file, write it in pieces, or rename it away for a moment. So
// new content counts once it has stood for settle, and no content once it has stood for vanish.
const (
	settle = 20 * time.Millisecond
	vanish = time.Second
)

// Source follows a home's config, and keeps the last good one in force through a bad edit.
// It is safe for concurrent use.
type Source struct {
	path, copyPath string
	readOnly       bool

	mu       sync.Mutex
	cfg      *Config  // nil before the first Refresh
	good     []byte   // what cfg was read from
	unsaved  bool     // the copy on disk is not good yet
	copyLost error    // why the copy could not stand in, while no good file has been seen
	seen     []byte   // the file at the last Refresh
	fault    error    // what is wrong with seen
	changes  []Change // that nobody has taken yet
}

// NewSource reads nothing until Refresh.
func NewSource(h home.Dir) *Source {
	return &Source{path: h.Config(), copyPath: h.State("last-good-config.json")}
}

// InForce is what a daemon started now would use. It writes nothing.
func InForce(h home.Dir) (cfg *Config, problem error) {
	source := NewSource(h)
	source.readOnly = true
	cfg, _, problem = source.Refresh()
	return cfg, problem
}

// MayHave is false only if neither the config nor the last good one has this key anywhere. It spares a shim the
// parsing of every other server's table.
func MayHave(h home.Dir, key string) bool {
	spells := func(file []byte) bool { // a key may be escaped, and a file UTF-16
		return slices.ContainsFunc([]string{key, `\u00`, `\U0`, `\x`, "\x00"}, func(spelling string) bool {
			return bytes.Contains(file, []byte(spelling))
		})
	}
	var good goodCopy
	file, err := read(h.Config())
	return err != nil || spells(file) || copyFormat.Read(NewSource(h).copyPath, &good) != nil || spells(good.File)
}

// Refresh returns the config in force, which is never nil, and what is wrong with the file, if
// anything. changed is true on the first call and whenever cfg is a new value. It compares content,
// since size and time miss edits, and it waits up to a second for a save that is under way.
func (s *Source) Refresh() (cfg *Config, changed bool, problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous := s.cfg
	if previous == nil {
		s.restore()
	}
	data, err := read(s.path)
	if err == nil && !bytes.Equal(data, s.seen) {
		data, err = s.settled(data)
		if err == nil {
			s.accept(data)
		}
	}
	if err == nil && s.fault == nil && s.copyLost != nil {
		s.copyLost, s.unsaved = nil, true
	}
	return s.cfg, s.cfg != previous, errors.Join(cmp.Or(err, s.fault), s.copyLost, s.save())
}

func (s *Source) settled(data []byte) ([]byte, error) {
	for deadline := time.Now().Add(vanish); time.Now().Before(deadline); {
		time.Sleep(settle)
		again, err := read(s.path)
		if err != nil || len(again) > 0 && bytes.Equal(again, data) {
			return again, err
		}
		data = again
	}
	return data, nil
}

func (s *Source) accept(data []byte) {
	cfg, _, err := parse(s.path, data)
	s.seen, s.fault = data, err
	if err != nil {
		return
	}
	if !reflect.DeepEqual(cfg, s.cfg) {
		if s.good != nil { // the first is no change
			s.changes = append(s.changes, changeOf(s.path, s.cfg, cfg, data))
		}
		s.cfg = cfg
	}
	s.good, s.unsaved = append([]byte{}, data...), true
}

// Changes returns those since the last call, or since the last daemon's end.
func (s *Source) Changes() []Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := s.changes
	s.changes = nil
	return changes
}

// Unseen returns the changes that no daemon has taken up yet.
func Unseen(h home.Dir) []Change {
	source := NewSource(h)
	source.readOnly = true
	_, _, _ = source.Refresh()
	return source.Changes()
}

var copyFormat = disk.Format{Version: 1, Repair: "a good config replaces the corrupt copy"}

// goodCopy is the stored form of the last good config.
type goodCopy struct {
	disk.Versioned
	File []byte `json:"file"`
}

// restore starts from the stored copy, or from an empty config if there is none.
func (s *Source) restore() {
	s.cfg = Default()
	var stored goodCopy
	err := copyFormat.Read(s.copyPath, &stored)
	cfg := s.cfg
	if err == nil && stored.File != nil {
		cfg, _, err = parse(s.copyPath, stored.File)
	}
	if err != nil {
		s.copyLost = fmt.Errorf("no server is available until that is fixed, because the last good config cannot be "+
			"used: %w", err)
		return
	}
	s.cfg, s.good, s.seen = cfg, stored.File, stored.File
}

func (s *Source) save() (err error) {
	if !s.unsaved || s.readOnly {
		return nil
	}
	if len(s.good) == 0 { // writing would bring back a home that was deleted
		err = os.RemoveAll(s.copyPath)
	} else {
		err = copyFormat.Write(s.copyPath, &goodCopy{File: s.good})
	}
	if err != nil {
		return fmt.Errorf("the config is in force, but no copy of it could be kept against a bad edit: %w", err)
	}
	s.unsaved = false
	return nil
}

const debounce = 50 * time.Millisecond

// Watch calls changed once it is watching, so that no earlier edit is missed, and again after each
// change to the content at path. It blocks until ctx ends.
func Watch(ctx context.Context, path string, changed func()) {
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		defer func() { _ = watcher.Close() }()
	}
	watch(ctx, path, watcher, proc.UntilBeat, changed)
}

// watch also polls, for file systems that send no events and for when watches run out. watcher may be nil.
func watch(ctx context.Context, path string, watcher *fsnotify.Watcher, poll func() time.Duration, changed func()) {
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
			timer.Reset(poll())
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
