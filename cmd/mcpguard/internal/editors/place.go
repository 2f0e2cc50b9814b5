package editors

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Place is where to look. Nothing else is taken from the process.
type Place struct {
	Home, Cwd, GOOS string
	Env             []string
	// System is the root under which administrators' policies lie. If it is empty, none is read.
	System string
}

// Here is the place of this process.
func Here() (Place, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return Place{}, fmt.Errorf("cannot find the editors' files: %w", err)
	}
	cwd, err := os.Getwd()
	if err != nil {
		return Place{}, fmt.Errorf("cannot tell the current folder: %w", err)
	}
	system := os.Getenv("SystemDrive") + string(filepath.Separator)
	return Place{Home: home, Cwd: cwd, GOOS: runtime.GOOS, Env: os.Environ(), System: system}, nil
}

func (p Place) lookup(variable string) (string, bool) {
	for _, pair := range slices.Backward(p.Env) {
		name, value, _ := strings.Cut(pair, "=")
		if name == variable || p.GOOS == "windows" && strings.EqualFold(name, variable) {
			return value, true
		}
	}
	return "", false
}

// folder is what the variable names or, without it, a folder under the home.
func (p Place) folder(variable string, underHome ...string) string {
	if dir, _ := p.lookup(variable); dir != "" {
		return absolute(p.Cwd, dir)
	}
	return filepath.Join(p.Home, filepath.Join(underHome...))
}

// named is the path that the variable names, if it is set.
func (p Place) named(variable string) []string {
	if path, _ := p.lookup(variable); path != "" {
		return []string{absolute(p.Cwd, path)}
	}
	return nil
}

func under(dir string, names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// workbenches are the user folders of VS Code's builds.
func (p Place) workbenches() []string {
	return under(p.applications(), "Code/User", "Code - Insiders/User", "Code - OSS/User", "VSCodium/User")
}

func (p Place) xdg() string { return p.folder("XDG_CONFIG_HOME", ".config") }

func (p Place) applications() string {
	switch p.GOOS {
	case "darwin":
		return filepath.Join(p.Home, "Library/Application Support")
	case "windows":
		return p.folder("APPDATA", "AppData", "Roaming")
	}
	return p.xdg()
}

func absolute(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// inEach joins rest to each name in dir that has the prefix. Unlike a glob, it takes dir literally.
func inEach(dir, prefix, rest string) []string {
	var paths []string
	children, _ := os.ReadDir(dir) // most of these folders do not exist
	for _, child := range children {
		if strings.HasPrefix(child.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, child.Name(), rest))
		}
	}
	return paths
}
