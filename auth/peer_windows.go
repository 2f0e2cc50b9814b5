package auth

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

const getPeerPID = 0x58000100 // SIO_AF_UNIX_GETPEERPID

func sameUser(fd uintptr) (bool, error) {
	var pid, size uint32
	out := (*byte)(unsafe.Pointer(&pid)) //nolint:gosec // the API takes an address
	if err := windows.WSAIoctl(windows.Handle(fd), getPeerPID, nil, 0, out, 4, &size, nil, 0); err != nil {
		return false, err
	}
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return false, err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var token windows.Token
	if err := windows.OpenProcessToken(process, windows.TOKEN_QUERY, &token); err != nil {
		return false, err
	}
	defer func() { _ = token.Close() }()
	peer, err := token.GetTokenUser()
	if err != nil {
		return false, err
	}
	self, err := windows.GetCurrentProcessToken().GetTokenUser()
	return err == nil && peer.User.Sid.Equals(self.User.Sid), err
}
