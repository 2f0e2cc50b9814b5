package setup

import (
	"maps"
	"runtime"
	"slices"

	"github.com/mcpguard/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/proc"
)

// Given names the variables that the editors' entries for a server set, as against those that a shim
// merely inherits. A project's file counts only if the user had setup wrap that entry: its author is anyone.
func Given(h home.Dir, server, cwd string, env []string) (names []string) {
	place := editors.Place{Home: proc.Getenv(env, "HOME"), Cwd: cwd, GOOS: runtime.GOOS, Env: env}
	if runtime.GOOS == "windows" {
		place.Home = proc.Getenv(env, "USERPROFILE")
	}
	collect := func(file *editors.File) {
		for _, entry := range file.Entries {
			if connects, _ := entry.Connects(); connects == server {
				names = slices.Concat(
					names,
					slices.Collect(maps.Keys(entry.Env)),
					entry.PassVariables,
					entry.EnvFileNames(),
				)
			}
		}
	}
	for _, file := range editors.UserFiles(place) {
		collect(file)
	}
	if j, err := loadJournal(h); err == nil { // status reports a damaged one
		for _, done := range j.Wrapped {
			if done.Server == server {
				collect(editors.Open(place, done.Editor, done.Path, done.Project))
			}
		}
	}
	return slices.DeleteFunc(names, findsHome)
}
