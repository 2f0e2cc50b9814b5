//go:build unix

package proc

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func spellings(path string, _ []string) []string { return []string{path} }

func adapt(*exec.Cmd) {}

// Umask is this process's file mode mask.
func Umask() int {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return mask
}

// StartDetached starts a child in a session of its own, without the descriptors that leaked into
// this process: an editor may wait for those to close.
func StartDetached(cmd *exec.Cmd) error {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return Start(cmd)
}
