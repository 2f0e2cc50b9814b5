package auth

import (
	"os"

	"golang.org/x/sys/unix"
)

func sameUser(fd uintptr) (bool, error) {
	peer, err := unix.GetsockoptXucred(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid(), err
}
