package disk

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"
)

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
