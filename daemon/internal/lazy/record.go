// Package lazy spares a session its server's start: a Recorder keeps what a new process answers, and a Player gives
// those answers to the next session. It is a cache: whatever cannot be read is asked of the server again.
package lazy

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const version = 1

// Key says whose record it is, and of what.
type Key struct {
	Server string
	Launch string // from Shelf.Launch
	Client string // its revision and capabilities; empty for a habit
	Method string // or a habit
}

// The habits of a server that has just started.
const (
	AsksForRoots = "asks for roots"
	Restless     = "restless" // it asks for more than that, or changes its tools
)

// Page is one answer. A list has one for each of its pages.
type Page struct {
	Cursor string `json:"cursor,omitempty"` // that it was asked for with
	Answer []byte `json:"answer"`
}

type entry struct {
	Time  time.Time `json:"time"`
	Pages []Page    `json:"pages"`
}

// Shelf has the records of a home. It is safe for concurrent use.
type Shelf struct {
	Home home.Dir
	mu   sync.Mutex
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

func (s *Shelf) folder(parts ...string) string {
	return filepath.Join(s.Home.State("records"), filepath.Join(parts...))
}

func (s *Shelf) path(key Key) string {
	return s.folder(key.Server, key.Launch, digest(key.Client+"\n"+key.Method)+".json")
}

// Any reports whether anything is recorded of a launch.
func (s *Shelf) Any(server, launch string) bool {
	_, err := os.Stat(s.folder(server, launch))
	return err == nil
}

// Get returns a record that has not aged out.
func (s *Shelf) Get(key Key) (pages []Page, found bool) {
	e, err := disk.ReadState[entry](s.path(key), version)
	if age := time.Since(e.Time); err != nil || age < 0 || age >= limits.RecordLife {
		return nil, false
	}
	return e.Pages, true
}

// Has reports whether a launch is known to have a habit.
func (s *Shelf) Has(server, launch, habit string) bool {
	_, has := s.Get(Key{Server: server, Launch: launch, Method: habit})
	return has
}

// Put stores a record, unless the same one is there and is recent, or the server has too many.
func (s *Shelf) Put(key Key, pages []Page) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, _ := disk.ReadState[entry](s.path(key), version)
	if time.Since(old.Time).Abs() < time.Hour && reflect.DeepEqual(old.Pages, pages) {
		return nil
	}
	launches, _ := os.ReadDir(s.folder(key.Server))
	files, _ := os.ReadDir(s.folder(key.Server, key.Launch))
	if old.Time.IsZero() && (len(files) >= limits.Records || len(files) == 0 && len(launches) >= limits.Records) {
		return nil
	}
	return disk.WriteState(s.path(key), version, entry{time.Now(), pages})
}

// Drop deletes one record.
func (s *Shelf) Drop(key Key) error { return os.RemoveAll(s.path(key)) }

// Forget drops all of a server's records.
func (s *Shelf) Forget(server string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return os.RemoveAll(s.folder(server))
}

// Expire deletes what has aged out.
func (s *Shelf) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = filepath.WalkDir(s.folder(), func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return nil //nolint:nilerr // the next sweep tries again
		}
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) >= limits.RecordLife {
			_ = os.Remove(path)               //nolint:gosec // nobody else can write in the home
			_ = os.Remove(filepath.Dir(path)) //nolint:gosec // likewise; it fails unless that was the last
		}
		return nil
	})
}
