package sandbox

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
)

// folders are a server's own. They lie in mcpguard's home, which no sandbox can be granted.
type folders struct{ run, cache string }

func runs(h home.Dir) string   { return filepath.Join(string(h), "sandbox", "run") }
func caches(h home.Dir) string { return filepath.Join(string(h), "sandbox", "cache") }

func dataFolder(h home.Dir, server string) string {
	return filepath.Join(string(h), "sandbox", "data", server)
}

// newFolders gives each command line its own cache, so that code which one version of a package has
// left there does not run in the next.
func newFolders(h home.Dir, server *config.Server) folders {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", server.Command, server.Args))
	return folders{filepath.Join(runs(h), rand.Text()[:12]), filepath.Join(caches(h), server.Name, fmt.Sprintf("%x", sum[:8]))}
}

func (f folders) temp() string  { return filepath.Join(f.run, "tmp") }
func (f folders) trust() string { return filepath.Join(f.run, "trust") }

func (f folders) create() error {
	return errors.Join(os.MkdirAll(f.temp(), 0o700), os.MkdirAll(f.trust(), 0o700), os.MkdirAll(f.cache, 0o700),
		os.Chtimes(f.cache, time.Time{}, time.Now()))
}

// Sweep removes what earlier daemons left: temporary folders, and npm's archives in all but each server's
// latest cache. The rest of a cache stays, since a server may have written beside its own code.
func Sweep(h home.Dir) {
	remove(runs(h))
	for _, server := range children(caches(h)) {
		kept := children(server)
		slices.SortFunc(kept, func(a, b string) int { return changed(b).Compare(changed(a)) })
		for _, old := range kept[min(1, len(kept)):] {
			if root, err := os.OpenRoot(old); err == nil { // the server may have put a link on the way
				_ = root.RemoveAll(filepath.Join("npm", "_cacache"))
				_ = root.Close()
			}
		}
	}
}

func children(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(folder, entry.Name()))
	}
	return paths
}

func changed(path string) time.Time {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// remove also deletes the folders that a server has made read-only.
func remove(folder string) {
	if os.RemoveAll(folder) == nil {
		return
	}
	if root, err := os.OpenRoot(folder); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700)
			}
			return nil
		})
	}
	_ = os.RemoveAll(folder)
}
