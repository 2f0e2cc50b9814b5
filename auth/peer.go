// Package auth decides who may connect to the daemon.
package auth

import (
	"errors"
	"fmt"
	"net"
)

// ErrOtherUser means that the other end of a socket is not the user that this process runs as.
var ErrOtherUser = errors.New("the other end of the socket belongs to another user")

// CheckPeer asks the kernel who is at the other end. Both ends ask: file modes alone do not keep
// out root, and a shim hands the daemon its whole environment.
func CheckPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var same bool
	var askErr error
	if err := errors.Join(raw.Control(func(fd uintptr) { same, askErr = sameUser(fd) }), askErr); err != nil {
		return fmt.Errorf("cannot tell who is at the other end of the socket: %w", err)
	}
	if !same {
		return ErrOtherUser
	}
	return nil
}
