package sandbox

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

// lend makes an empty folder for a wall to stand on. The last sandbox that needs it takes it away again,
// and knows it from the user's own by its sticky bit.
func (b *Box) lend(path string) {
	for range 3 { // the last may be doing so just now
		_, _ = os.MkdirAll(filepath.Dir(path), 0o700), os.Mkdir(path, 0o700|os.ModeSticky)
		if info, err := os.Lstat(path); err != nil || info.Mode()&os.ModeSticky == 0 {
			return
		}
		folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			return
		}
		if unix.Flock(int(folder.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil && exists(path) {
			b.held = append(b.held, loan{folder})
			return
		}
		_ = folder.Close()
	}
}

type loan struct{ *os.File }

func (l loan) Close() error {
	if unix.Flock(int(l.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		_ = unix.Rmdir(l.Name())
	}
	return l.File.Close()
}
