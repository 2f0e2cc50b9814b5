package team

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// memory is what has been seen of a project's file. It lies in the home, since an agent can write the file itself.
type memory struct {
	disk.Versioned
	Path string    `json:"path"`
	Held []Version `json:"held"`
	// Approved has each step that the user has agreed to, as the digests before and after, so that a branch
	// is asked about once.
	Approved [][2]string `json:"approved"`
}

var memoryFormat = disk.Format{Version: 1, Repair: "approve the project's file anew, with `mcpguard approve " + FileName + "`"}

func memories(h home.Dir) string { return h.State("projects") }

func memoryPath(h home.Dir, path string) string {
	return filepath.Join(memories(h), fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(path))))
}

func recall(h home.Dir, path string) (m memory, err error) {
	err = memoryFormat.Read(memoryPath(h, path), &m)
	for i := 0; i < len(m.Held) && err == nil; i++ {
		m.Held[i].Policy, err = config.ParsePolicy(path, m.Held[i].Text, false)
	}
	m.Path = path
	return m, err
}

// read returns a file as it is on disk, with itself as all that is held.
func read(path string, admin bool) *File {
	f := &File{Path: path, Admin: admin}
	text, err := disk.Head(path, limits.PolicyBytes+1)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return f
	}
	f.Digest = fmt.Sprintf("%.16x", sha256.Sum256(text))
	if f.Problem = err; err == nil {
		f.Now, f.Problem = config.ParsePolicy(path, text, admin)
	}
	if f.Now != nil {
		f.Held = []Version{{f.Digest, text, f.Now}}
	}
	return f
}

// take adds a file to what is remembered of it, and reports whether that has changed.
func (m *memory) take(f *File) bool {
	held := slices.DeleteFunc(slices.Clone(m.Held), func(v Version) bool {
		return f.Problem == nil && (len(weakened(v.Policy, f.Now)) == 0 ||
			slices.Contains(m.Approved, [2]string{v.Digest, f.Digest}))
	})
	if len(held) >= limits.PolicyVersions {
		f.Problem = fmt.Errorf("%s has been weakened %d times with no approval; run `mcpguard approve %s`", f.Path,
			len(held), textutil.ShellWord(f.Path))
		f.Held = nil
	}
	held = append(held, f.Held...)
	changed := !slices.EqualFunc(held, m.Held, func(a, b Version) bool { return a.Digest == b.Digest })
	m.Held, f.Held, f.Closed = held, held, f.Problem != nil && len(held) == 0
	return changed
}

// readProject returns a project's file with what is remembered of it, and whether there is more to remember.
func readProject(h home.Dir, path string) (_ *File, _ memory, changed bool) {
	f := read(path, false)
	m, err := recall(h, path)
	if err != nil {
		f.Problem, f.Closed = err, true
		return f, memory{Path: path}, false
	}
	changed = m.take(f)
	return f, m, changed
}

// update has a change made to the memory of a file, as it is once no other process can write that.
func update(ctx context.Context, h home.Dir, path string, change func(*File, *memory) error) (*File, error) {
	ctx, cancel := context.WithTimeout(ctx, limits.DiskWait)
	defer cancel()
	lock, err := disk.WaitLock(ctx, h.State("projects.lock"))
	if err == nil {
		defer lock.Release()
	}
	f, m, _ := readProject(h, path)
	if err = cmp.Or(err, change(f, &m)); err != nil {
		return f, err
	}
	return f, memoryFormat.Write(memoryPath(h, path), &m)
}

// Approve lets a project's file, as it was shown, take the place of its earlier versions.
func Approve(ctx context.Context, h home.Dir, shown *File) error {
	_, err := update(ctx, h, shown.Path, func(f *File, m *memory) error {
		if !f.same(shown) {
			return fmt.Errorf("nothing was approved: %s has changed since it was shown", f.Path)
		}
		for _, v := range m.Held {
			if v.Digest != f.Digest {
				m.Approved = append(m.Approved[max(len(m.Approved)+1-limits.PolicyApprovals, 0):], [2]string{v.Digest, f.Digest})
			}
		}
		m.Held = nil
		if now := read(f.Path, false); now.Digest == f.Digest {
			m.Held = now.Held
			return nil
		}
		return fmt.Errorf("nothing was approved: %s keeps changing", f.Path)
	})
	return err
}

func (f *File) same(other *File) bool {
	return f.Path == other.Path && f.Digest == other.Digest && fmt.Sprint(f.Problem) == fmt.Sprint(other.Problem) &&
		slices.EqualFunc(f.Held, other.Held, func(a, b Version) bool { return a.Digest == b.Digest })
}

// Diff has the lines that only the earlier versions in force have, after a -, and then those that are new, after a +.
func Diff(f *File) (lines []string) {
	var was, now []string
	for _, v := range f.Held {
		into := map[bool]*[]string{true: &now, false: &was}[v.Digest == f.Digest]
		var table string
		for line := range strings.Lines(string(disk.Text(v.Text))) {
			if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
				table = line + " "
			} else if line != "" && line[0] != '#' {
				*into = append(*into, table+line)
			}
		}
	}
	only := func(sign string, these, others []string) {
		listed := map[string]bool{}
		for _, line := range others {
			listed[line] = true
		}
		for _, line := range these {
			if !listed[line] {
				lines, listed[line] = append(lines, sign+line), true
			}
		}
	}
	only("- ", was, now)
	only("+ ", now, was)
	return lines
}
