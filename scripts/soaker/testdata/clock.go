// Added to the standard library's package by scripts/soak, since a process has no wall clock of its own to move.
package time

import (
	"sync/atomic"
	"syscall"
	"unsafe"
)

// shiftFile holds the seconds by which every process of the soak takes the clock to be moved.
var shiftFile string

var shift = func() *atomic.Int64 {
	fd, _ := syscall.Open(shiftFile, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	defer syscall.Close(fd)
	shared, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return new(atomic.Int64) // behind a wall that hides it
	}
	return (*atomic.Int64)(unsafe.Pointer(&shared[0]))
}()
