// Package disk has what is hazardous about files on some system: replacing one, locking one and following links.
package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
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

// Rename is os.Rename, but waits for a reader to finish. Windows replaces no file that is open,
// be it in the daemon, an editor or a virus scanner.
func Rename(from, to string) error {
	return patiently(runtime.GOOS, func() error { return os.Rename(from, to) })
}

func patiently(goos string, rename func() error) error {
	const accessDenied, sharingViolation = syscall.Errno(5), syscall.Errno(32)
	const patience = 2 * time.Second
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := rename()
		busy := goos == "windows" && (errors.Is(err, accessDenied) || errors.Is(err, sharingViolation))
		if !busy || time.Since(began) > patience {
			return err
		}
		time.Sleep(pause)
	}
}

type envelope[T any] struct {
	Version int `json:"version"`
	Data    *T  `json:"data"`
}

// ReadState returns the zero value if there is no file. Its error names a file that is damaged or too new.
func ReadState[T any](path string, version int) (value T, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err != nil {
		return value, err
	}
	var stored envelope[T]
	switch err := json.Unmarshal(text, &stored); {
	case stored.Version > version:
		return value, fmt.Errorf("%s was written by a newer mcpguard, in version %d", path, stored.Version)
	case err != nil || stored.Version != version || stored.Data == nil:
		return value, fmt.Errorf("%s is damaged", path)
	}
	return *stored.Data, nil
}

// WriteState replaces the file. value must not be a nil map or slice, which would read as damage.
func WriteState[T any](path string, version int, value T) error {
	text, err := json.Marshal(envelope[T]{version, &value})
	if err != nil {
		return err
	}
	return Write(path, text)
}
