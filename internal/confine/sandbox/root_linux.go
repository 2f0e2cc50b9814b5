package sandbox

import (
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
	var grants []grant
	for _, path := range devices {
		grants = append(grants, grant{Path: path})
	}
	grants = append(grants, v.Grants...)
	trees := make([]int, len(grants))
	for i, g := range grants {
		var err error
		trees[i], err = cloneTree(g.Path, g.Write)
		if err != nil {
			return fmt.Errorf("cannot bring %s into the sandbox: %w", g.Path, err)
		}
	}
	if err := unix.Mount("tmpfs", staging, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"); err != nil {
		return noNamespaces{os.NewSyscallError("mount", err)}
	}
	if err := v.skeleton(grants, trees); err != nil {
		return fmt.Errorf("cannot lay out the sandbox: %w", err)
	}
	for i, g := range grants {
		if g.Hidden { // by the skeleton's own folder, which has only the way to the server's
			var err error
			trees[i], err = cloneTree(staging+g.Path, false)
			if err != nil {
				return fmt.Errorf("cannot hide %s: %w", g.Path, err)
			}
		}
	}
	if err := unix.Mount("tmpfs", staging+"/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700"); err != nil {
		return os.NewSyscallError("mount /dev/shm", err)
	}
	for i, g := range grants {
		target, err := openPath(staging + g.Path)
		if err == nil {
			err = unix.MoveMount(trees[i], "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
			_, _ = unix.Close(target), unix.Close(trees[i])
		}
		if err != nil {
			return fmt.Errorf("cannot put %s in the sandbox: %w", g.Path, err)
		}
	}
	// This is refused in a container that masks parts of its own /proc. The server then has none.
	_ = unix.Mount("proc", staging+"/proc", "proc", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	err := errors.Join(unix.MountSetattr(unix.AT_FDCWD, staging, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
		unix.Chdir(staging))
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
func (v view) skeleton(grants []grant, trees []int) error {
	mkdir := func(path string) error { return os.MkdirAll(staging+path, 0o700) }
	errs := []error{mkdir("/proc"), mkdir("/dev/shm"), mkdir(v.Dir)}
	for i, g := range grants {
		if isFolder(trees[i]) {
			errs = append(errs, mkdir(g.Path))
		} else {
			errs = append(errs, mkdir(filepath.Dir(g.Path)), os.WriteFile(staging+g.Path, nil, 0o600))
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

func cloneTree(path string, write bool) (int, error) {
	fd, err := openPath(path)
	if err != nil {
		return 0, err
	}
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	_ = unix.Close(fd)
	if err != nil || write {
		return tree, err
	}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// openPath fails if a link has been put on the way since the view was checked. Close what it
// returns, though the exec would: the kernel takes 10 ms to make room for a 65th descriptor.
func openPath(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

func isFolder(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
