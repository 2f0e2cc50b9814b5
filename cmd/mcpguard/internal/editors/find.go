package editors

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// UserFiles reads the files that are the user's own.
func UserFiles(p Place) []*File { return userFiles(p).files }

func userFiles(p Place) (found fileSet) {
	for _, ed := range all {
		for _, path := range ed.userFiles(p) {
			found.add(p, ed, path, "")
		}
	}
	return found
}

// Find reads every user file, then the files of the projects that p or those files name.
func Find(p Place) []*File {
	found := userFiles(p)
	projects := []string{p.Cwd, gitRoot(p.Cwd)}
	for _, f := range found.files {
		projects = append(projects, f.projects...)
	}
	for _, project := range projects {
		if !filepath.IsAbs(project) {
			continue
		}
		for _, ed := range all {
			for _, name := range ed.projectFiles {
				found.add(p, ed, filepath.Join(project, name), project)
			}
		}
	}
	cautionMerged(found.files)
	cautionAllowLists(p, found.files)
	return found.files
}

// fileSet holds each real file once, under the first name that it came by.
type fileSet struct {
	files []*File
	seen  []fs.FileInfo
}

func (s *fileSet) add(p Place, ed *editor, path, project string) {
	info, err := os.Stat(path)
	if err != nil {
		// A link that loops or is barred is worth a report. A path to nothing is not.
		if _, linkErr := os.Lstat(path); linkErr != nil || errors.Is(err, fs.ErrNotExist) {
			return
		}
		info, _ = os.Lstat(path)
	}
	if slices.ContainsFunc(s.seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return
	}
	s.files, s.seen = append(s.files, Open(p, ed.name, path, project)), append(s.seen, info)
}

var backupSuffix = regexp.MustCompile(`(?i)^(~|[._ -](bak|backup|old|orig|save|copy|corrupted|tmp)([^a-z].*)?)$`)

// Backups reads the copies of f that the editor or the user has left.
func (f *File) Backups() []*File {
	if f.editor == nil {
		return nil
	}
	var found fileSet
	if info, err := os.Stat(f.Path); err == nil {
		found.seen = append(found.seen, info)
	}
	paths := []string{f.Path}
	if target, err := filepath.EvalSymlinks(f.Path); err == nil {
		paths = append(paths, target)
	}
	if f.editor == claudeCode && f.Project == "" {
		paths = append(paths, filepath.Join(f.place.folder("CLAUDE_CONFIG_DIR", ".claude"), "backups", ".claude.json"))
	}
	for _, path := range paths {
		extension := filepath.Ext(path)
		stem := strings.TrimSuffix(filepath.Base(path), extension)
		for _, other := range inEach(filepath.Dir(path), stem, "") {
			// Both mcp.json.bak and mcp.bak.json.
			suffix := strings.Replace(filepath.Base(other)[len(stem):], extension, "", 1)
			if strings.Contains(filepath.Base(other), extension) && backupSuffix.MatchString(suffix) {
				found.add(f.place, f.editor, other, f.Project)
			}
		}
	}
	return found.files
}
