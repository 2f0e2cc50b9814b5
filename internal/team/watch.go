package team

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
)

// Watch follows the files that count in a folder. It is not safe for concurrent use.
type Watch struct {
	Home   home.Dir
	Folder string
	Root   string // under which the administrator's file lies; empty but in tests
	// Remember stores what it sees of a project's files, so that no later edit undoes it.
	Remember bool

	view   View
	stamps []stamp // of all that the view was made from; nil if it must be made anew
}

type stamp struct {
	path string
	info fs.FileInfo // nil if it is not there
}

func (s stamp) stale() bool {
	now, _ := os.Stat(s.path)
	if now == nil || s.info == nil {
		return now != s.info
	}
	return !os.SameFile(now, s.info) || !now.ModTime().Equal(s.info.ModTime()) || now.Size() != s.info.Size() ||
		now.Mode() != s.info.Mode()
}

// Here is what a session in this folder would be under. It writes nothing.
func Here(h home.Dir, folder string) View {
	view, _ := (&Watch{Home: h, Folder: folder}).Look()
	return view
}

// Look returns the view as it is now. While nothing has changed, it costs a stat for each file that there could be.
func (w *Watch) Look() (_ View, changed bool) {
	if w.stamps != nil && !slices.ContainsFunc(w.stamps, stamp.stale) {
		return w.view, false
	}
	admin, paths := AdminPath(w.Root), w.projectFiles()
	var stamps []stamp
	sure := true
	for _, path := range append([]string{admin, memories(w.Home)}, paths...) {
		info, _ := os.Stat(path)
		stamps = append(stamps, stamp{path, info})
		// Another write within the clock's step would leave the same stamp.
		sure = sure && (info == nil || time.Since(info.ModTime()).Abs() > 50*time.Millisecond)
	}
	view := View{readAdmin(admin)}
	for _, path := range paths {
		view = append(view, w.project(path))
	}
	view = slices.DeleteFunc(view, func(f *File) bool { return f.Digest == "" && len(f.Held) == 0 && f.Problem == nil })
	if !sure || slices.ContainsFunc(view, func(f *File) bool { return f.Closed }) {
		stamps = nil
	}
	if changed = !slices.EqualFunc(view, w.view, (*File).same); changed {
		w.view = view
	}
	w.stamps = stamps
	return w.view, changed
}

func (w *Watch) project(path string) *File {
	f, _, changed := readProject(w.Home, path)
	if !changed || !w.Remember {
		return f
	}
	f, err := update(context.Background(), w.Home, path, func(f *File, _ *memory) error {
		if f.Closed {
			return f.Problem
		}
		return nil
	})
	if err != nil && !f.Closed {
		f.Problem, f.Closed = fmt.Errorf("the rules of %s cannot be remembered: %w", path, err), true
	}
	return f
}

// projectFiles are from the repository's root down to the folder, or in the folder alone if it is in none. One
// further up counts too once it has been in force, or a new .git would cut it off.
func (w *Watch) projectFiles() (paths []string) {
	folder, err := filepath.EvalSymlinks(w.Folder)
	if err != nil {
		folder = w.Folder
	}
	var above []string
	for below := ""; filepath.IsAbs(folder) && folder != below; below, folder = folder, filepath.Dir(folder) {
		above = append(above, filepath.Join(folder, FileName))
	}
	root := max(slices.IndexFunc(above, func(path string) bool { return exists(filepath.Dir(path), ".git") }), 0)
	for i, path := range slices.Backward(above) {
		if i <= root || exists(memoryPath(w.Home, path)) {
			paths = append(paths, path)
		}
	}
	return paths
}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}
