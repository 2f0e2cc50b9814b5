package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// needs is what a server's runtime takes, beyond the config's grants. A server may be able to rewrite
// its own program, so whatever is found from that is granted only if it is a program or its libraries.
type needs struct {
	paths, hosts, env []string
	proxy, unproxied  string // npm's own settings, which stay outside
	systemTrust       bool   // it has the system check certificates

	filled  config.Filled
	session []string // the editor's environment, and then the server's
}

func runtimeOf(program string, filled config.Filled, session []string, cache string) needs {
	n := needs{filled: filled, session: session}
	n.program(program)
	n.program(filled.Runtime)
	if len(filled.Code) > 0 { // a locked package, which needs no registry and none of the project's code
		return n
	}
	switch name := filepath.Base(program); name {
	case "npx", "npm":
		n.packages(filled.Dir)
		n.npm(program, cache)
	case "uvx", "uv":
		n.companion(filepath.Join(filepath.Dir(program), "uv"), "uv")
		if file, err := filepath.EvalSymlinks(program); err == nil {
			n.companion(filepath.Join(filepath.Dir(file), "uv"), "uv")
		}
		if python, err := proc.LookPath("python3", filled.Dir, filled.Env); err == nil {
			n.companion(python, "python")
		}
		n.uv(cache)
		if name == "uvx" || filled.Downloads { // without namespaces, it would stop at the settings that it cannot read
			n.env = append(n.env, "UV_NO_CONFIG=1")
		}
	default:
		n.script()
	}
	return n
}

func (n *needs) command(name string) {
	if path, err := proc.LookPath(name, n.filled.Dir, n.filled.Env); err == nil {
		n.program(path)
	}
}

// companion adds a program that the command may start, if it is no link to something else.
func (n *needs) companion(path, kind string) {
	if file, err := filepath.EvalSymlinks(path); err == nil && strings.HasPrefix(filepath.Base(file), kind) {
		n.program(path)
	}
}

// program adds an executable, its installation and its interpreter.
func (n *needs) program(path string) {
	file, err := filepath.EvalSymlinks(path)
	if err != nil || slices.Contains(n.paths, path) {
		return
	}
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	n.paths = append(n.paths, path)
	n.installation(filepath.Dir(path))
	n.installation(filepath.Dir(file))
	if strings.Contains(file, "/node_modules/") && len(n.filled.Code) == 0 {
		n.packages(filepath.Dir(file))
	}
	line, _, _ := strings.Cut(head(file, 256), "\n")
	line, script := strings.CutPrefix(line, "#!")
	words := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return word == "-S" })
	if script && len(words) > 1 && words[0] == "/usr/bin/env" {
		n.command(words[1])
	} else if script && len(words) > 0 {
		n.command(words[0])
	}
}

// installation adds what belongs to a folder of programs. Never its whole parent: that may be ~/.local.
func (n *needs) installation(bin string) {
	prefix := filepath.Dir(bin)
	switch filepath.Base(bin) {
	case "shims": // pyenv and its likes
		n.named(prefix, "shims", "libexec", "versions", "version", "plugins", "pyenv.d")
	case "bin":
		n.named(prefix, "lib", "lib64", "libexec")
		if _, err := os.Stat(filepath.Join(prefix, "conda-meta")); err == nil {
			n.named(prefix, "ssl")
		}
		if _, err := os.Stat(filepath.Join(prefix, "pyvenv.cfg")); err == nil {
			n.named(prefix, "pyvenv.cfg", "bin")
			n.companion(filepath.Join(bin, "python"), "python")
		}
	}
}

// named adds entries of a folder. A link must lead to another of them, or to installed packages.
func (n *needs) named(folder string, names ...string) {
	resolved, _ := filepath.EvalSymlinks(folder)
	for _, name := range names {
		path := filepath.Join(folder, name)
		target, err := filepath.EvalSymlinks(path)
		if err == nil && slices.Contains(names, filepath.Base(target)) &&
			(filepath.Dir(target) == resolved || name == "node_modules") {
			n.paths = append(n.paths, path)
		}
	}
}

// packages adds what Node looks for from a folder upwards.
func (n *needs) packages(folder string) {
	for below := ""; folder != below; below, folder = folder, filepath.Dir(folder) {
		n.named(folder, "node_modules")
		n.named(folder, "package.json")
	}
}

// script adds the file that an interpreter is to run.
func (n *needs) script() {
	at := slices.IndexFunc(n.filled.Args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if at < 0 {
		return
	}
	path := n.filled.Args[at]
	if !filepath.IsAbs(path) {
		path = filepath.Join(n.filled.Dir, path)
	}
	// Not through a link, which could lead to any file.
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	switch filepath.Ext(path) {
	case ".js", ".mjs", ".cjs", ".ts", ".mts":
		n.packages(filepath.Dir(path))
		fallthrough
	case ".py", ".rb", ".sh", ".jar":
		n.paths = append(n.paths, path)
	}
}

// head is the start of a regular file, or nothing.
func head(path string, size int) string {
	text, _ := disk.Head(path, size)
	return string(text)
}
