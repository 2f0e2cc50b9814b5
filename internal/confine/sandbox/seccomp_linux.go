package sandbox

import (
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// architecture is zero where the filter does not know how the system calls are made.
func architecture() uint32 {
	return map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
}

// canFilter offers the kernel no program: one that has filters complains of the address.
func canFilter() bool {
	return architecture() != 0 && errors.Is(unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0),
		unix.EFAULT)
}

// code is a piece of a filter. One that reaches its end has not decided.
type code = []unix.SockFilter

func load(offset uint32) code {
	return code{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}
func verdict(v uint32) code { return code{{Code: unix.BPF_RET | unix.BPF_K, K: v}} }
func fail(errno unix.Errno) code {
	return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) //nolint:gosec // a small number
}

// argument loads the low half, which is all that the kernel reads of the arguments judged here.
func argument(n uint32) code { return load(16 + 8*n) }

// when runs body if the test holds for the value last loaded.
func when(test uint16, value uint32, body ...code) code {
	all := slices.Concat(body...)
	return append(code{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(all))}}, all...) //nolint:gosec // a few dozen
}

func is(value uint32, body ...code) code { return when(unix.BPF_JEQ, value, body...) }

func (p *plan) program() code {
	const number, arch, x32 = 0, 4, 0x40000000
	allow, deny := verdict(unix.SECCOMP_RET_ALLOW), fail(unix.EPERM)
	kind := append(argument(1), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: 0xf})
	// Before Landlock could judge the way to a socket file, only pairs that are connected for good are safe.
	local, pair := deny, slices.Concat(kind, is(unix.SOCK_STREAM, allow), is(unix.SOCK_SEQPACKET, allow), deny)
	fenced := p.Isolated && p.View.Fenced // mounts hide the sockets, and no other process is in sight
	if p.ABI >= abiUnix || fenced {
		local, pair = allow, allow
	}
	internet := allow
	if !p.Isolated && !p.Online { // only what Landlock can judge
		internet = slices.Concat(kind, is(unix.SOCK_STREAM, argument(2), is(0, allow), is(unix.IPPROTO_TCP, allow),
			deny), deny)
	}
	netlink := slices.Concat(argument(2), is(unix.NETLINK_ROUTE, allow), deny)
	var debugOrNest code
	if fenced { // browsers and agents have sandboxes of their own
		netlink = allow
		for _, call := range []uint32{
			unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV,
		} {
			debugOrNest = append(debugOrNest, is(call, allow)...)
		}
	}
	noUserNamespace := slices.Concat(argument(0), when(unix.BPF_JSET, unix.CLONE_NEWUSER, deny), allow)
	calls := slices.Concat(
		load(number), when(unix.BPF_JGE, x32, fail(unix.ENOSYS)), debugOrNest,
		is(unix.SYS_SOCKET, argument(0), is(unix.AF_INET, internet), is(unix.AF_INET6, internet),
			is(unix.AF_UNIX, local),
			is(unix.AF_NETLINK, netlink), deny),
		is(unix.SYS_SOCKETPAIR, argument(0), is(unix.AF_UNIX, pair), deny),
		is(unix.SYS_IOCTL, argument(1), is(unix.TIOCSTI, deny), is(unix.TIOCLINUX, deny), allow),
		is(unix.SYS_CLONE, noUserNamespace), is(unix.SYS_UNSHARE, noUserNamespace),
	)
	// These keep their arguments where a filter cannot see them. Programs do without, as on an old kernel.
	for _, call := range []uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER,
		unix.SYS_IO_URING_REGISTER} {
		calls = append(calls, is(call, fail(unix.ENOSYS))...)
	}
	denied := []uint32{
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
		unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD,
		unix.SYS_SYSLOG,
	}
	if !p.Isolated && p.ABI < abiTruncate {
		denied = append(denied, unix.SYS_TRUNCATE)
	}
	for _, call := range denied {
		calls = append(calls, is(call, deny)...)
	}
	return slices.Concat(load(arch), is(architecture(), calls, allow), verdict(unix.SECCOMP_RET_KILL_PROCESS))
}

// filter restricts this thread, and the program that it goes on to run.
func (p *plan) filter() error {
	if !canFilter() { // the daemon has seen that, and the config accepts it
		return nil
	}
	program := p.program()
	whole := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}                                                     //nolint:gosec // about a hundred
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&whole))) //nolint:gosec // the call takes an address
	if errno != 0 {
		return errno
	}
	return nil
}
