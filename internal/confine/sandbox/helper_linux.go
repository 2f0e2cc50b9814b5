package sandbox

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The helper is this same program, started under another name. It confines itself, and then becomes
// the server or, behind the fence, its keeper.
const helperName = "mcpguard-sandbox"

const ordersFD, repliesFD = 3, 4

// The first byte of each of the helper's replies.
const (
	replySocket       = 'S'
	replyConfined     = 'C'
	replyNoNamespaces = 'N'
	replyError        = 'E'
)

// Here, and not in main, so that any program that can run a daemon can be its helper. An initialiser
// also keeps to one thread, which the restrictions and the exec must share.
func init() {
	if len(os.Args) != 1 || os.Args[0] != helperName {
		return
	}
	var p plan
	orders := os.NewFile(ordersFD, "orders")
	err := gob.NewDecoder(bufio.NewReader(orders)).Decode(&p)
	if err == nil {
		err = errors.Join(orders.Close(), p.become())
	}
	var refused noNamespaces
	if errors.As(err, &refused) {
		_ = reply(replyNoNamespaces, refused.error.Error())
	} else if err != nil {
		_ = reply(replyError, err.Error())
	}
	syscall.Exit(0)
}

func reply(kind byte, text string, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return unix.Sendmsg(repliesFD, append([]byte{kind}, text...), rights, nil, unix.MSG_NOSIGNAL)
}

func (p *plan) become() error {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	realHome, _ := openPath(unix.AT_FDCWD, p.View.Shadow.Real, false)
	if p.Isolated {
		if err := p.isolate(); err != nil {
			return err
		}
	}
	if p.Path == "" {
		return reply(replyConfined, "")
	}
	if err := os.Chdir(p.View.Dir); err != nil {
		return err
	}
	if p.Isolated && p.View.Kept && (p.View.Fenced || p.View.Shadow.Real != "" || len(p.View.walls()) > 0) {
		return p.keep(realHome)
	}
	if err := p.restrict(); err != nil {
		return err
	}
	if err := reply(replyConfined, ""); err != nil {
		return err
	}
	return p.notRun(syscall.Exec(p.Path, p.Args, p.Env))
}

func (p *plan) isolate() error {
	if err := p.enterNamespaces(); err != nil {
		return noNamespaces{err}
	}
	if err := p.View.build(); err != nil || p.Online {
		return err
	}
	return p.listen()
}

// restrict binds this thread, and what it goes on to run.
func (p *plan) restrict() error {
	// With no new privileges, not even root gets its capabilities back at the exec.
	var none [2]unix.CapUserData
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])); err != nil {
		return fmt.Errorf("cannot drop the sandbox's privileges: %w", err)
	}
	if err := p.landlock(); err != nil {
		return fmt.Errorf("cannot apply Landlock: %w", err)
	}
	if err := p.filter(); err != nil {
		return fmt.Errorf("cannot apply seccomp: %w", err)
	}
	return nil
}

func (p *plan) notRun(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot run %s in its sandbox: %w; if it runs in a terminal, add the folder of its interpreter "+
		"to the sandbox's read", p.Path, err)
}

// enterNamespaces does what fails where they can be made but not used, as on Ubuntu.
func (p *plan) enterNamespaces() error {
	for _, file := range [][2]string{
		{"setgroups", "deny"}, {"uid_map", fmt.Sprintf("%d %[1]d 1", p.UID)}, {
			"gid_map", fmt.Sprintf("%d %[1]d 1", p.GID),
		},
	} {
		if err := os.WriteFile("/proc/self/"+file[0], []byte(file[1]), 0); err != nil {
			return err
		}
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := unix.MountSetattr(-1, "", 0, &unix.MountAttr{}); errors.Is(err, unix.ENOSYS) {
		return errors.New("the kernel is older than 5.12")
	}
	if p.Online {
		return nil
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	loopback, _ := unix.NewIfreq("lo") // the name is short enough
	loopback.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("bringing up loopback", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback))
}

// listen opens ports inside the network namespace, and hands them to the daemon outside.
func (p *plan) listen() error {
	for _, address := range p.Listen {
		l, err := net.Listen("tcp", address)
		if err != nil && strings.HasPrefix(address, "[") { // no IPv6
			continue
		}
		if err == nil {
			err = handOver(l.(*net.TCPListener), address)
		}
		if err != nil {
			return fmt.Errorf("cannot forward %s into the sandbox: %w", address, err)
		}
	}
	// With no settings, every resolver asks this address. The mount fails where there are none already.
	_ = unix.Mount("/dev/null", "/etc/resolv.conf", "", unix.MS_BIND, "")
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 53})
	if err != nil {
		return fmt.Errorf("cannot listen for the sandbox's lookups: %w", err)
	}
	return handOver(conn, nameServer)
}

func handOver(socket interface {
	File() (*os.File, error)
	Close() error
}, name string,
) error {
	file, err := socket.File()
	if err != nil {
		return err
	}
	return errors.Join(reply(replySocket, name, int(file.Fd())), file.Close(), socket.Close())
}
