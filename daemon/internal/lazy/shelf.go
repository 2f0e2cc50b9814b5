// Package lazy spares a session its server's start: a Recorder keeps what a new process answers, and a Player gives
// those answers to the next session. It is a cache: whatever cannot be read is asked of the server again.
package lazy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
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

// launch is all on our side that can change what a server says of itself.
type launch struct {
	Definition     config.Launch
	Filled         config.Filled
	Folder         string
	Files          []string // the program, and the files among its arguments, each with its size and time
	Secrets        []string
	Login          string
	Redact, Except []string // what is recorded has been masked
}

// Launch is a digest of how the origin's server would be started now. It reads no secret, and is
// empty if the start would plainly fail.
func (s *Shelf) Launch(cfg *config.Config, origin *control.Origin) string {
	server := cfg.Servers[origin.Server]
	if server == nil {
		return ""
	}
	l := launch{
		Definition: server.Launch, Folder: string(origin.Cwd), Redact: server.Redact, Except: server.RedactExcept,
	}
	var err error
	l.Filled, err = server.Fill(config.Slots{
		Cwd: l.Folder, Env: origin.Env.Strings(), Args: origin.Args.Strings(),
		Secret: func(name string) (string, error) { return name, nil },
	})
	if err != nil || errors.Join(s.addSecrets(&l, cfg, server), s.addLogin(&l, cfg, server),
		addFiles(&l, server)) != nil {
		return ""
	}
	// The rest of an editor's environment differs at each of its starts, and so may its PATH.
	basic, named := server.SplitEnvironment(origin.Env.Strings())
	for name := range server.Env {
		named = append(named, name+"="+proc.Getenv(l.Filled.Env, name))
	}
	l.Filled.Env = slices.DeleteFunc(slices.Concat(basic, named), func(v string) bool {
		return strings.HasPrefix(strings.ToUpper(v), "PATH=")
	})
	slices.Sort(l.Filled.Env)
	text, _ := json.Marshal(l) // plain data
	return digest(string(text))
}

func (s *Shelf) addSecrets(l *launch, cfg *config.Config, server *config.Server) error {
	names := server.SecretNames()
	if len(names) == 0 {
		return nil
	}
	_, unusable := secrets.Check(s.Home, cfg, server)
	entries, err := secrets.List(s.Home, cfg)
	for _, entry := range entries {
		if slices.Contains(names, entry.Name) {
			l.Secrets = append(l.Secrets, fmt.Sprintf("%s %d %q", entry.Name, entry.Updated.UnixNano(),
				cfg.Secrets[entry.Name].Command))
		}
	}
	return errors.Join(unusable, err)
}

func (s *Shelf) addLogin(l *launch, cfg *config.Config, server *config.Server) error {
	if !server.Remote() {
		return nil
	}
	held, err := logins.Status(s.Home, cfg)
	for _, login := range held {
		if login.Server == server.Name {
			l.Login = fmt.Sprintf("%s %t %q %q %s", login.ID, login.LoggedIn, login.Scopes, login.Wider, login.Need)
		}
	}
	return err
}

// addFiles lets whoever works on a server see its new tools at the next start.
func addFiles(l *launch, server *config.Server) error {
	if server.Remote() {
		return nil
	}
	program, err := proc.LookPath(l.Filled.Command, l.Filled.Dir, l.Filled.Env)
	for _, path := range append([]string{program}, l.Filled.Args...) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(l.Filled.Dir, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			path, _ = filepath.EvalSymlinks(path) // version managers make a link for each shell
			l.Files = append(l.Files, fmt.Sprintf("%s %d %d", path, info.Size(), info.ModTime().UnixNano()))
		}
	}
	return err
}
