package editors

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// gitRoot is the nearest folder at or above dir that has a .git, or empty.
func gitRoot(dir string) string {
	for filepath.IsAbs(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if filepath.Dir(dir) == dir {
			break
		}
		dir = filepath.Dir(dir)
	}
	return ""
}

// Tracked reports whether git tracks the file, or what it links to.
// A file in a repository that git cannot be asked about counts as tracked.
func (f *File) Tracked() bool { return f.place.Tracks(f.Path) }

// Tracks is File.Tracked for any path, such as an env file's.
func (p Place) Tracks(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	return p.inIndex(path) || err == nil && target != path && p.inIndex(target)
}

func (p Place) inIndex(path string) bool {
	root := gitRoot(filepath.Dir(path))
	if root == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), limits.GitTime)
	defer cancel()
	// ls-files reads only the index. The settings close the ways in which that could start a program.
	git := exec.CommandContext(ctx, p.git(), "-c", "core.fsmonitor=", "-c", "core.hooksPath="+os.DevNull,
		"--no-pager", "--literal-pathspecs", "ls-files", "--", filepath.Base(path))
	git.Dir = filepath.Dir(path)
	git.Env = []string{
		"LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GIT_OPTIONAL_LOCKS=0", "HOME=" + p.Home,
	}
	var complaint strings.Builder
	git.Stderr = &complaint
	listed, err := git.Output()
	return len(listed) > 0 || err != nil && !strings.Contains(complaint.String(), "not a git repository")
}

// git searches only the absolute folders of PATH, so that a project cannot supply its own.
func (p Place) git() string {
	search, _ := p.lookup("PATH")
	for _, dir := range filepath.SplitList(search) {
		if program, err := exec.LookPath(filepath.Join(dir, "git")); err == nil && filepath.IsAbs(dir) {
			return program
		}
	}
	return ""
}
