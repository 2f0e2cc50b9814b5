package setup

import (
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
)

// Given names, for the server or with no name for each, the variables that the editors' entries set, as
// against those that a shim merely inherits. Only a sandbox needs that, so without one no editor's file is read.
// A project's file counts only if the user had setup wrap that entry: its author is anyone.
func Given(h home.Dir, server string) map[string][]string {
	if !config.MayHave(h, "sandbox") {
		return nil
	}
	place, err := editors.Here()
	if err != nil {
		return nil
	}
	given := map[string][]string{}
	collect := func(file *editors.File, only string) {
		for _, entry := range file.Entries {
			if name, _ := entry.Connects(); name != "" && (only == "" || name == only) {
				names := slices.Concat(slices.Collect(maps.Keys(entry.Env)), entry.PassVariables, entry.EnvFileNames())
				given[name] = append(given[name], slices.DeleteFunc(names, findsHome)...)
			}
		}
	}
	for _, file := range editors.UserFiles(place) {
		collect(file, server)
	}
	if j, err := loadJournal(h); err == nil { // status reports a damaged one
		for _, done := range j.Wrapped {
			if server == "" || done.Server == server {
				collect(editors.Open(place, done.Editor, done.Path, done.Project), done.Server)
			}
		}
	}
	return given
}
