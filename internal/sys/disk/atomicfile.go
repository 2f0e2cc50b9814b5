// Package disk has what is hazardous about files on some system: replacing one, locking one and following links.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path, creating private folders above it. A symlink stays a symlink
// and an existing file keeps its mode; a new file is readable by its owner alone.
func Write(path string, data []byte) error {
	path, err := follow(path, maxLinks)
	if err != nil {
		return err
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if old, statErr := os.Stat(path); statErr == nil && err == nil {
		err = temp.Chmod(old.Mode().Perm())
	}
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return err
	}
	// Makes the rename last through a power cut, where folders can be synced at all.
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return nil
}

// maxLinks ends a loop of links through a missing folder, which EvalSymlinks does not see as one.
const maxLinks = 40

// follow resolves symlinks, also one whose target does not exist yet.
func follow(path string, links int) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	target, err := os.Readlink(path)
	if err != nil {
		return path, nil //nolint:nilerr // not a link: a new file
	}
	if links == 0 {
		return "", fmt.Errorf("%s is a loop of symbolic links", path)
	}
	if !filepath.IsAbs(target) {
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", err
		}
		target = filepath.Join(dir, target)
	}
	return follow(target, links-1)
}
