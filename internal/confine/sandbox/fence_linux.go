package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

// lend makes an empty folder for a wall to stand on. The last sandbox that needs it takes it away again,
// and knows it from the user's own by its sticky bit.
func (b *Box) lend(path string) {
	// The last may be doing so just now.
	for deadline := time.Now().Add(time.Second); !b.borrow(path) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

// borrow reports whether that is settled: the folder is held, or is the user's own, or cannot be made.
func (b *Box) borrow(path string) bool {
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	if err := os.Mkdir(path, 0o700|os.ModeSticky); err != nil && !errors.Is(err, fs.ErrExist) {
		return true
	}
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	opened, err := folder.Stat()
	own := err != nil || opened.Mode()&os.ModeSticky == 0
	if !own && unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil {
		if now, err := os.Lstat(path); err == nil && os.SameFile(now, opened) {
			b.held = append(b.held, loan{folder})
			return true
		}
	}
	_ = folder.Close()
	return own
}

type loan struct{ *os.File }

func (l loan) Close() error {
	if unix.Flock(int(l.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		// opencode puts one into its folder wherever it finds that.
		if names, _ := l.Readdirnames(2); slices.Equal(names, []string{".gitignore"}) {
			_ = unix.Unlinkat(int(l.Fd()), names[0], 0)
		}
		_ = unix.Rmdir(l.Name())
	}
	return l.File.Close()
}
