package config

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

// Serves reports whether a shim in cwd may have the server. It follows symlinks on both sides.
func (s *Server) Serves(cwd string) bool {
	if len(s.Folders) == 0 {
		return true
	}
	cwd, err := filepath.EvalSymlinks(cwd)
	return err == nil && slices.ContainsFunc(s.Folders, func(folder string) bool {
		if rest, tilde := strings.CutPrefix(folder, "~"); tilde {
			user, _ := os.UserHomeDir() // the daemon's: a shim does not get to say where that is
			folder = user + rest
		}
		folder, err := filepath.EvalSymlinks(folder)
		return err == nil && settings.Within(cwd, folder)
	})
}

func validateFolders(g settings.Guards, path []string) *keyError {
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
