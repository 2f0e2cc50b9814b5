// Package install ties this binary to the system: the path that others run it by, and the service
// that starts the daemon at login.
package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var (
	// goRun matches the two places that `go run` starts a program from: its work folder and its cache.
	goRun = textutil.LazyRegexp(`/(go-build\d+/b\d+/exe|[0-9a-f]{2}/[0-9a-f]{64}-d)/[^/]+$`)
	// cellar splits Homebrew's PREFIX/Cellar/FORMULA/VERSION/REST.
	cellar = textutil.LazyRegexp(`^(.*)/Cellar/([^/]+)/[^/]+/(.+)$`)
)

// StablePath is the absolute path for editors and services to run this binary by. Package managers
// keep each version in a folder of its own and move a link, so it prefers a link to the file itself.
func StablePath() (string, error) {
	binary, err := os.Executable()
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary)
	}
	if err != nil {
		return "", fmt.Errorf("cannot find the mcpguard binary: %w; reinstall it", err)
	}
	if goRun().MatchString(filepath.ToSlash(binary)) {
		return "", errors.New("this binary was built by `go run`, and Go will delete it; run " +
			"`go install ./cmd/mcpguard` in the checkout, and use that one")
	}
	if cellar().MatchString(binary) {
		// Unlike the link in bin, this one is there even after `brew unlink`.
		opt := cellar().ReplaceAllString(binary, "$1/opt/$2/$3")
		if _, err := os.Stat(opt); err == nil {
			return opt, nil
		}
	}
	paths := pathsTo(binary)
	if i := slices.IndexFunc(paths, isLink); i >= 0 {
		return paths[i], nil
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return path != binary }); i >= 0 {
		return paths[i], nil // through a linked folder, such as Scoop's "current"
	}
	return binary, nil
}

// pathsTo lists the ways to the binary: the one that it was called by, then those on PATH.
func pathsTo(binary string) (paths []string) {
	names := []string{os.Args[0]}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(folder) {
			names = append(names, filepath.Join(folder, "mcpguard"))
		}
	}
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		if err == nil && sameFile(path, binary) && !cellar().MatchString(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
