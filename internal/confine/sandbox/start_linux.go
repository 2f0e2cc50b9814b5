package sandbox

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// plan is what the helper is told. It travels over a socket, so that the server's environment has no
// say in the helper's own start, and in gob, because paths and variables need not be UTF-8.
type plan struct {
	View      view
	Path      string // empty to try the namespaces and leave
	Args, Env []string

	ABI      int
	Isolated bool // in namespaces of its own
	Online   bool // but with the machine's network
	UID, GID int
	Listen   []string // the proxy's address, and then the forwarded ones
}

// noNamespaces is why the kernel would not isolate the helper.
type noNamespaces struct{ error }

func (e noNamespaces) Error() string {
	fix := "allow unprivileged user namespaces (sysctl user.max_user_namespaces, or the container's seccomp profile)"
	if head("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1) == "1" {
		fix = "give mcpguard the AppArmor profile in docs/sandbox.md, and run `mcpguard daemon stop`"
	}
	return fmt.Sprintf("namespaces (%v), so the server can get around hosts, see other processes, change the modes "+
		"of files and add hooks to a project that it may write; %s", e.error, fix)
}

func missingFromKernel() (missing []string) {
	if landlockABI() == 0 {
		missing = append(missing,
			"Landlock, which guards files; use Linux 5.19 or newer, with landlock in its lsm= list")
	}
	if !canFilter() {
		missing = append(missing,
			"seccomp, which keeps the server from sockets and keyrings; use a kernel that has it, on amd64 or arm64")
	}
	return missing
}

func abilities() (enforced, missing []string) {
	missing = missingFromKernel()
	trial := plan{Isolated: true, View: view{Dir: "/"}, Listen: []string{"127.0.0.1:0"}}
	cmd := new(exec.Cmd)
	_, inside, err := trial.launch(cmd, proc.Heritage{Umask: 0o077})
	if err == nil {
		inside.close()
		_ = cmd.Wait()
	} else {
		missing = append(missing, err.Error())
	}
	if err == nil || landlockABI() > 0 {
		enforced = append(enforced, "files")
	}
	if err == nil {
		enforced = append(enforced, "network", "processes")
	}
	if canFilter() {
		enforced = append(enforced, "sockets")
	}
	return enforced, missing
}

func (b *Box) start(cmd *exec.Cmd, heritage proc.Heritage, proxy Proxy) (*proc.Tree, error) {
	if err := b.accept(missingFromKernel()...); err != nil {
		return nil, err
	}
	var forwards []string
	if !b.online {
		forwards = proxy.Forwards()
	}
	p := plan{View: b.view, Path: cmd.Path, Args: cmd.Args, ABI: landlockABI(), Isolated: true, Online: b.online}
	env := cmd.Env
	launch := func(address string) (_ *proc.Tree, _ sockets, err error) {
		if b.online {
			p.Env = env
			return p.launch(cmd, heritage)
		}
		p.Listen = append([]string{address}, forwards...)
		p.Env, err = proxy.Environment(address, b.trust(), slices.Clone(env))
		if err != nil {
			return nil, nil, err
		}
		return p.launch(cmd, heritage)
	}
	// The link gives way to a folder, which is there if anything of the view lies in the real /tmp.
	p.View.Links["/tmp"] = cmp.Or(p.View.Links["/tmp"], b.temp())
	tree, inside, err := launch(innerAddress(forwards))
	for name, socket := range inside {
		b.held = append(b.held, socket)
		switch name {
		case nameServer:
			go proxy.RefuseLookups(socket.(net.PacketConn))
		case p.Listen[0]:
			go proxy.Serve(socket.(net.Listener))
		default:
			go proxy.Forward(socket.(net.Listener), name)
		}
	}
	if !errors.As(err, new(noNamespaces)) {
		return tree, err
	}
	if err := b.accept(err.Error()); err != nil {
		return nil, err
	}
	if !b.Kept && slices.ContainsFunc(b.Grants, func(g grant) bool { return g.Hidden }) {
		return nil, fmt.Errorf("its sandbox grants a folder that holds mcpguard's home, which only namespaces can "+
			"hide; grant folders beside %s instead", b.Home)
	}
	address, err := b.serveOnHost(proxy)
	if err != nil {
		return nil, err
	}
	p.Isolated = false
	tree, _, err = launch(address)
	return tree, err
}

// innerAddress is where the proxy listens inside: above the ports that the kernel hands out.
func innerAddress(forwards []string) string {
	for port := 61128; ; port++ {
		suffix := ":" + strconv.Itoa(port)
		if !slices.ContainsFunc(forwards, func(address string) bool { return strings.HasSuffix(address, suffix) }) {
			return "127.0.0.1" + suffix
		}
	}
}

// sockets are those that the helper made inside its network, by their address in Listen, or as nameServer.
type sockets map[string]io.Closer

const nameServer = "dns"

func (s sockets) close() {
	for _, socket := range s {
		_ = socket.Close()
	}
}

// launch makes cmd the helper, and returns once that has become the server.
func (p plan) launch(cmd *exec.Cmd, heritage proc.Heritage) (*proc.Tree, sockets, error) {
	p.UID, p.GID = os.Geteuid(), os.Getegid()
	orders, theirOrders, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	defer orders.Close()
	defer theirOrders.Close()
	replies, theirReplies, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, nil, err
	}
	defer replies.Close()
	*cmd = exec.Cmd{
		Path: "/proc/self/exe", Args: []string{helperName}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, ExtraFiles: []*os.File{theirOrders, theirReplies},
	}
	if p.Isolated {
		// The helper maps its own ids: the daemon is not dumpable, so until the exec its child's maps are root's.
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE},
		}
		if !p.Online {
			cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWNET
		}
	}
	if heritage.Terminal && p.Isolated { // nothing else would end it, if what started it were killed
		cmd.SysProcAttr.Pdeathsig = unix.SIGKILL
	}
	tree, err := proc.StartTree(cmd, heritage)
	_, _ = theirOrders.Close(), theirReplies.Close()
	// A passing shortage, of memory or descriptors, must not be taken for leave to start with less.
	if errno, _ := errors.AsType[unix.Errno](err); p.Isolated &&
		slices.Contains([]unix.Errno{unix.EPERM, unix.EACCES, unix.EINVAL, unix.ENOSPC}, errno) {
		return nil, nil, noNamespaces{errno}
	} else if err != nil {
		return nil, nil, fmt.Errorf("cannot start the sandbox's helper: %w", err)
	}
	const patience = 30 * time.Second // for a grant on a file system that hangs
	_, _ = orders.SetDeadline(time.Now().Add(patience)), replies.SetDeadline(time.Now().Add(patience))
	inside := sockets{}
	if err = gob.NewEncoder(orders).Encode(p); err == nil {
		err = inside.receive(replies)
	}
	if err != nil {
		inside.close()
		_ = cmd.Process.Kill()
		go func(process *os.Process) { _, _ = process.Wait() }(cmd.Process)
		return nil, nil, err
	}
	return tree, inside, nil
}

func socketPair(kind int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "sandbox"), os.NewFile(uintptr(fds[1]), "sandbox")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

// receive reads the helper's replies until its exec closes the socket.
func (s sockets) receive(replies *net.UnixConn) error {
	data, control := make([]byte, 8192), make([]byte, unix.CmsgSpace(4))
	for confined := false; ; {
		n, controlLen, _, _, err := replies.ReadMsgUnix(data, control)
		switch {
		case errors.Is(err, io.EOF) && confined:
			return nil
		case err != nil:
			return fmt.Errorf("the sandbox's helper did not finish: %w", err)
		}
		switch text := string(data[1:n]); data[0] {
		case replyConfined:
			confined = true
		case replyNoNamespaces:
			return noNamespaces{errors.New(text)}
		case replySocket:
			socket, err := socketIn(control[:controlLen], text)
			if err != nil {
				return fmt.Errorf("cannot take the sandbox's listener: %w", err)
			}
			s[text] = socket
		default:
			return errors.New(text)
		}
	}
}

func socketIn(control []byte, name string) (io.Closer, error) {
	messages, _ := unix.ParseSocketControlMessage(control)
	if len(messages) == 0 {
		return nil, unix.EMFILE // the kernel drops a descriptor that there is no room for
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), name)
	defer file.Close()
	if name == nameServer {
		return net.FilePacketConn(file)
	}
	return net.FileListener(file)
}
