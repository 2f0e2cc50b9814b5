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
	if gitRoot(filepath.Dir(path)) == "" {
		return false
	}
	listed, complaint, err := p.askGit(filepath.Dir(path), "ls-files", "--", filepath.Base(path))
	return len(listed) > 0 || err != nil && !strings.Contains(complaint, "not a git repository")
}

// Committed is a file as the checked-out commit has it, which is nil if that lacks it.
func (p Place) Committed(path string) (text []byte, known bool) {
	listed, _, err := p.askGit(filepath.Dir(path), "ls-tree", "HEAD", "--", filepath.Base(path))
	if err == nil && len(listed) > 0 {
		text, _, err = p.askGit(filepath.Dir(path), "cat-file", "blob", "HEAD:./"+filepath.Base(path))
	}
	return text, err == nil
}

// askGit is for commands that read only the index or objects. The settings close the ways in which those could start
// a program.
func (p Place) askGit(folder string, args ...string) (out []byte, complaint string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), limits.GitTime)
	defer cancel()
	git := exec.CommandContext(ctx, p.git(), append([]string{
		"-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull, "--no-pager", "--literal-pathspecs",
	}, args...)...)
	git.Dir = folder
	git.Env = []string{
		"LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=", "GIT_OPTIONAL_LOCKS=0", "HOME=" + p.Home,
	}
	var stderr strings.Builder
	git.Stderr = &stderr
	out, err = git.Output()
	return out, stderr.String(), err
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
