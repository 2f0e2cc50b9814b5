package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const uvLock = "pylock.toml"

type uv struct{ *draft }

func (u uv) today() (seed, error) {
	user := u.getenv("HOME")
	tools := cmp.Or(u.getenv("UV_TOOL_DIR"),
		filepath.Join(cmp.Or(u.getenv("XDG_DATA_HOME"), filepath.Join(user, ".local", "share")), "uv", "tools"))
	cache := cmp.Or(u.getenv("UV_CACHE_DIR"),
		filepath.Join(cmp.Or(u.getenv("XDG_CACHE_HOME"), filepath.Join(user, ".cache")), "uv"))
	version := "*"
	if u.Asked.Exact {
		version = u.Asked.Wanted
	} else if u.Asked.Wanted != "" {
		return seed{}, nil // only uv can tell what a range allows
	}
	module := strings.ReplaceAll(u.Asked.Name, "-", "_")
	record := filepath.Join("lib", "*", "site-packages", module+"-"+version+".dist-info")
	boxed := filepath.Join(string(u.home), "sandbox", "cache", u.server, "*", "uv")
	own := cmp.Or(newest(filepath.Join(tools, u.Asked.Name, record)),
		newest(filepath.Join(cache, "archive-*", "*", record)))
	found := cmp.Or(own, newest(filepath.Join(boxed, "archive-*", "*", record)))
	var s seed
	if found == "" {
		return s, nil
	}
	entries, _ := os.ReadDir(filepath.Dir(found))
	for _, entry := range entries {
		if parts := distInfo().FindStringSubmatch(entry.Name()); parts != nil {
			s.contents = append(s.contents, packages.Content{Name: packages.PythonName(parts[1]), Version: parts[2]})
			if entry.Name() == filepath.Base(found) {
				s.version = parts[2]
			}
		}
	}
	if own != "" { // in a sandbox's cache, the server could have aimed the link at any program
		s.python, _ = filepath.EvalSymlinks(filepath.Join(own, "../../../../bin/python"))
	}
	return s, nil
}

var distInfo = textutil.LazyRegexp(`^(\w[\w.]*)-(\d[\w.!+]*)\.dist-info$`)

// run has uv download if no build is allowed. A build needs the index too, and gets it with no login.
func (u uv) run(ctx context.Context, args ...string) ([]byte, error) {
	program, err := proc.LookPath(filepath.Join(filepath.Dir(u.runner), "uv"), u.cwd, u.env)
	if err != nil {
		return nil, err
	}
	s := step{words: append([]string{program, "--quiet", "--no-python-downloads"}, args...), kind: download}
	if args[0] == "pip" && u.Scripts {
		s.kind = build
	} else if args[0] == "pip" {
		s.words = append(s.words, "--no-build")
	}
	for _, name := range []string{"UV_INDEX_STRATEGY", "UV_PRERELEASE"} {
		if value := u.getenv(name); value != "" {
			s.env = append(s.env, name+"="+value)
		}
	}
	return u.draft.run(ctx, s)
}

func (u uv) python() string { return filepath.Join(u.tree(), u.Bin, "python") }

// venv makes the tree an empty virtual environment, unless it is one.
func (u uv) venv(ctx context.Context) error {
	if u.Bin != "" {
		return nil
	}
	args := []string{"venv", "--relocatable", "--no-project", "--allow-existing", "."}
	if python := cmp.Or(cmp.Or(u.Runtime...), u.Asked.Python, u.getenv("UV_PYTHON")); python != "" {
		args = append(args, "--python", python)
	}
	if _, err := u.run(ctx, args...); err != nil {
		return err
	}
	u.Bin = "bin"
	if runtime.GOOS == "windows" {
		u.Bin = "Scripts"
	}
	settings, _ := disk.Head(filepath.Join(u.tree(), "pyvenv.cfg"), 1<<16)
	parts := pythonHome().FindSubmatch(settings)
	if parts == nil {
		return errors.New("uv's virtual environment names no Python")
	}
	base, err := os.Readlink(u.python())
	if err != nil {
		base = filepath.Join(string(parts[1]), "python.exe")
	}
	u.Runtime = []string{base}
	return nil
}

var pythonHome = textutil.LazyRegexp(`(?m)^home = (.*\S)`)

// resolve returns the lock file for a package.
func (u uv) resolve(ctx context.Context, spec packages.Spec, options ...string) ([]byte, error) {
	if err := u.venv(ctx); err != nil {
		return nil, err
	}
	wanted := strings.Join(append([]string{spec.String()}, spec.With...), "\n")
	if err := disk.Write(filepath.Join(u.tree(), "wanted.txt"), []byte(wanted)); err != nil {
		return nil, err
	}
	return u.run(ctx, append([]string{"pip", "compile", "wanted.txt", "--python", u.python(), "--format", uvLock,
		"--no-header", "--refresh-package", spec.Name}, options...)...)
}

func (u uv) install(ctx context.Context, g goal) error {
	if _, err := os.Stat(g.seed.python); err == nil {
		u.Runtime = []string{g.seed.python}
	}
	var kept []byte
	for _, c := range g.seed.contents {
		kept = fmt.Appendf(kept, "%s==%s\n", c.Name, c.Version)
	}
	if err := disk.Write(filepath.Join(u.tree(), "kept.txt"), kept); err != nil {
		return err
	}
	ripeOnly := []string{"--exclude-newer", u.cutoff()}
	if own := u.getenv("UV_EXCLUDE_NEWER"); own != "" {
		ripeOnly[1] = own
	}
	tries := [][]string{ripeOnly} // from the most cautious
	if kept != nil {
		tries = [][]string{{"--constraints", "kept.txt"}, ripeOnly}
	}
	if g.anyAge {
		itself := g.spec.Name + "=" + time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
		tries = append(tries, append(slices.Clone(ripeOnly), "--exclude-newer-package", itself), nil)
	}
	var lock []byte
	var err error
	for _, options := range tries {
		lock, err = u.resolve(ctx, g.spec, options...)
		if err == nil || !unripe().MatchString(err.Error()) {
			break
		}
	}
	if err != nil {
		return err
	}
	contents, top, err := parsePyLock(lock, g.spec.Name)
	if err != nil {
		return err
	}
	u.note(contents)
	u.Release, u.Released = top.Version, top.released()
	if g.dry {
		return nil
	}
	if err := disk.Write(filepath.Join(u.tree(), uvLock), lock); err != nil {
		return err
	}
	_, err = u.run(ctx, "pip", "install", "--python", u.python(), "--requirements", uvLock, "--link-mode", "copy",
		"--require-hashes")
	u.Scripts = u.Scripts && slices.ContainsFunc(contents, hasScripts)
	u.live = true // uv starts the tree's Python, which from now on runs the packages' .pth files
	// A lock file's addresses may be signed, and so as good as a login.
	return cmp.Or(err, os.Rename(filepath.Join(u.tree(), uvLock), filepath.Join(u.Folder, uvLock)))
}

type pyPackage struct {
	Name, Version string
	Sdist         pyFile
	Wheels        []pyFile
}

type pyFile struct {
	Uploaded time.Time `toml:"upload-time"`
}

func (p pyPackage) released() time.Time { return append(p.Wheels, p.Sdist)[0].Uploaded }

func parsePyLock(text []byte, name string) (contents []packages.Content, top pyPackage, err error) {
	var lock struct{ Packages []pyPackage }
	if err := toml.Unmarshal(text, &lock); err != nil {
		return nil, top, fmt.Errorf("cannot read uv's lock file: %w", err)
	}
	for _, p := range lock.Packages {
		if !distInfo().MatchString(strings.ReplaceAll(p.Name, "-", "_") + "-" + p.Version + ".dist-info") {
			return nil, top, fmt.Errorf("its dependency %q does not come from an index", p.Name)
		}
		contents = append(contents, packages.Content{Name: p.Name, Version: p.Version, Scripts: len(p.Wheels) == 0})
		if p.Name == name {
			top = p
		}
	}
	if top.Version == "" {
		return nil, top, errors.New("uv's lock file lacks the package")
	}
	return contents, top, nil
}

func (u uv) finish(ctx context.Context) error {
	// The server cannot write bytecode. With -S no .pth file runs, and a file that does not compile is no fault.
	_, _ = u.draft.run(ctx, step{kind: compile, words: []string{
		u.Runtime[0], "-I", "-S", "-m", "compileall", "-qq", "--invalidation-mode", "unchecked-hash", "lib",
	}})
	program, _ := proc.LookPath(filepath.Join(u.tree(), u.Bin, u.Asked.Program), u.tree(), u.env)
	words, err := u.choose(program)
	if len(words) > 0 { // uv starts a script that can be moved with lines that both sh and Python read
		start, _ := disk.Head(program, 256)
		u.Script = strings.Contains(string(start), "'''exec'")
	}
	return err
}

func (u uv) releases(ctx context.Context, spec packages.Spec) (newest string, dates map[string]time.Time) {
	lock, _ := u.resolve(ctx, spec, "--no-deps")
	_, top, _ := parsePyLock(lock, spec.Name) // what it does not say is shown as unknown
	return top.Version, map[string]time.Time{top.Version: top.released()}
}
