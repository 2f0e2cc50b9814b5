//go:build unix

package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
)

// world is a throw-away folder with a user, who has a project open. In its texts, % is that folder.
type world struct {
	*testing.T
	root string
	home home.Dir
	env  []string
}

func newWorld(t *testing.T) *world {
	root, err := os.MkdirTemp("", "box") // short, for the sockets
	must(t, err)
	t.Cleanup(func() { remove(root) })
	root, err = filepath.EvalSymlinks(root)
	must(t, err)
	w := &world{T: t, root: root, home: home.Dir(root + "/user/.mcpguard"), env: []string{"HOME=" + root + "/user", "PATH=/usr/bin:/bin"}}
	w.create("user/.mcpguard/config.toml", "user/.ssh/key", "user/project/file")
	return w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) fill(text string) string { return strings.ReplaceAll(text, "%", w.root) }

// create makes files: "PATH", "PATH -> TARGET" for a link, or "PATH: TEXT" for one that can be run.
func (w *world) create(files ...string) {
	for _, file := range files {
		path, target, link := strings.Cut(w.fill(file), " -> ")
		path, text, program := strings.Cut(path, ": ")
		path = filepath.Join(w.root, path)
		must(w, os.MkdirAll(filepath.Dir(path), 0o700))
		_ = os.Remove(path)
		if link {
			must(w, os.Symlink(target, path))
		} else {
			must(w, os.WriteFile(path, []byte(text+"\n"), map[bool]os.FileMode{false: 0o600, true: 0o700}[program]))
		}
	}
}

func (w *world) plan(command []string, sandbox config.Sandbox) (*Box, config.Filled, error) {
	fillAll := func(texts []string) (all []string) {
		for _, text := range texts {
			all = append(all, w.fill(text))
		}
		return all
	}
	command, sandbox.Read, sandbox.Write = fillAll(command), fillAll(sandbox.Read), fillAll(sandbox.Write)
	server := &config.Server{Name: "s", Launch: config.Launch{Command: command[0], Sandbox: &sandbox}}
	for _, arg := range command[1:] {
		server.Args = append(server.Args, config.Literal(arg))
	}
	filled, err := server.Fill(config.Slots{Cwd: w.root + "/user/project", Env: fillAll(w.env)})
	must(w, err)
	box, err := New(w.home, server, filled, fillAll(w.env))
	if err == nil {
		w.Cleanup(box.Close)
	}
	return box, filled, err
}

func (w *world) fails(err error, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), w.fill(part)) {
			w.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
