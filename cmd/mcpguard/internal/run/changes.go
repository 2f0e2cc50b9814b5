package run

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// state is what agents would run, the next time that they start.
type state struct {
	files []*editors.File
	runs  map[string]string // a digest of each, by its description
}

// running are the keys of an agent's settings that start a program, or switch hooks off.
const running = "hooks hooksConfig disableAllHooks statusLine apiKeyHelper awsAuthRefresh awsCredentialExport " +
	"otelHeadersHelper fileSuggestion env enabledPlugins plugins plugin notify features tools formatter lsp"

func (r *Run) look() state {
	s := state{editors.Find(r.Place), map[string]string{}}
	note := func(content []byte, format string, args ...any) {
		s.runs[fmt.Sprintf(format, args...)] += fmt.Sprintf("%x", sha256.Sum256(content))
	}
	for _, file := range s.files {
		for _, e := range file.Entries {
			note(fmt.Append(nil, e.Command, e.Args, e.Env, e.Cwd, e.EnvFile, e.URL, e.Headers, e.Disabled, e.Unfit),
				"the MCP server %q in %s", e.Name, file.Path)
		}
	}
	for _, root := range r.Runs() {
		seen := 0
		_ = fs.WalkDir(os.DirFS(filepath.Dir(root)), filepath.Base(root), func(name string, entry fs.DirEntry, err error) error {
			path := filepath.Join(filepath.Dir(root), name)
			if seen++; err != nil || entry.IsDir() {
				return nil //nolint:nilerr // what cannot be read runs nothing
			} else if seen > limits.WatchedFiles {
				note(nil, "more than %d files in %s", limits.WatchedFiles, root)
				return fs.SkipAll
			}
			text, _ := disk.Head(path, limits.WatchedBytes)
			keys := settingsIn(path, text)
			if keys == nil || path != root {
				note(text, "%s", path)
				return nil
			}
			for key := range strings.FieldsSeq(running) {
				if value, set := keys[key]; set {
					note(fmt.Append(nil, value), "%s in %s", key, path)
				}
			}
			return nil
		})
	}
	return s
}

// settingsIn is nil for a file that is not a table of them.
func settingsIn(path string, text []byte) (keys map[string]any) {
	if filepath.Ext(path) == ".toml" {
		_ = toml.Unmarshal(text, &keys)
	} else if standard, err := hujson.Standardize(append([]byte(nil), text...)); err == nil {
		_ = json.Unmarshal(standard, &keys)
	}
	return keys
}
