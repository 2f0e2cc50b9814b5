package sandbox

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// folders are a server's own. They lie in mcpguard's home, which no sandbox can be granted.
type folders struct {
	run, cache string
	inUse      *disk.Lock
}

func runs(h home.Dir) string   { return filepath.Join(string(h), "sandbox", "run") }
func caches(h home.Dir) string { return filepath.Join(string(h), "sandbox", "cache") }

func dataFolder(h home.Dir, server string) string {
	return filepath.Join(string(h), "sandbox", "data", server)
}

// newFolders gives each command line its own cache, so that code which one version of a package has
// left there does not run in the next.
func newFolders(h home.Dir, server *config.Server) folders {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", server.Command, server.Args))
	return folders{
		run:   filepath.Join(runs(h), rand.Text()[:12]),
		cache: filepath.Join(caches(h), server.Name, fmt.Sprintf("%x", sum[:8])),
	}
}

func (f folders) temp() string  { return filepath.Join(f.run, "tmp") }
func (f folders) trust() string { return filepath.Join(f.run, "trust") }

func (f *folders) create() (err error) {
	f.inUse, err = disk.TryLock(filepath.Join(f.run, "lock")) // a command has sandboxes too, while a daemon starts
	return errors.Join(err, os.MkdirAll(f.temp(), 0o700), os.MkdirAll(f.trust(), 0o700), os.MkdirAll(f.cache, 0o700),
		os.Chtimes(f.cache, time.Time{}, time.Now()))
}

func (f *folders) release() {
	if f.inUse != nil {
		f.inUse.Release()
	}
	remove(f.run)
}

// Sweep removes what ended processes left: temporary folders, and npm's archives in all but each server's
// latest cache. The rest of a cache stays, since a server may have written beside its own code.
func Sweep(h home.Dir) {
	left := func(path string) bool {
		return !disk.LockHeld(filepath.Join(runs(h), filepath.Base(path), "lock"))
	}
	for _, folder := range children(shadows(h)) {
		if left(folder) {
			settle(folder, false)
		}
	}
	for _, path := range children(runs(h)) {
		if left(path) {
			remove(path)
		}
	}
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

// Clear removes all that sandboxes keep in the home but the servers' data, and returns the folders that have any.
func Clear(h home.Dir) (kept []string) {
	Sweep(h)
	remove(runs(h))
	remove(caches(h))
	for _, folder := range []string{dataFolder(h, ""), shadows(h)} {
		if os.Remove(folder) != nil && exists(folder) {
			kept = append(kept, folder)
		}
	}
	_ = os.Remove(filepath.Dir(runs(h)))
	return kept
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

// store is a file of lines that a server keeps beside its own code, unless a variable names another place.
// In a sandbox that code is read-only, or a download of its own.
type store struct {
	variable string
	folder   string   // under node_modules
	names    []string // the present one first
}

// stores go by a server's id in package known.
var stores = map[string]store{
	"memory": {"MEMORY_FILE_PATH", "@modelcontextprotocol/server-memory/dist", []string{"memory.jsonl", "memory.json"}},
}

// DataVariable names the variable that tells a server where to keep its data, if it is known to have one.
func DataVariable(server *config.Server) string { return stores[known.Identify(server)].variable }

// keepData gives such a server a folder that no change of its version or of the cache touches.
func (b *Box) keepData(h home.Dir, server *config.Server, n needs) error {
	s, keeps := stores[known.Identify(server)]
	if !keeps {
		return nil
	}
	file := n.getenv(s.variable)
	if filepath.IsAbs(file) {
		// The server would take a file that it cannot see for an empty one.
		if r, _ := follow(file); !b.covers(r.end, false) {
			return fmt.Errorf("it keeps its data in %s, which its sandbox hides; put %s in write", file,
				filepath.Dir(file))
		}
		b.settings = append(b.settings, s.variable+"="+file)
		return nil
	}
	if file != "" {
		s.names = []string{filepath.ToSlash(file)}
	}
	folder, name := dataFolder(h, server.Name), path.Base(s.names[0])
	if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
		if n.filled.Trial { // a copy made now would lack what the server writes until the change
			return nil
		}
		sandboxed := npxFolders(children(filepath.Dir(b.cache)), "npm")
		if err := s.carryOver(folder, name, n.installations(), sandboxed); err != nil {
			return fmt.Errorf("cannot carry its data over into %s: %w", folder, err)
		}
	}
	b.own(folder, true)
	b.settings = append(b.settings, s.variable+"="+filepath.Join(folder, name))
	return nil
}

// MoveData is for a server that is about to run from a locked tree, with or without a sandbox. filled is its
// launch as the user wrote it, which says where its data has been.
func MoveData(h home.Dir, server *config.Server, filled config.Filled, session []string) error {
	_, err := os.Lstat(dataFolder(h, server.Name))
	session = append(slices.Clone(session), filled.Env...)
	variable := DataVariable(server)
	if err == nil || variable == "" || filepath.IsAbs(proc.Getenv(session, variable)) {
		return nil
	}
	program, _ := proc.LookPath(filled.Command, filled.Dir, filled.Env) // without it, npx's cache is still searched
	b := &Box{folders: newFolders(h, server)}
	b.Links = map[string]string{}
	return b.keepData(h, server, runtimeOf(program, filled, session, b.cache))
}

// KeptData is the setting by which a server that has left its sandbox goes on with the data that it wrote there.
func KeptData(h home.Dir, server *config.Server, env []string) []string {
	s, keeps := stores[known.Identify(server)]
	file := proc.Getenv(env, s.variable)
	if !keeps || filepath.IsAbs(file) {
		return nil
	}
	file = filepath.Join(dataFolder(h, server.Name), filepath.Base(cmp.Or(file, s.names[0])))
	if _, err := os.Lstat(file); err != nil {
		return nil
	}
	return []string{s.variable + "=" + file}
}

// modules is a node_modules at rel under root. No link is followed out of root, since a server may have made it.
type modules struct{ root, rel string }

// installations are where the package may have run without a sandbox.
func (n *needs) installations() []modules {
	caches := []string{
		n.getenv("npm_config_cache"),
		n.getenv("NPM_CONFIG_CACHE"),
		filepath.Join(n.getenv("HOME"), ".npm"),
	}
	all := npxFolders(slices.DeleteFunc(caches, func(cache string) bool { return !filepath.IsAbs(cache) }), ".")
	for _, granted := range n.paths {
		if filepath.Base(granted) == "node_modules" {
			all = append(all, modules{granted, "."})
		} else if filepath.Base(granted) == "lib" { // npm install --global
			all = append(all, modules{granted, "node_modules"})
		}
	}
	return all
}

func npxFolders(roots []string, cache string) (all []modules) {
	for _, root := range roots {
		for _, folder := range children(filepath.Join(root, cache, "_npx")) {
			all = append(all, modules{root, path.Join(cache, "_npx", filepath.Base(folder), "node_modules")})
		}
	}
	return all
}

// carryOver makes the folder, in one step, with a copy of the newest file of each group: a server that has
// run both outside a sandbox and in one has a part of its data in each.
func (s store) carryOver(folder, name string, groups ...[]modules) error {
	var lines []byte
	for _, group := range groups {
		text, err := s.newest(group)
		if err != nil {
			return err
		}
		text = strings.TrimSpace(text)
		if text != "" {
			lines = append(append(lines, text...), '\n')
		}
	}
	if err := os.MkdirAll(filepath.Dir(folder), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(folder), ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := disk.Write(filepath.Join(draft, name), lines); err != nil {
		return err
	}
	if err := os.Rename(draft, folder); !errors.Is(err, fs.ErrExist) { // another session was first
		return err
	}
	return nil
}

func (s store) newest(places []modules) (text string, err error) {
	var written time.Time
	for _, place := range places {
		root, rootErr := os.OpenRoot(place.root)
		if rootErr != nil {
			continue
		}
		for _, name := range s.names {
			file := filepath.FromSlash(path.Join(place.rel, s.folder, name))
			info, statErr := root.Lstat(file)
			if statErr == nil && info.Mode().IsRegular() && info.ModTime().After(written) {
				var data []byte
				data, err = root.ReadFile(file)
				text, written = string(data), info.ModTime()
			}
		}
		_ = root.Close()
	}
	return text, err
}
