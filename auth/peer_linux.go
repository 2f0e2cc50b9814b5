package auth

import (
	"os"

	"golang.org/x/sys/unix"
)

func sameUser(fd uintptr) (bool, error) {
	peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid(), err
}
