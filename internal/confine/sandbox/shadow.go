package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
)

// A shadow stands in for the user's home folder. Every real entry is mounted into it, so a file that is missing,
// such as .zshenv, can be made only in the shadow. Another new entry gets a link in the real folder at once, and
// takes that link's place when the process has ended.
type shadow struct {
	Real, Private string
	Reserved      []string // patterns of the names that never get out
	Only          []string // if not nil, the only names that do
	Throwaway     bool     // the others are deleted
}

func shadows(h home.Dir) string { return filepath.Join(string(h), "sandbox", "home") }

// shade puts a shadow in the place of the user's home folder, if the view has all of that.
// With only, it takes any new entry, and lets out those alone.
func (b *Box) shade(user string, only []string) error {
	r, err := follow(user)
	if !byMounts || err != nil || filepath.Dir(r.end) == r.end || !b.covers(r.end, false) {
		return nil //nolint:nilerr // there is no home folder to stand in for
	}
	s := shadow{Real: r.end, Reserved: reservedNames(), Only: only}
	s.Private = filepath.Join(shadows(home.Dir(b.Home)), filepath.Base(b.run), "entries")
	b.Later = slices.DeleteFunc(b.Later, func(g grant) bool {
		rel, inHome := strings.CutPrefix(g.Path, s.Real+"/")
		name, _, _ := strings.Cut(rel, "/")
		if missing := inHome && !exists(filepath.Join(s.Real, name)); !missing {
			return false
		}
		s.Reserved = append(s.Reserved, name)
		return true
	})
	entries, err := os.ReadDir(s.Real)
	errs := []error{err, os.MkdirAll(s.Private, 0o700), os.Symlink(s.Real, filepath.Join(s.Private, "..", "real"))}
	b.Shadow = s
	writable := b.covers(s.Real, true)
	for _, entry := range entries {
		g := grant{Path: filepath.Join(s.Real, entry.Name()), Write: writable}
		point, folder := filepath.Join(s.Private, entry.Name()), entry.IsDir()
		if entry.Type() == fs.ModeSymlink {
			target, _ := os.Readlink(g.Path)
			b.Grants = slices.DeleteFunc(b.Grants, func(pin grant) bool { return pin.Path == g.Path })
			if !isShaded(shadows(home.Dir(b.Home)), target, entry.Name()) {
				errs = append(errs, os.Symlink(target, point))
				continue
			}
			g.Source, folder = target, isDir(target)
		}
		b.insert(g)
		if folder {
			errs = append(errs, os.Mkdir(point, 0o700))
		} else {
			errs = append(errs, os.WriteFile(point, nil, 0o600))
		}
	}
	b.set(grant{Path: s.Real, Write: writable || len(only) > 0, Source: s.Private})
	return errors.Join(errs...)
}

// isShaded reports whether a link's target is the entry of that name in another process's shadow.
func isShaded(shadows, target, name string) bool {
	id := filepath.Base(filepath.Dir(filepath.Dir(target)))
	info, err := os.Lstat(target)
	return target == filepath.Join(shadows, id, "entries", name) && err == nil && info.Mode().Type() != fs.ModeSymlink
}

// settle moves a shadow's new entries out, and removes it. What holds data and cannot be moved stays.
func settle(folder string, throwaway bool) {
	shadowed, _ := os.Readlink(filepath.Join(folder, "real"))
	private, reserved := filepath.Join(folder, "entries"), reservedNames()
	for _, path := range children(private) {
		link := filepath.Join(shadowed, filepath.Base(path))
		if target, _ := os.Readlink(link); target == path && exchange(path, link) != nil {
			continue
		}
		if info, err := os.Lstat(path); throwaway || matchesAny(reserved, filepath.Base(path)) {
			remove(path)
		} else if err == nil && (!info.Mode().IsRegular() || info.Size() == 0) {
			_ = os.Remove(path) // which a folder with something in it survives
		}
	}
	if _ = os.Remove(private); !exists(private) {
		remove(folder)
	}
}
