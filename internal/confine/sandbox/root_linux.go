package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

// staging is where the new root is put together. Any folder would do that is sure to be there.
const staging = "/dev"

// build gives the mount namespace a new root that holds only the view. Landlock alone would leave
// other files' names, modes and times open, and cannot make a hole in a granted folder.
func (v view) build() error {
	grants := v.Grants
	for _, path := range devices {
		if !v.Fenced {
			grants = append(grants, grant{Path: path})
		}
	}
	// What lies in or above the staging folder is taken before that is covered.
	early := map[string]int{}
	for _, g := range grants {
		if !g.Hidden && (g.Path == "/" || within(g.Path, staging)) {
			var err error
			early[g.Path], err = cloneTree(unix.AT_FDCWD, g)
			if err != nil {
				return fmt.Errorf("cannot bring %s into the sandbox: %w", g.Path, err)
			}
		}
	}
	if err := unix.Mount("tmpfs", staging, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return noNamespaces{os.NewSyscallError("mount", err)}
	}
	bones, err := openPath(unix.AT_FDCWD, staging, false)
	if err == nil {
		err = v.skeleton(grants, early)
	}
	if err != nil {
		return fmt.Errorf("cannot lay out the sandbox: %w", err)
	}
	shm := func() error {
		return unix.Mount("tmpfs", staging+"/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700")
	}
	if !v.Fenced {
		if err := shm(); err != nil {
			return os.NewSyscallError("mount /dev/shm", err)
		}
	}
	// A hole is the skeleton's own entry, which has only the way to the grants in it.
	take := func(g grant) (int, error) {
		if tree, cloned := early[g.Path]; cloned {
			return tree, nil
		} else if g.Hidden {
			return cloneTree(bones, grant{Path: g.Path[1:]})
		}
		return cloneTree(unix.AT_FDCWD, g)
	}
	for _, g := range grants {
		if g.Hidden && !v.Fenced { // the grant above it will cover that entry
			early[g.Path], _ = take(g)
		}
	}
	for _, g := range grants {
		tree, err := take(g)
		if err == nil {
			err = attach(tree, staging+g.Path, g.Link)
		}
		// An entry of the home folder may have gone meanwhile, or be a mount that is dead or another user's.
		if err != nil && (g.Hidden || filepath.Dir(g.Path) != v.Shadow.Real) {
			return fmt.Errorf("cannot put %s in the sandbox: %w", g.Path, err)
		}
	}
	// Root's files there stay writable without any capability. Another user needs its own for a nested sandbox.
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	if !v.Fenced || os.Geteuid() == 0 {
		flags |= unix.MS_RDONLY
	}
	// This is refused in a container that masks parts of its own /proc. The server then has none.
	if unix.Mount("proc", staging+"/proc", "proc", flags, "") != nil {
		_ = unix.Mount("tmpfs", staging+"/proc", "tmpfs", unix.MS_RDONLY, "")
	}
	if v.Fenced { // the user's terminals and shared memory; a machine may have neither
		_ = unix.Mount("devpts", staging+"/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "ptmxmode=666")
		_ = shm()
	}
	err = errors.Join(unix.MountSetattr(bones, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
		unix.Close(bones), unix.Chdir(staging))
	if err == nil {
		err = unix.PivotRoot(".", ".")
	}
	if err == nil {
		err = unix.Unmount(".", unix.MNT_DETACH)
	}
	if err != nil {
		return noNamespaces{os.NewSyscallError("pivot_root", err)}
	}
	return nil
}

// skeleton makes the mount points and links. Nothing is mounted yet, so it writes to no real folder.
func (v view) skeleton(grants []grant, early map[string]int) error {
	mkdir := func(path string) error { return os.MkdirAll(staging+path, 0o700) }
	errs := []error{mkdir("/proc"), mkdir("/dev/shm"), mkdir(v.Dir)}
	for _, g := range grants {
		tree, cloned := early[g.Path]
		switch {
		case !g.Hidden && g.Path != "/" && v.covers(filepath.Dir(g.Path), false):
		case cloned && isFolder(tree), !cloned && isDir(cmp.Or(g.Source, g.Path)):
			errs = append(errs, mkdir(g.Path))
		default:
			errs = append(errs, mkdir(filepath.Dir(g.Path)), os.WriteFile(staging+g.Path, nil, 0))
		}
	}
	links := map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
	}
	maps.Copy(links, v.Links)
	for link := range links {
		errs = append(errs, mkdir(filepath.Dir(link)))
	}
	for link, target := range links {
		if err := os.Symlink(target, staging+link); !errors.Is(err, fs.ErrExist) {
			errs = append(errs, err)
		}
	}
	if v.Home != "" { // only a way to the server's own folders
		errs = append(errs, os.Chmod(staging+v.Home, 0o100)) //nolint:gosec // less than 0600
	}
	return errors.Join(errs...)
}

func cloneTree(dir int, g grant) (int, error) {
	fd, err := openPath(dir, cmp.Or(g.Source, g.Path), g.Link)
	if err != nil {
		return -1, err
	}
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	_ = unix.Close(fd)
	if err != nil || g.Write {
		return tree, err
	}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// attach mounts a tree, and closes it.
func attach(tree int, path string, link bool) error {
	defer func() { _ = unix.Close(tree) }()
	target, err := openPath(unix.AT_FDCWD, path, link)
	if err != nil {
		return err
	}
	return errors.Join(unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH),
		unix.Close(target))
}

// openPath fails if a link has been put on the way since the view was checked. Close what it
// returns, though the exec would: the kernel takes 10 ms to make room for a 65th descriptor.
func openPath(dir int, path string, link bool) (int, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	if link {
		how.Flags |= unix.O_NOFOLLOW
	}
	return unix.Openat2(dir, path, &how)
}

func isFolder(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
