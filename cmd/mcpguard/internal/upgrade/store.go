package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// held has the leases of the trees that this process has made, so that no other sweeps one before the
// config names it.
var held struct {
	sync.Mutex
	releases []func()
}

func hold(h home.Dir, id string) error {
	release, err := packages.Lease(h, id)
	if err == nil {
		held.Lock()
		defer held.Unlock()
		held.releases = append(held.releases, release)
	}
	return err
}

// Sweep deletes the trees that no server has, can go back to, or still runs from. It is for when this
// process has put in the config those of its own that are to stay.
func Sweep(h home.Dir) {
	held.Lock()
	defer held.Unlock()
	for _, release := range held.releases {
		release()
	}
	held.releases = nil
	// In this order, since a tree is leased before it exists, and until the config names it.
	entries, _ := os.ReadDir(packages.Store(h))
	keep := packages.Leased(h)
	cfg, err := config.Load(h.Config())
	if err != nil {
		return
	}
	for _, server := range cfg.Servers {
		keep[server.Locked] = true
		if m, err := packages.Read(h, server.Locked); err == nil {
			keep[m.Previous] = true
		}
	}
	for _, entry := range entries {
		// Only a tree has a dash in its name.
		if id := strings.TrimPrefix(entry.Name(), "."); strings.Contains(id, "-") && !keep[id] {
			from, trash := filepath.Join(packages.Store(h), entry.Name()), filepath.Join(packages.Store(h), "."+id)
			if from == trash || disk.Rename(from, trash) == nil {
				remove(trash)
			}
		}
	}
}

// remove also deletes the folders that a script has closed.
func remove(folder string) {
	if os.RemoveAll(folder) != nil {
		_ = eachFile(folder, func(string, fs.FileInfo) error { return nil })
		_ = os.RemoveAll(folder)
	}
}

// eachFile visits the regular files below a folder, by their names within it, and opens the folders on its way.
func eachFile(folder string, visit func(name string, info fs.FileInfo) error) error {
	return fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		switch {
		case err == nil && info.IsDir() && info.Mode()&0o700 != 0o700:
			return os.Chmod(filepath.Join(folder, name), 0o700) //nolint:gosec // a folder needs its search bit
		case err == nil && info.Mode().IsRegular():
			return visit(filepath.FromSlash(name), info)
		}
		return err
	})
}

func (d *draft) discard() {
	if filepath.Base(d.Folder) != d.id {
		remove(d.Folder)
	}
}

// commit finishes the tree, and gives it its id in one step.
func (d *draft) commit(ctx context.Context) (string, error) {
	if err := d.tool.finish(ctx); err != nil {
		return "", err
	}
	store := packages.Store(d.home)
	turn, err := disk.WaitLock(ctx, filepath.Join(store, ".lock")) // so that trees made together share too
	if err != nil {
		return "", err
	}
	defer turn.Release()
	remove(d.scratch())
	if err := errors.Join(d.seal(), d.Save()); err != nil {
		return "", fmt.Errorf("cannot keep its package: %w", err)
	}
	if err := disk.Rename(d.Folder, filepath.Join(store, d.id)); err != nil {
		return "", fmt.Errorf("cannot keep its package: %w", err)
	}
	d.Folder = filepath.Join(store, d.id)
	return d.id, nil
}

// seal makes each file read-only, and a hard link to the same file of another tree if there is one.
func (d *draft) seal() error {
	var others []*os.Root // since a tree's links may lead anywhere
	entries, _ := os.ReadDir(packages.Store(d.home))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if root, err := os.OpenRoot(packages.Tree(filepath.Join(packages.Store(d.home), entry.Name()))); err == nil {
			defer root.Close()
			others = append(others, root)
		}
	}
	spare := filepath.Join(d.Folder, "link")
	return eachFile(d.tree(), func(name string, info fs.FileInfo) error {
		file, mode := filepath.Join(d.tree(), name), 0o400|info.Mode()&0o100
		for _, other := range others {
			twin, err := other.Lstat(name)
			if err != nil || twin.Mode()&^0o077 != mode || twin.Size() != info.Size() {
				continue
			}
			ours, ourErr := os.ReadFile(file)
			theirs, err := other.ReadFile(name)
			if ourErr == nil && err == nil && bytes.Equal(ours, theirs) &&
				os.Link(filepath.Join(other.Name(), name), spare) == nil {
				return os.Rename(spare, file)
			}
		}
		return os.Chmod(file, mode)
	})
}
