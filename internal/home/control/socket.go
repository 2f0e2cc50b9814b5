package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"github.com/mcpguard/mcpguard/internal/home"
)

// socketPathLimit is the shortest among the systems: macOS's.
const socketPathLimit = 103

var errLongHome = errors.New("choose a shorter one with --home or MCPGUARD_HOME")

// withAddress calls use with an address for the daemon's socket. Linux can reach a socket in a long
// path through the folder's descriptor.
func withAddress[T any](h home.Dir, use func(*net.UnixAddr) (T, error)) (none T, err error) {
	path := h.Socket()
	if len(path) > socketPathLimit {
		if runtime.GOOS != "linux" {
			return none, fmt.Errorf("the home %s is too long for a socket path of %d bytes; %w", h, socketPathLimit, errLongHome)
		}
		dir, err := os.Open(string(h))
		if err != nil {
			return none, err
		}
		defer func() { _ = dir.Close() }()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return use(&net.UnixAddr{Name: path, Net: "unix"})
}

// Listen opens the daemon's socket. The caller holds the home's lock, so an existing one is stale.
func Listen(h home.Dir) (*net.UnixListener, error) {
	if err := os.Remove(h.Socket()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot remove the old socket: %w; remove it by hand", err)
	}
	listener, err := withAddress(h, func(address *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix("unix", address)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot listen at %s: %w", h.Socket(), err)
	}
	listener.SetUnlinkOnClose(false) // by then the path may be a successor's
	if err := os.Chmod(h.Socket(), 0o600); err != nil && runtime.GOOS != "windows" {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
