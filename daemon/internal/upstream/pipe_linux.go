package upstream

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen lets a pipe hold a long message, which spares its two ends many turns. It is not done for every
// server, since the pipes of a user share a budget.
func widen(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
