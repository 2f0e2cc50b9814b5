package auth

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestCheckPeer(t *testing.T) {
	if address := os.Getenv("DIAL_AS_NOBODY"); address != "" {
		if err := syscall.Setuid(65534); err != nil {
			os.Exit(3)
		}
		if _, err := net.Dial("unix", address); err != nil { //nolint:gosec // the parent's socket
			t.Fatal(err)
		}
		return
	}
	address := "@mcpguard-test-" + rand.Text() // abstract, so that no file mode does the refusing
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_ = listener.SetDeadline(time.Now().Add(time.Minute))
	checkNext := func() error {
		conn, err := listener.AcceptUnix()
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		return CheckPeer(conn)
	}
	own, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(CheckPeer(own), checkNext(), own.Close()); err != nil {
		t.Errorf("the same user: %v", err)
	}
	if CheckPeer(own) == nil {
		t.Error("a closed socket passed")
	}
	t.Run("another user", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("only root can become another user")
		}
		child := exec.Command(os.Args[0], "-test.run=TestCheckPeer")
		child.Env = []string{"DIAL_AS_NOBODY=" + address}
		if out, err := child.CombinedOutput(); child.ProcessState.ExitCode() == 3 {
			t.Skip("this system has no other user")
		} else if err != nil {
			t.Fatalf("%s%v", out, err)
		}
		if err := checkNext(); !errors.Is(err, ErrOtherUser) {
			t.Errorf("got %v", err)
		}
	})
}
