package editors

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// File is one of an editor's files, as it was when read.
type File struct {
	Editor, Path string
	Project      string // the folder, for a shared project file
	Entries      []*Entry
	Err          error // names the path and the line, and quotes no content

	place    Place
	editor   *editor
	projects []string // the folders that a user file names
}

// table is an object of a file. Its values are strings, booleans, numbers, nil, lists and tables.
type table = map[string]any

// document is a file in either format. A path leads through tables.
type document interface {
	// keys lists the table at path in file order. A table that is missing has none.
	keys(path ...string) ([]string, error)
	// value is the content at path. With an error, it is as much as could be read.
	value(path ...string) (any, error)
	line(path ...string) int

	// rewrite makes the table at path equal to want, or changes nothing.
	rewrite(path []string, want table) ([]tomledit.Patch, error)
	// revert undoes a rewrite to the byte, if the table's text is still as that left it.
	revert(path []string, patches []tomledit.Patch) bool
	bytes() []byte
}

// Open reads one file. The editor is a File's Editor.
func Open(p Place, editorName, path, project string) *File {
	f := &File{Editor: editorName, Path: path, Project: project, place: p}
	known := slices.IndexFunc(all, func(ed *editor) bool { return ed.name == editorName })
	if known < 0 {
		f.Err = fmt.Errorf("%s: this mcpguard does not know the editor %q; upgrade it", path, editorName)
		return f
	}
	f.editor = all[known]
	content, err := f.editor.readFile(path)
	if err == nil {
		_, err = f.load(content)
	}
	f.Err = err
	return f
}

func (ed *editor) maxBytes() int {
	if ed == codex {
		return limits.ConfigBytes
	}
	return limits.EditorFileBytes
}

// readFile stops one byte past the limit.
func (ed *editor) readFile(path string) ([]byte, error) { return disk.Head(path, ed.maxBytes()+1) }

// load sets the entries from content. With an error it leaves them as they were.
func (f *File) load(content []byte) (doc document, err error) {
	switch limit := f.editor.maxBytes(); {
	case len(content) > limit:
		err = fmt.Errorf("larger than %d MiB; shorten the file", limit>>20)
	case f.editor == codex:
		doc, err = parseTOML(content)
	default:
		doc, err = parseJSON(content)
	}
	if err == nil {
		err = f.readEntries(doc)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return doc, nil
}

func (f *File) readEntries(doc document) error {
	entries, err := f.entriesAt(doc, f.Project, f.serversKey())
	if err != nil {
		return err
	}
	if f.editor == opencode {
		entries, err = f.withNested(doc, entries)
		if err != nil {
			return err
		}
	}
	var projects []string
	if f.Project == "" && (f.editor == claudeCode || f.editor == codex) {
		projects, err = doc.keys("projects")
		if err != nil {
			return err
		}
	}
	for _, folder := range projects {
		if f.editor != claudeCode {
			break
		}
		local, err := f.entriesAt(doc, folder, "projects", folder, f.serversKey())
		if err != nil {
			return err
		}
		entries = append(entries, local...)
	}
	f.Entries, f.projects = entries, projects
	return nil
}

// withNested adds the servers that opencode 2 keeps in mcp.servers, beside a timeout for all of them.
func (f *File) withNested(doc document, flat []*Entry) ([]*Entry, error) {
	isSetting := func(e *Entry) bool {
		content, _ := doc.value(e.path...)
		members, _ := content.(table)
		_, typed := members["type"].(string)
		_, switched := members["enabled"].(bool)
		return (e.Name == "servers" || e.Name == "timeout") && !typed && !switched
	}
	if !slices.ContainsFunc(flat, func(e *Entry) bool { return e.Name == "servers" && isSetting(e) }) {
		return slices.DeleteFunc(flat, isSetting), nil
	}
	flat = slices.DeleteFunc(flat, isSetting)
	nested, err := f.entriesAt(doc, f.Project, "mcp", "servers")
	named := map[string]bool{}
	for _, e := range flat {
		named[e.Name] = true
	}
	for _, e := range nested {
		if named[e.Name] {
			return nil, fmt.Errorf("line %d: this server is there twice, in mcp and in mcp.servers; keep one", e.Line)
		}
	}
	return append(flat, nested...), err
}

func (f *File) entriesAt(doc document, folder string, path ...string) ([]*Entry, error) {
	names, err := doc.keys(path...)
	off := map[string]bool{}
	for _, name := range f.switchedOff(doc, path[:len(path)-1]) {
		if name, ok := name.(string); ok {
			off[name] = true
		}
	}
	var entries []*Entry
	for _, name := range names {
		e := f.readEntry(doc, folder, append(slices.Clip(path), name))
		e.Disabled = e.Disabled || off[name]
		entries = append(entries, e)
	}
	return entries, err
}

// switchedOff is the list of names that some editors keep beside the table of servers.
func (f *File) switchedOff(doc document, parent []string) []any {
	var list any
	switch f.editor {
	case claudeCode:
		list, _ = doc.value(append(slices.Clip(parent), "disabledMcpServers")...)
	case gemini:
		list, _ = doc.value("mcp", "excluded")
	}
	names, _ := list.([]any)
	return names
}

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

var backupSuffix = textutil.LazyRegexp(`(?i)^(~|[._ -](bak|backup|old|orig|save|copy|corrupted|tmp)([^a-z].*)?)$`)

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
			if strings.Contains(filepath.Base(other), extension) && backupSuffix().MatchString(suffix) {
				found.add(f.place, f.editor, other, f.Project)
			}
		}
	}
	return found.files
}
