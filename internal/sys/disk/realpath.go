package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// mostLinks is the most that any of the systems follows.
const mostLinks = 63

const separator = string(filepath.Separator)

// Resolve follows an absolute path as the OS would, one component at a time, so that .. after a link
// leaves the link's target. A dangling link is followed, and what does not exist is taken for a folder
// yet to be made. The result has no link, . or .. in it.
func Resolve(path string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is not an absolute path", path)
	}
	end, err := Follow(path, func(step, target string, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if target != "" && strings.HasPrefix(step, "/proc/") {
			return fmt.Errorf("%q leads elsewhere for each process", step)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return end, nil
}

// Follow is the walk of Resolve. visit gets each step, with its target if it is a link, or with why it cannot be read.
// An error of visit's ends the walk, and the rest of the path then stays as it is written.
func Follow(path string, visit func(step, target string, err error) error) (string, error) {
	if runtime.GOOS == "windows" {
		path = filepath.Clean(path) // Windows removes .. before it looks at the disk
	}
	resolved, rest := start(separator, path)
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, separator)
		if runtime.GOOS == "windows" && name != "." && name != ".." && strings.TrimRight(name, ". ") != name {
			return resolved, fmt.Errorf("%q ends in a dot or a space, which Windows drops", name)
		}
		next := filepath.Join(resolved, name)
		target, err := readLink(next)
		if err := visit(next, target, err); err != nil {
			return filepath.Join(next, rest), err
		}
		if target == "" {
			resolved = next
			continue
		}
		links++
		if links > mostLinks {
			return resolved, fmt.Errorf("%q has too many links", path)
		}
		resolved, rest = start(resolved, target+separator+rest)
	}
	return resolved, nil
}

// start returns the folder in which path begins when it is read from folder, and what is left of it.
func start(folder, path string) (from, rest string) {
	path = filepath.FromSlash(path)
	if volume := filepath.VolumeName(path); volume != "" {
		return volume + separator, path[len(volume):]
	}
	if strings.HasPrefix(path, separator) {
		return filepath.VolumeName(folder) + separator, path
	}
	return folder, path
}

// readLink returns "" for what is not a link.
func readLink(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
		return "", err
	}
	target, err := os.Readlink(path)
	// On Windows a junction is irregular, but so is a cloud placeholder, which has no target.
	if info.Mode()&fs.ModeIrregular != 0 && errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return target, err
}
