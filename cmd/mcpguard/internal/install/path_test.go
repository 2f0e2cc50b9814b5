//go:build unix

package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Under the name mcpguard, the test binary prints its stable path.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "mcpguard" {
		path, err := StablePath()
		if err != nil {
			path = err.Error()
		}
		fmt.Print(path)
		os.Exit(0)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o700)) //nolint:gosec // most are programs
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func TestStablePath(t *testing.T) {
	const keg, stowed = "b$1 w/Cellar/mcpguard/1.0/bin/mcpguard", "stow/1.0/mcpguard"
	brew := map[string]string{"b$1 w/bin/mcpguard": keg, "b$1 w/opt/mcpguard": "b$1 w/Cellar/mcpguard/1.0"}
	stow := map[string]string{"bin/mcpguard": stowed}
	self, err := os.Executable()
	must(t, err)
	program := read(t, self)
	for name, c := range map[string]struct {
		binary       string
		links        map[string]string
		called, path string // called is the binary if empty
		want         string // empty for a refusal
	}{
		"plain file":            {binary: "go/bin/mcpguard", path: "go/bin", want: "go/bin/mcpguard"},
		"Homebrew by its link":  {binary: keg, links: brew, called: "b$1 w/bin/mcpguard", want: "b$1 w/opt/mcpguard/bin/mcpguard"},
		"Homebrew by its keg":   {binary: keg, links: brew, want: "b$1 w/opt/mcpguard/bin/mcpguard"},
		"Cellar apart from opt": {binary: keg, links: map[string]string{"bin/mcpguard": keg}, path: "bin", want: "bin/mcpguard"},
		"called by a link":      {binary: stowed, links: stow, called: "bin/mcpguard", want: "bin/mcpguard"},
		"a link on PATH":        {binary: stowed, links: stow, path: "bin", want: "bin/mcpguard"},
		"a linked folder":       {binary: stowed, links: map[string]string{"current": "stow/1.0"}, path: "current", want: "current/mcpguard"},
		"a link beats a linked home": {
			binary: stowed, links: map[string]string{"bin/mcpguard": stowed, "home": "stow"},
			called: "home/1.0/mcpguard", path: "bin", want: "bin/mcpguard",
		},
		"another program on PATH": {binary: stowed, links: map[string]string{"bin/mcpguard": "other"}, path: "bin", want: stowed},
		"go run":                  {binary: "go-build123/b001/exe/mcpguard"},
		"go run, cached":          {binary: "cache/ab/" + strings.Repeat("ab", 32) + "-d/mcpguard"},
		"a folder named go-build": {binary: "go-build/mcpguard", want: "go-build/mcpguard"},
	} {
		t.Run(name, func(t *testing.T) {
			root, err := filepath.EvalSymlinks(t.TempDir())
			must(t, err)
			write(t, filepath.Join(root, c.binary), program)
			write(t, filepath.Join(root, "other"), "#!/bin/sh\n")
			for link, target := range c.links {
				must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, link)), 0o700))
				must(t, os.Symlink(filepath.Join(root, target), filepath.Join(root, link)))
			}
			if c.called == "" {
				c.called = c.binary
			}
			cmd := exec.Command("./" + c.called)
			cmd.Dir, cmd.Env = root, []string{"PATH=" + filepath.Join(root, c.path)}
			got, err := cmd.Output()
			must(t, err)
			if c.want == "" && !strings.Contains(string(got), "`go install") || c.want != "" && string(got) != filepath.Join(root, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
