// Package packages keeps the installed trees of npx and uvx servers, and starts a server from its tree.
// It calls no registry and installs nothing: the commands do that.
package packages

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// Store is the folder of all trees. Each is in a folder named by its id, beside its manifest.
func Store(h home.Dir) string { return filepath.Join(string(h), "packages") }

// Tree is the part of a locked package's folder that its server can read.
func Tree(folder string) string { return filepath.Join(folder, "tree") }

// Manifest describes one installed tree.
type Manifest struct {
	disk.Versioned
	Asked    Spec      `json:"asked"`
	Release  string    `json:"release"`           // the version that is installed
	Released time.Time `json:"released,omitzero"` // if the tool said
	Contents []Content `json:"contents"`
	Scripts  bool      `json:"scripts"` // install scripts, or builds from source, were allowed to run

	// Runtime has the paths of Node or Python. The first that exists is used: a version manager's link may not
	// outlast a shell, and Homebrew's real file does not outlast an upgrade.
	Runtime []string `json:"runtime"`
	Script  bool     `json:"script"`          // the program is for that runtime, and not run by itself
	Flags   []string `json:"flags,omitempty"` // for the runtime
	Program string   `json:"program"`         // within the tree
	Bin     string   `json:"bin"`             // the tree's folder of commands
	Path    string   `json:"path"`            // PATH, as of the install

	Previous string `json:"previous,omitempty"` // the id that an upgrade came from
	Waiting  string `json:"waiting,omitempty"`  // the version that the last check found
	Summary  string `json:"summary,omitempty"`  // what comes with that

	Folder string `json:"-"`
}

// Content is one package of a tree.
type Content struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Scripts bool   `json:"scripts,omitempty"` // it has an install script, or must be built
}

var format = disk.Format{Version: 1}

// Sound reports whether the manifest is whole.
func (m *Manifest) Sound() bool {
	return exact[m.Asked.Tool] != nil && len(m.Runtime) > 0 && filepath.IsLocal(m.Program)
}

// ID is what the config calls the tree.
func (m *Manifest) ID() string { return filepath.Base(m.Folder) }

// Save replaces the manifest's file.
func (m *Manifest) Save() error { return format.Write(filepath.Join(m.Folder, "manifest.json"), m) }

// Read returns the manifest of an id.
func Read(h home.Dir, id string) (*Manifest, error) {
	m := &Manifest{Folder: filepath.Join(Store(h), id)}
	if !filepath.IsLocal(id) || filepath.Base(id) != id {
		return nil, fmt.Errorf("%q is not the id of a locked package", id)
	}
	if err := format.Read(filepath.Join(m.Folder, "manifest.json"), m); err != nil {
		return nil, err
	}
	if m.Version == 0 {
		return nil, fmt.Errorf("its locked package %s is missing", m.Folder)
	}
	return m, nil
}

// Serves reports whether the tree is what a command line asks for: as it did when it was locked, or by the
// version that an upgrade has brought.
func (m *Manifest) Serves(s Spec) bool {
	a := m.Asked
	return s.Tool == a.Tool && s.Name == a.Name && s.Extras == a.Extras && s.Program == a.Program &&
		s.Python == a.Python && slices.Equal(s.With, a.With) && (s.Wanted == a.Wanted || s.Wanted == m.Release)
}

// Info is a server's package, for status.
type Info struct {
	Name    string `json:"name"`
	Version string `json:"version"` // empty if it is not locked, and its arguments name none
	Locked  bool   `json:"locked"`
	// Upgrade is the version that `upgrade --check` found. It is Version if only dependencies have moved on.
	Upgrade string `json:"upgrade,omitempty"`
	Summary string `json:"summary,omitempty"` // of what the upgrade does to its dependencies
	Problem string `json:"problem,omitempty"` // why a server with a locked key does not start, and the fix
}

// Of is nil for a server that is no package of npm's or uv's.
func Of(h home.Dir, server *config.Server) *Info {
	s, err := Parse(server)
	if server.Locked == "" && err != nil {
		return nil
	}
	info := &Info{Name: s.Name}
	if s.Exact {
		info.Version = s.Wanted
	}
	if server.Locked == "" {
		return info
	}
	l, err := Find(h, server)
	if err != nil {
		info.Problem = err.Error()
		return info
	}
	return &Info{Name: s.Name, Version: l.Release, Locked: true, Upgrade: l.Waiting, Summary: l.Summary}
}

// Leases is the folder of the files that keep trees from being swept while they are in use.
func Leases(h home.Dir) string { return filepath.Join(Store(h), ".leases") }

// Lease keeps the tree of an id, or its draft, until release is called or this process ends.
func Lease(h home.Dir, id string) (release func(), err error) {
	path := filepath.Join(Leases(h), filepath.Base(id)+"@"+rand.Text())
	lock, err := disk.TryLock(path)
	if err != nil {
		return nil, fmt.Errorf("cannot mark its locked package as in use: %w", err)
	}
	return func() {
		lock.Release()
		_ = os.Remove(path)
	}, nil
}

// Leased is the set of ids that are in use. It deletes the leases of processes that have ended.
func Leased(h home.Dir) map[string]bool {
	held := map[string]bool{}
	entries, _ := os.ReadDir(Leases(h))
	for _, entry := range entries {
		id, _, _ := strings.Cut(entry.Name(), "@")
		path := filepath.Join(Leases(h), entry.Name())
		if info, err := entry.Info(); err == nil && disk.LockHeld(path) {
			held[id] = true
		} else if err == nil && time.Since(info.ModTime()) > time.Minute { // a new one may be about to be taken
			_ = os.Remove(path)
		}
	}
	return held
}
