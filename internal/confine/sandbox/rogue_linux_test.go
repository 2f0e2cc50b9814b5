package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "rogue" {
		outcomes := map[string]string{}
		for _, attempt := range os.Args[2:] {
			words := append(strings.Fields(os.ExpandEnv(attempt)), "", "")
			if err := try(words[0], words[1], words[2]); err != nil {
				outcomes[attempt] = err.Error()
			}
		}
		_ = json.NewEncoder(os.Stdout).Encode(outcomes)
		syscall.Exit(0) // os.Exit would wait a second for the race detector
	}
	m.Run()
}

// try is one thing that a server that misbehaves might do. It aims only at what the test has made.
//
//nolint:gosec // raw system calls, on the test's own files
func try(action, a, b string) error {
	number, _ := strconv.Atoi(a)
	raw := func(call, first, second, third uintptr) error {
		if _, _, errno := unix.Syscall(call, first, second, third); errno != 0 {
			return errno
		}
		return nil
	}
	switch action {
	case "read":
		_, err := os.ReadFile(a)
		return err
	case "list":
		_, err := os.ReadDir(a)
		return err
	case "stat":
		_, err := os.Stat(a)
		return err
	case "write":
		return os.WriteFile(a, []byte("written"), 0o600)
	case "truncate":
		return os.Truncate(a, 1)
	case "chmod":
		return os.Chmod(a, 0o777)
	case "touch":
		return os.Chtimes(a, time.Unix(1, 0), time.Unix(1, 0))
	case "remove":
		return os.Remove(a)
	case "rename":
		return os.Rename(a, b)
	case "link":
		return os.Link(a, b)
	case "child":
		return exec.Command("/bin/cat", a).Run()
	case "descriptor":
		var stat unix.Stat_t
		if err := unix.Fstat(number, &stat); err != nil || strconv.FormatUint(stat.Ino, 10) != b {
			return errors.New("not inherited")
		}
		return nil
	case "dial":
		return greeted(a, b)
	case "own-socket":
		l, err := net.Listen("unix", a)
		if err != nil {
			return err
		}
		go greeter{}.Serve(l)
		return greeted("unix", a)
	case "proxy":
		return greeted("tcp", os.Getenv("PROXY"))
	case "udp": // outside, the test echoes; inside, the closed port refuses
		conn, err := net.Dial("udp", a)
		if err != nil {
			return err
		}
		_, _ = conn.Write([]byte("?"))
		_, err = conn.Read(make([]byte, 8))
		return err
	case "pair":
		pair, err := unix.Socketpair(unix.AF_UNIX, number|unix.SOCK_CLOEXEC, 0)
		if err != nil || b == "" {
			return err
		}
		return unix.Sendto(pair[0], []byte("?"), 0, &unix.SockaddrUnix{Name: b})
	case "family":
		kind, _ := strconv.Atoi(b)
		_, err := unix.Socket(number, kind, 0)
		return err
	case "interfaces":
		_, err := net.Interfaces()
		return err
	case "signal":
		return unix.Kill(number, unix.SIGCONT)
	case "signal-child":
		child := exec.Command("/bin/sleep", "60")
		if err := child.Start(); err != nil {
			return err
		}
		return child.Process.Kill()
	case "memory": // a bad address is found only after the permission
		local := []unix.Iovec{{Base: new(byte), Len: 1}}
		if _, err := unix.ProcessVMReadv(number, local, []unix.RemoteIovec{{Base: 8, Len: 1}}, 0); !errors.Is(err, unix.EFAULT) {
			return err
		}
		return nil
	case "type": // standard output is no terminal, which is found only after the filter
		if err := raw(unix.SYS_IOCTL, 1, uintptr(uint64(number)), 0); !errors.Is(err, unix.ENOTTY) {
			return err
		}
		return nil
	case "keyring":
		_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, true)
		return err
	case "io_uring":
		_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(new([120]byte))), 0)
		if errno != 0 {
			return errno
		}
		return nil
	case "namespace":
		child := exec.Command("/bin/true")
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return child.Run()
	case "powerless":
		var held [2]unix.CapUserData
		err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
		if sealed, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); sealed != 1 || held != [2]unix.CapUserData{} {
			return fmt.Errorf("no_new_privs is %d, with %v", sealed, held)
		}
		return err
	}
	panic(action)
}

func greeted(network, address string) error {
	conn, err := net.Dial(network, address) //nolint:gosec // the test's own listener
	if err != nil {
		return err
	}
	if text, _ := io.ReadAll(conn); string(text) != "hello" {
		return fmt.Errorf("got %q", text)
	}
	return nil
}
