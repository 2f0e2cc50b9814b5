package editors

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// cautionMerged marks entries that the editor would combine with one of the same name in another file.
func cautionMerged(files []*File) {
	named := map[[2]string][]*File{}
	for _, f := range files {
		for _, e := range f.Entries {
			if id := [2]string{f.Editor, e.Name}; f.editor.merges {
				named[id] = append(named[id], f)
			}
		}
	}
	for _, f := range files {
		for _, e := range f.Entries {
			for _, other := range named[[2]string{f.Editor, e.Name}] {
				if other != f && (covers(f.Project, other.Project) || covers(other.Project, f.Project)) {
					e.Caution = cmp.Or(e.Caution, f.Editor+" merges it with the entry of the same name in "+other.Path)
				}
			}
		}
	}
}

// covers reports whether the settings of one project, or the user's, hold in another.
func covers(outer, inner string) bool {
	return outer == "" || outer == inner || strings.HasPrefix(inner, outer+string(filepath.Separator))
}

// cautionAllowLists marks the entries of editors whose administrator picks servers by command or URL.
func cautionAllowLists(p Place, files []*File) {
	if p.System == "" {
		return
	}
	claudeDir, codexDir := "etc/claude-code", "etc/codex"
	switch p.GOOS {
	case "darwin":
		claudeDir = "Library/Application Support/ClaudeCode"
	case "windows":
		claudeDir, codexDir = "Program Files/ClaudeCode", "ProgramData/OpenAI/Codex"
	}
	type policy struct {
		editor *editor
		path   string
		marks  []string
	}
	policies := []policy{{codex, filepath.Join(p.System, codexDir, "requirements.toml"), []string{"mcp_servers"}}}
	managed := filepath.Join(p.System, claudeDir, "managed-settings")
	for _, path := range append([]string{managed + ".json"}, inEach(managed+".d", "", "")...) {
		if filepath.Ext(path) == ".json" && filepath.Base(path)[0] != '.' {
			policies = append(policies, policy{claudeCode, path, []string{`"serverCommand"`, `"serverUrl"`}})
		}
	}
	for _, policy := range policies {
		content, _ := policy.editor.readFile(policy.path) // the editor runs as this user, and obeys only what it can read
		if !slices.ContainsFunc(policy.marks, func(mark string) bool { return strings.Contains(string(content), mark) }) {
			continue
		}
		for _, f := range files {
			for _, e := range f.Entries {
				if f.editor == policy.editor {
					e.Caution = cmp.Or(e.Caution, policy.path+" allows or bars servers by command or URL, which wrapping changes")
				}
			}
		}
	}
}
