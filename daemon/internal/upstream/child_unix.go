//go:build unix

package upstream

import (
	"runtime"
	"syscall"

	"github.com/mcpguard/mcpguard/mcp"
)

// atomicWrite is what a pipe takes whole or not at all: PIPE_BUF.
func atomicWrite() int {
	if runtime.GOOS == "linux" {
		return 4096
	}
	return 512
}

// TryWrite sends a small message if the pipe has room for it now.
func (c *child) TryWrite(message *mcp.Message) (sent bool) {
	pipe, err := c.stdin.SyscallConn()
	if err != nil || len(message.Raw) >= atomicWrite() {
		return false
	}
	c.out = append(append(c.out[:0], message.Raw...), '\n')
	_ = pipe.Write(func(fd uintptr) bool {
		_, err := syscall.Write(int(fd), c.out)
		sent = err == nil
		return true
	})
	return sent
}
