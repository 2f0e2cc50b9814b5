package config

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Within reports whether path is folder or lies under it. It compares whole components, as written.
func Within(path, folder string) bool {
	rest, err := filepath.Rel(folder, path)
	return err == nil && (rest == "." || filepath.IsLocal(rest))
}

// Serves reports whether a shim in cwd may have the server. It follows symlinks on both sides.
func (g Guards) Serves(cwd string) bool {
	if len(g.Folders) == 0 {
		return true
	}
	cwd, err := filepath.EvalSymlinks(cwd)
	return err == nil && slices.ContainsFunc(g.Folders, func(folder string) bool {
		if rest, tilde := strings.CutPrefix(folder, "~"); tilde {
			user, _ := os.UserHomeDir() // the daemon's: a shim does not get to say where that is
			folder = user + rest
		}
		folder, err := filepath.EvalSymlinks(folder)
		return err == nil && Within(cwd, folder)
	})
}

func (g Guards) validateFolders(path []string) *keyError {
	if g.Folders != nil && len(g.Folders) == 0 {
		return badKey(at(path, "folders"), "must name a folder; to allow every one, remove the key")
	}
	for i, folder := range g.Folders {
		if !filepath.IsAbs(folder) && !strings.HasPrefix(filepath.ToSlash(folder), "~/") {
			return badKey(at(path, "folders", strconv.Itoa(i)), "must be a whole path, or start with ~/")
		}
	}
	return nil
}
