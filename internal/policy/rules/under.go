package rules

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func under(folders []string, w World) func(string) string {
	resolve := func(folder string) string {
		if !filepath.IsAbs(folder) || w.Resolve == nil {
			return ""
		}
		if resolved, err := w.Resolve(folder); err == nil {
			return resolved
		}
		return ""
	}
	// Editors that have no project start in the home or the root, which would allow everything.
	own := resolve(w.Own)
	home := cmp.Or(resolve(w.Home), own)
	if cwd := resolve(w.Cwd); filepath.Dir(cwd) == cwd {
		w.Cwd = ""
	}
	var roots []string
	for _, folder := range folders {
		root := resolve(expand(expand(folder, "${cwd}", w.Cwd), "~", w.Home))
		if root != "" && (!strings.HasPrefix(folder, "${cwd}") || !settings.Within(home, root)) {
			roots = append(roots, root)
		}
	}
	return func(text string) string {
		path, ok := fromURL(text)
		if !ok || len(path) > limits.RulePathBytes || strings.ContainsRune(path, 0) {
			return quote(text) + " cannot be read as a path"
		}
		path = expand(path, "~", w.Home)
		if !filepath.IsAbs(path) {
			return quote(text) + " is not an absolute path"
		}
		if len(roots) == 0 {
			return "this session has no such folder, or its editor has no project open"
		}
		for _, reading := range pathReadings(path) {
			resolved, err := w.Resolve(reading)
			if err != nil {
				return quote(text) + " cannot be followed"
			}
			// In any case of letters, since a file system may ignore that.
			if own != "" && settings.Within(strings.ToLower(resolved), strings.ToLower(own)) {
				return quote(text) + " is in mcpguard's home"
			}
			if !slices.ContainsFunc(roots, func(root string) bool { return settings.Within(resolved, root) }) {
				return quote(text) + " leads outside"
			}
		}
		return ""
	}
}

// pathReadings is the path as the OS gets it from a server that passes it on, trims it, takes
// backslashes for slashes, or removes .. before any link is followed.
func pathReadings(path string) []string {
	var readings []string
	for _, trimmed := range []string{path, strings.TrimRightFunc(path, blank)} {
		for _, slashed := range []string{trimmed, strings.ReplaceAll(trimmed, `\`, "/")} {
			readings = append(readings, slashed, filepath.Clean(slashed))
		}
	}
	slices.Sort(readings)
	return slices.Compact(readings)
}

// expand replaces a first component. It does not clean, which would change what .. means after a link.
func expand(path, first, value string) string {
	rest, ok := strings.CutPrefix(path, first)
	if !ok || value == "" || rest != "" && rest[0] != '/' && rest[0] != filepath.Separator {
		return path
	}
	return value + rest
}

// fromURL returns the path of a local file URL, and any other text as it is. It refuses the URLs
// that parsers split in different places.
func fromURL(text string) (path string, ok bool) {
	const scheme = "file:"
	if len(text) < len(scheme) || !strings.EqualFold(text[:len(scheme)], scheme) {
		return text, true
	}
	u, err := url.Parse(text)
	if err != nil || u.User != nil || u.Host != "" && u.Host != "localhost" || !strings.HasPrefix(u.Path, "/") ||
		strings.ContainsAny(text, `?#\`) || strings.Contains(u.Path, "//") ||
		strings.Contains(strings.ToLower(text), "%2f") {
		return "", false
	}
	if filepath.VolumeName(u.Path[1:]) != "" { // /C:/folder
		return u.Path[1:], true
	}
	return u.Path, true
}
