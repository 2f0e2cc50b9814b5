// Package disk has what is hazardous about files: reading, replacing and locking one, and following links.
package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Head is the first size bytes of a regular file.
func Head(path string, size int) ([]byte, error) {
	// Checked first, since opening a pipe would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; move it away", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(size)))
}

// Text is a file's content as UTF-8, with no byte order mark.
func Text(content []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // damaged UTF-16 becomes U+FFFD
	return text
}

// Write replaces the file at path, creating private folders above it. A symlink stays a symlink
// and an existing file keeps its mode and owner; a new file is readable by its owner alone.
func Write(path string, data []byte) (err error) {
	path, err = filepath.Abs(path)
	if err == nil {
		path, err = Resolve(path)
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return Replace(path, data, func() error { return nil })
}

// TempPrefix starts the names of the files that Replace makes beside path.
func TempPrefix(path string) string { return "." + filepath.Base(path) + ".mcpguard-" }

// Replace is Write for a path that is no link, if lastCheck still agrees once the data is on disk.
func Replace(path string, data []byte, lastCheck func() error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, TempPrefix(path)+"*.tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if old, statErr := os.Stat(path); statErr == nil && err == nil {
		keepOwner(temp, old)
		err = temp.Chmod(old.Mode().Perm())
	}
	err = errors.Join(err, temp.Sync(), temp.Close())
	if err == nil {
		err = lastCheck()
	}
	if err == nil {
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
