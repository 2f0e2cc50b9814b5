package packages

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Locked is a server whose tree is there, and is the one that its command line asks for.
type Locked struct {
	*Manifest
	server  *config.Server
	args    int
	runtime string
}

// Find checks a server that has a locked key. Its error names the fix.
func Find(h home.Dir, server *config.Server) (*Locked, error) {
	fail := func(err error) (*Locked, error) {
		return nil, fmt.Errorf("%w; run `mcpguard harden %s`", err, server.Name)
	}
	m, err := Read(h, server.Locked)
	if err != nil {
		return fail(err)
	}
	s, err := Parse(server)
	if err != nil || !m.Serves(s) {
		return fail(fmt.Errorf("its command has been edited since it was locked to %s", m.Asked.At(m.Release)))
	}
	at := slices.IndexFunc(m.Runtime, exists)
	if at < 0 {
		return fail(fmt.Errorf("it was locked with %s, which is gone", m.Runtime[0]))
	}
	if !exists(filepath.Join(Tree(m.Folder), m.Program)) {
		return fail(fmt.Errorf("the program in its locked package %s is missing", m.Folder))
	}
	return &Locked{m, server, s.Args, m.Runtime[at]}, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// loaders start the names of the variables that have a runtime, or a shell below it, load other code.
const loaders = "NODE_OPTIONS NODE_PATH NODE_COMPILE_CACHE PYTHON __PYVENV VIRTUAL_ENV LD_ DYLD_ GCONV_PATH " +
	"OPENSSL_CONF OPENSSL_MODULES OPENSSL_ENGINES BASH_ENV BASH_FUNC_"

// Launch puts the tree's program in the runner's place. Only the config can have it load other code.
// A nil Locked changes nothing.
func (l *Locked) Launch(filled config.Filled) config.Filled {
	if l == nil {
		return filled
	}
	tree, path, runtime := Tree(l.Folder), l.Path, l.runtime
	if _, own := l.server.Env["PATH"]; own || l.server.Sandbox != nil && l.server.Sandbox.Fixed["PATH"] != "" {
		path = proc.Getenv(filled.Env, "PATH")
	}
	folders := []string{filepath.Join(tree, l.Bin), filepath.Dir(runtime), path}
	if l.Asked.Tool == UV { // the tree is a virtual environment, which its own link to Python finds
		runtime, folders = filepath.Join(tree, l.Bin, "python"), slices.Delete(folders, 1, 2)
	}
	words := append([]string{filepath.Join(tree, l.Program)}, filled.Args[len(filled.Args)-l.args:]...)
	if l.Script {
		words = slices.Concat([]string{runtime}, l.Flags, words)
	}
	filled.Command, filled.Args, filled.Code, filled.Runtime = words[0], words[1:], []string{tree}, l.runtime
	filled.Env = slices.DeleteFunc(slices.Clone(filled.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, own := l.server.Env[name]
		return strings.EqualFold(name, "PATH") || !own && slices.ContainsFunc(strings.Fields(loaders),
			func(start string) bool { return strings.HasPrefix(strings.ToUpper(name), start) })
	})
	filled.Env = append(filled.Env, "PATH="+strings.Join(folders, string(os.PathListSeparator)))
	return filled
}
