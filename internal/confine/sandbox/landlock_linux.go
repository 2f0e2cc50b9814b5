package sandbox

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// What each version of Landlock added. The first is of no use: it forbids any move between folders.
const (
	abiRefer    = 2
	abiTruncate = 3
	abiTCP      = 4
	abiIoctl    = 5
	abiScopes   = 6
	abiUnix     = 9
)

// newestABI is the last version that this code uses. Only tests lower it.
var newestABI = abiUnix

const (
	accessResolveUnix = 1 << 16
	ruleNetPort       = 2

	accessRead  = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	accessWrite = ^uint64(unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | accessResolveUnix)
	// The rights that a file can have. The others are for folders.
	accessFile = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
)

func landlockABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if abi := min(int(version), newestABI); errno == 0 && abi >= abiRefer {
		return abi
	}
	return 0
}

func (p *plan) handled() unix.LandlockRulesetAttr {
	since := func(abi int, rights uint64) uint64 {
		if p.ABI < abi {
			return 0
		}
		return rights
	}
	attr := unix.LandlockRulesetAttr{
		Handled_access_fs: (unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1) | since(abiTruncate,
			unix.LANDLOCK_ACCESS_FS_TRUNCATE) |
			since(abiIoctl, unix.LANDLOCK_ACCESS_FS_IOCTL_DEV) | since(abiUnix, accessResolveUnix),
		Scoped: since(abiScopes, unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET|unix.LANDLOCK_SCOPE_SIGNAL),
	}
	// Any rule for files would forbid the mounts of a nested sandbox. Mounts guard them, and a namespace the processes.
	if p.Isolated && p.View.Fenced {
		return unix.LandlockRulesetAttr{Scoped: since(abiScopes, unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET)}
	}
	if !p.Isolated && !p.Online {
		attr.Handled_access_net = since(abiTCP, unix.LANDLOCK_ACCESS_NET_BIND_TCP|unix.LANDLOCK_ACCESS_NET_CONNECT_TCP)
	}
	return attr
}

// landlock restricts this thread, and the program that it goes on to run.
//
//nolint:gosec // the system calls take addresses
func (p *plan) landlock() error {
	attr := p.handled()
	if p.ABI == 0 || attr == (unix.LandlockRulesetAttr{}) {
		return nil
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)),
		unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	for path, access := range p.rights() {
		fd, err := openPath(unix.AT_FDCWD, path, false)
		if err != nil && p.View.Kept { // what gets no rule stays closed
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if !isFolder(fd) {
			access &= accessFile
		}
		rule := unix.LandlockPathBeneathAttr{Allowed_access: access & attr.Handled_access_fs, Parent_fd: int32(fd)}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
			uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		_ = unix.Close(fd)
		if errno != 0 {
			return fmt.Errorf("%s: %w", path, errno)
		}
	}
	for i := 0; attr.Handled_access_net != 0 && i < len(p.Listen); i++ {
		_, port, _ := net.SplitHostPort(p.Listen[i])
		number, _ := strconv.ParseUint(port, 10, 16)
		rule := [2]uint64{unix.LANDLOCK_ACCESS_NET_CONNECT_TCP, number}
		if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, ruleNetPort,
			uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
			return fmt.Errorf("port %s: %w", port, errno)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (p *plan) rights() map[string]uint64 {
	rights := map[string]uint64{}
	if p.Isolated && p.View.Fenced {
		return nil
	}
	for _, path := range devices {
		rights[path] = accessFile
	}
	if p.Isolated {
		rights["/"], rights["/proc"], rights["/dev/shm"] = unix.LANDLOCK_ACCESS_FS_READ_DIR, accessRead, accessWrite
	} else { // this /proc has every process's command line
		for _, name := range []string{strconv.Itoa(os.Getpid()), "cpuinfo", "meminfo", "stat"} {
			rights["/proc/"+name] = accessRead
		}
	}
	for _, g := range p.View.Grants {
		if !g.Hidden && !g.Link {
			p.give(rights, g)
		}
	}
	return rights
}

// give grants a path. With no mount to make a hole in it, a folder that holds a wall gives only its other entries.
func (p *plan) give(rights map[string]uint64, g grant) {
	holed, hides := g.Path == "/" || g.Source != "", g.Path == "/"
	at, _ := p.View.find(g.Path + "/")
	for _, in := range p.View.Grants[at:] {
		if !strings.HasPrefix(in.Path, g.Path+"/") {
			break
		}
		if in.Wall && !in.Soft {
			holed, hides = holed || in.Hidden || g.Write, hides || in.Hidden
		}
	}
	switch whole := p.Isolated || !holed; {
	case whole && g.Write:
		rights[g.Path] = accessWrite
	case whole:
		rights[g.Path] |= accessRead
	default:
		rights[g.Path] |= map[bool]uint64{false: accessRead, true: unix.LANDLOCK_ACCESS_FS_READ_DIR}[hides]
		for _, path := range children(g.Path) {
			if _, own := p.View.find(path); !own && path != "/proc" && path != "/dev" {
				p.give(rights, grant{Path: path, Write: g.Write})
			}
		}
	}
}
