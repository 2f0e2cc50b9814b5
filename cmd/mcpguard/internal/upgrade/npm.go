package upgrade

import (
	"cmp"
	"context"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const npmLock = "package-lock.json"

type npm struct{ *draft }

// npmPackage is a package.json, or an entry of a lock file.
type npmPackage struct {
	Name, Version, Resolved, Integrity string
	HasInstallScript, InBundle         bool
	Bin                                json.RawMessage
}

func readJSON[T any](file string) (value T, err error) {
	text, err := readList(file, file)
	if err == nil {
		err = json.Unmarshal(disk.Text(text), &value)
	}
	return value, err
}

func (n npm) today() (seed, error) {
	s := n.Asked
	var modules []string
	for below, folder := "", n.cwd; folder != below; below, folder = folder, filepath.Dir(folder) {
		modules = append(modules, filepath.Join(folder, "node_modules"))
	}
	if err := n.checkRegistry(modules); err != nil {
		return seed{}, err
	}
	prefix := cmp.Or(n.getenv("npm_config_prefix"), n.getenv("NPM_CONFIG_PREFIX"), filepath.Join(n.runner, "../.."))
	modules = append(modules, filepath.Join(prefix, "lib", "node_modules"),
		filepath.Join(n.getenv("APPDATA"), "npm", "node_modules"))
	if s.Written[0] != s.Name { // npx takes whatever is nearby only for a bare name
		modules = nil
	}
	for _, folder := range slices.DeleteFunc(modules, func(folder string) bool { return !filepath.IsAbs(folder) }) {
		bin := filepath.Join(folder, ".bin", s.Name)
		if filepath.Dir(folder) == filepath.Join(prefix, "lib") {
			bin = filepath.Join(prefix, "bin", s.Name)
		}
		// Where the name means something else, the user's registry may have a stranger's package of that name.
		own, err := filepath.EvalSymlinks(filepath.Join(folder, s.Name))
		if _, unlinked := os.Readlink(bin); err != nil && unlinked == nil && s.Program == "" {
			return seed{}, fmt.Errorf("npx runs %s, which is not of a package of that name; name the package", bin)
		} else if err == nil && !strings.Contains(own, "node_modules") {
			return seed{}, fmt.Errorf("npx runs it from %s, and not from a registry", own)
		}
		if p, _ := readJSON[npmPackage](filepath.Join(own, "package.json")); err == nil && s.At(p.Version).Exact {
			return seed{version: p.Version}, nil
		}
	}
	cache := cmp.Or(n.getenv("npm_config_cache"), n.getenv("NPM_CONFIG_CACHE"), filepath.Join(n.getenv("HOME"), ".npm"))
	if local := n.getenv("LOCALAPPDATA"); local != "" {
		cache = filepath.Join(local, "npm-cache")
	}
	// npx names a copy by the packages as they were written. A sandbox has a cache of its own.
	digest := sha512.Sum512([]byte(strings.Join(slices.Sorted(slices.Values(s.Written)), "\n")))
	copies := filepath.Join("_npx", fmt.Sprintf("%x", digest[:8]), npmLock)
	lock := newest(filepath.Join(cache, copies))
	p, _ := readJSON[npmPackage](filepath.Join(lock, "..", "node_modules", s.Name, "package.json"))
	if lock == "" || !s.At(p.Version).Exact {
		lock = newest(filepath.Join(string(n.home), "sandbox", "cache", n.server, "*", "npm", copies))
		p, _ = readJSON[npmPackage](filepath.Join(lock, "..", "node_modules", s.Name, "package.json"))
		lock = "" // a server could have written any address in it
	}
	if !s.At(p.Version).Exact || s.Exact && p.Version != s.Wanted {
		return seed{}, nil
	}
	return seed{version: p.Version, lockFile: lock}, nil
}

// newest is the file that matches a pattern and was changed last.
func newest(patterns ...string) (file string) {
	var changed time.Time
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		for _, match := range matches {
			if info, err := os.Stat(match); err == nil && info.ModTime().After(changed) {
				file, changed = match, info.ModTime()
			}
		}
	}
	return file
}

// checkRegistry refuses a package whose registry only a project sets, since another may have a stranger's.
func (n npm) checkRegistry(modules []string) error {
	scope, _, _ := strings.Cut(n.Asked.Name, "/")
	user := n.userSettings()
	for _, folder := range modules {
		settings, _ := disk.Head(filepath.Join(folder, "..", ".npmrc"), 1<<20)
		for line := range strings.Lines(string(settings)) {
			key, _, _ := strings.Cut(line, "=")
			if key = strings.TrimSpace(key); (key == "registry" || key == scope+":registry") &&
				!strings.Contains(string(user), strings.TrimSpace(line)) {
				return fmt.Errorf("its registry is set in %s, which is a project's; copy that line to your own .npmrc",
					filepath.Join(folder, "..", ".npmrc"))
			}
		}
	}
	return nil
}

func (n npm) userSettings() []byte {
	text, _ := disk.Head(cmp.Or(n.getenv("npm_config_userconfig"), filepath.Join(n.getenv("HOME"), ".npmrc")), 1<<20)
	return text
}

// findNode looks past a version manager's shim, which would choose by the folder, and fail in a sandbox.
func (n npm) findNode(ctx context.Context) error {
	if n.Runtime != nil {
		return nil
	}
	env, _ := new(config.Server).SplitEnvironment(n.env)
	found, err := proc.LookPath("node", n.cwd, env)
	if err != nil {
		found, err = proc.LookPath(filepath.Join(filepath.Dir(n.runner), "node"), n.cwd, env)
	}
	if err != nil {
		return err
	}
	file, _ := filepath.EvalSymlinks(found)
	if start, _ := disk.Head(file, 2); packages.Program(file) == "node" && string(start) != "#!" {
		n.Runtime = slices.Compact([]string{file, found})
		return nil
	}
	cmd := proc.Command(ctx, found, "--print", "process.execPath")
	cmd.Dir, cmd.Env = n.cwd, env
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s does not run: %w", found, err)
	}
	n.Runtime = []string{strings.TrimSpace(string(out))}
	return nil
}

func (n npm) run(ctx context.Context, kind stepKind, args ...string) ([]byte, error) {
	if err := n.findNode(ctx); err != nil {
		return nil, err
	}
	program, err := proc.LookPath("npm", n.cwd, append(slices.Clone(n.env),
		"PATH="+filepath.Dir(n.Runtime[0])+string(os.PathListSeparator)+filepath.Dir(n.runner)))
	if err != nil {
		return nil, err
	}
	s := step{kind: kind, words: slices.Concat([]string{program}, args, []string{
		"--prefix", n.tree(), "--no-global", "--no-audit", "--no-fund", "--bin-links", "--loglevel=error",
		"--fetch-retries=1", "--fetch-retry-mintimeout=1000", "--logs-max=0",
	})}
	if kind == download { // a dependency from git is built even with scripts off, by an npm that inherits these
		none := filepath.Join(n.scratch(), "none")
		s.env = []string{"npm_config_ignore_scripts=true", "npm_config_git=" + none, "npm_config_script_shell=" + none,
			"npm_config_allow_git=none"}
	} else { // npm's own list of packages that may run scripts is a project's, and the sandbox stands in for it
		s.env = []string{"npm_config_dangerously_allow_all_scripts=true"}
	}
	return n.draft.run(ctx, s)
}

func (n npm) install(ctx context.Context, g goal) error {
	if lock, err := readList(g.seed.lockFile, "its lock file"); err == nil {
		if err := disk.Write(filepath.Join(n.tree(), npmLock), lock); err != nil {
			return err
		}
	}
	if err := disk.Write(filepath.Join(n.tree(), "package.json"), []byte("{}")); err != nil {
		return err
	}
	specs := append([]string{g.spec.String()}, g.spec.With...)
	err := n.add(ctx, specs, g.dry, n.ripeOnly()...)
	if err != nil && g.anyAge && unripe().MatchString(err.Error()) {
		if g.seed.lockFile == "" {
			n.addRipeDependencies(ctx, g.spec)
		}
		err = n.add(ctx, specs, g.dry)
	}
	if err != nil {
		return err
	}
	return n.read(g.dry)
}

func (n npm) add(ctx context.Context, specs []string, dry bool, options ...string) error {
	_, err := n.run(ctx, download, slices.Concat([]string{
		"install", "--save", "--package-lock", "--lockfile-version=3", "--prefer-online",
		fmt.Sprint("--package-lock-only=", dry),
	}, options, specs)...)
	return err
}

// addRipeDependencies holds a young release's dependencies to the rule, since npm keeps what it has resolved.
// It leaves out those that came out with the release.
func (n npm) addRipeDependencies(ctx context.Context, spec packages.Spec) {
	var needs map[string]string
	out, _ := n.run(ctx, download, "view", "--json", spec.String(), "dependencies")
	_ = json.Unmarshal(out, &needs)
	var specs []string
	for name, versions := range needs {
		if !strings.HasPrefix(name, "-") && !strings.ContainsAny(versions, ":/") {
			specs = append(specs, name+"@"+versions)
		}
	}
	for count := 0; len(specs) > 0 && len(specs) != count; {
		count = len(specs)
		if err := n.add(ctx, specs, true, n.ripeOnly()...); err != nil {
			specs = slices.DeleteFunc(specs, func(spec string) bool { return strings.Contains(err.Error(), " "+spec) })
		}
	}
}

// ripeOnly is the option for the three-day rule, unless the user has a rule of their own.
func (n npm) ripeOnly() []string {
	if ownRule().Match(n.userSettings()) {
		return nil
	}
	return []string{"--before=" + n.cutoff()}
}

var ownRule = textutil.LazyRegexp(`(?m)^\s*(before|min-release-age)\s*=`)

// read takes in the lock file, and keeps a copy where no script can change it.
func (n npm) read(dry bool) error {
	text, err := readList(filepath.Join(n.tree(), npmLock), "npm's lock file")
	if err != nil {
		return err
	}
	top, contents, err := parseNPMLock(text, n.Asked.Name)
	if err != nil {
		return err
	}
	n.note(contents)
	n.Release, n.Bin = top.Version, filepath.Join("node_modules", ".bin")
	n.Scripts = n.Scripts && slices.ContainsFunc(contents, hasScripts)
	if dry {
		return nil
	}
	return disk.Write(filepath.Join(n.Folder, npmLock), text)
}

func parseNPMLock(text []byte, name string) (top npmPackage, contents []packages.Content, err error) {
	var lock struct{ Packages map[string]npmPackage }
	if err := json.Unmarshal(text, &lock); err != nil {
		return top, nil, fmt.Errorf("cannot read npm's lock file: %w", err)
	}
	for place, p := range lock.Packages {
		at := strings.LastIndex(place, "node_modules/")
		if at < 0 {
			continue
		}
		p.Name = cmp.Or(p.Name, place[at+len("node_modules/"):])
		if !p.InBundle && (p.Integrity == "" || strings.HasPrefix(p.Resolved, "git")) {
			return top, nil, fmt.Errorf("its dependency %q does not come from a registry with a hash", p.Name)
		}
		contents = append(contents, packages.Content{Name: p.Name, Version: p.Version, Scripts: p.HasInstallScript})
	}
	top = lock.Packages["node_modules/"+name]
	if !(packages.Spec{Tool: packages.NPM}).At(top.Version).Exact {
		return top, nil, errors.New("npm's lock file lacks the package; use npm 7 or newer")
	}
	return top, contents, nil
}

func (n npm) finish(ctx context.Context) error {
	if n.Scripts {
		if _, err := n.run(ctx, script, "rebuild"); err != nil {
			return fmt.Errorf("its install scripts could not run: %w", err)
		}
	}
	words, err := n.choose(n.program())
	if at := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "node" }); at >= 0 {
		// Node would also look for a missing module in the caller's home.
		n.Script, n.Flags = true, append(words[at+1:], "--no-global-search-paths")
	}
	return err
}

// program is the file that npx would run: the one that is named, the only one, or the package's namesake.
func (n npm) program() string {
	lock, _ := readJSON[struct{ Packages map[string]npmPackage }](filepath.Join(n.Folder, npmLock))
	places := []string{"node_modules/" + n.Asked.Name}
	if n.Asked.Program != "" {
		places = append(places, slices.Sorted(maps.Keys(lock.Packages))...)
	}
	for _, place := range places {
		var bin map[string]string
		_ = json.Unmarshal(lock.Packages[place].Bin, &bin)
		file := bin[cmp.Or(n.Asked.Program, path.Base(n.Asked.Name))]
		if files := slices.Compact(slices.Sorted(maps.Values(bin))); len(files) == 1 && n.Asked.Program == "" {
			file = files[0]
		}
		if file != "" {
			return filepath.Join(n.tree(), place, file)
		}
	}
	return ""
}

func (n npm) releases(ctx context.Context, spec packages.Spec) (newest string, dates map[string]time.Time) {
	var view struct {
		Tags map[string]string `json:"dist-tags"`
		Time map[string]json.RawMessage
	}
	out, _ := n.run(ctx, download, "view", "--json", spec.Name, "dist-tags", "time", "name")
	_ = json.Unmarshal(out, &view) // what it does not say is shown as unknown
	dates = map[string]time.Time{}
	for version, text := range view.Time {
		var date time.Time
		_ = date.UnmarshalJSON(text)
		dates[version] = date
	}
	return view.Tags[cmp.Or(spec.Wanted, "latest")], dates
}
