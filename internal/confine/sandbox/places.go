package sandbox

import (
	"cmp"
	_ "embed" // the places
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

//go:embed places.toml
var placesText string

type placeLists struct {
	Closed, Sockets, Project, Git, Lent, Caches, SSH []string
	ReadOnly                                         []string `toml:"read_only"`
	Agents                                           map[string]agent
	Editors                                          map[string]string
}

var lists = sync.OnceValue(func() (l placeLists) {
	if err := toml.NewDecoder(strings.NewReader(placesText)).DisallowUnknownFields().Decode(&l); err != nil {
		panic(err) // the data is part of the build
	}
	return l
})

// Place is a file or folder that the fence closes or holds read-only. It need not exist.
type Place struct {
	Path   string
	Closed bool

	soft  bool // Landlock alone leaves it out: it would have to forbid every new file beside it
	lent  bool // as an empty folder, if it is missing
	never bool // nothing honest makes it, so it is deleted if it appears
}

// Places lists those of a user with this environment, who works in these folders.
func Places(env []string, folders ...string) (all []Place) {
	f := finderFor(env)
	add := func(kind Place, entries ...string) {
		for _, entry := range entries {
			kind.lent = slices.Contains(lists().Lent, entry)
			for _, kind.Path = range f.expand(entry) {
				all = append(all, kind)
			}
		}
	}
	add(Place{Closed: true}, lists().Closed...)
	add(Place{Closed: true, soft: true}, lists().Sockets...)
	add(Place{}, lists().ReadOnly...)
	user := proc.Getenv(env, "HOME")
	folders = slices.DeleteFunc(slices.Clone(folders), func(folder string) bool { return within(user, folder) })
	for _, bin := range filepath.SplitList(proc.Getenv(env, "PATH")) {
		// A project's own programs are its code, and change with it.
		if filepath.IsAbs(bin) && !within(user, bin) &&
			!slices.ContainsFunc(folders, func(folder string) bool { return within(bin, folder) }) {
			all = append(all, Place{Path: bin})
			if lib := filepath.Join(bin, "..", "lib"); filepath.Base(bin) == "bin" && filepath.Dir(lib) != user {
				all = append(all, Place{Path: lib})
			}
		}
	}
	for _, folder := range folders {
		all = append(all, f.inProject(folder)...)
	}
	return all
}

func (f finder) inProject(folder string) (all []Place) {
	root, gits := repository(folder)
	for _, project := range slices.Compact([]string{folder, cmp.Or(root, folder)}) {
		for _, name := range lists().Project {
			editor := lists().Editors[name]
			installed := editor != "" && slices.ContainsFunc(f.expand(editor), exists)
			all = append(all, Place{Path: filepath.Join(project, name), soft: true, lent: installed && root != ""})
		}
	}
	for _, git := range gits {
		if !isDir(git) {
			all = append(all, Place{Path: git, soft: true})
			continue
		}
		for _, name := range lists().Git {
			for _, path := range f.glob(git, name) {
				common := git == gits[len(gits)-1] // where commondir would lead git to another config
				all = append(all, Place{
					Path: path, soft: true, lent: common && name == "hooks", never: common && name == "commondir",
				})
			}
		}
	}
	return all
}

// repository finds the one that holds a folder. gits is its .git and, in a worktree, where that leads.
func repository(folder string) (root string, gits []string) {
	for below := ""; folder != below; below, folder = folder, filepath.Dir(folder) {
		git := filepath.Join(folder, ".git")
		if !exists(git) {
			continue
		}
		gits = []string{git}
		leads := func(from, text string) {
			if to := strings.TrimSpace(text); to != "" {
				if !filepath.IsAbs(to) {
					to = filepath.Join(from, to)
				}
				if exists(filepath.Join(to, "HEAD")) {
					git, gits = to, append(gits, to)
				}
			}
		}
		leads(folder, strings.TrimPrefix(head(git, 4096), "gitdir:"))
		leads(git, head(filepath.Join(git, "commondir"), 4096))
		return folder, gits
	}
	return "", nil
}

// finder turns the lists' entries into paths. It reads each folder once.
type finder struct {
	env      []string
	listings map[string][]os.DirEntry
}

func finderFor(env []string) finder { return finder{env, map[string][]os.DirEntry{}} }

// expand returns the paths of an entry. A variable may hold several, or the address of a socket.
func (f finder) expand(entry string) (paths []string) {
	env := f.env
	first, rest, _ := strings.Cut(entry, "/")
	bases := []string{"/"}
	if first == "~" {
		bases = []string{proc.Getenv(env, "HOME")}
		if name, in := strings.CutPrefix(rest, ".config/"); in {
			paths = f.expand("$XDG_CONFIG_HOME/" + name)
		}
	} else if name, variable := strings.CutPrefix(first, "$"); variable {
		value := strings.TrimPrefix(proc.Getenv(env, name), "unix://")
		if address, bus := strings.CutPrefix(value, "unix:path="); bus {
			value, _, _ = strings.Cut(address, ",")
		}
		bases = filepath.SplitList(value)
	}
	for _, base := range bases {
		// A variable that names the home folder, or /tmp, must not close all of it.
		wide := rest == "" && (within(proc.Getenv(env, "HOME"), base) || within("/tmp", base) || within(base, "/dev"))
		if filepath.IsAbs(base) && !wide {
			paths = append(paths, f.glob(base, rest)...)
		}
	}
	return paths
}

// glob takes base literally. A pattern gives what is there, and its stem, which may come later.
func (f finder) glob(base, pattern string) (paths []string) {
	if stem := strings.TrimSuffix(pattern, "*"); !strings.ContainsAny(stem, "*[") && !strings.HasSuffix(stem, "/") {
		paths = []string{filepath.Join(base, stem)}
	}
	wild := strings.IndexAny(pattern, "*[")
	if wild < 0 {
		return paths
	}
	start := strings.LastIndexByte(pattern[:wild], '/') + 1
	base = filepath.Join(base, pattern[:start])
	name, rest, _ := strings.Cut(pattern[start:], "/")
	if _, listed := f.listings[base]; !listed {
		f.listings[base], _ = os.ReadDir(base)
	}
	for _, entry := range f.listings[base] {
		if matches, _ := filepath.Match(name, entry.Name()); matches {
			paths = append(paths, filepath.Join(base, entry.Name(), rest))
		}
	}
	return paths
}

// reservedNames are the patterns of what a new entry of the home folder must not be called.
func reservedNames() (patterns []string) {
	for _, entry := range slices.Concat(lists().Closed, lists().Sockets, lists().ReadOnly) {
		if rest, inHome := strings.CutPrefix(entry, "~/"); inHome {
			name, _, _ := strings.Cut(rest, "/")
			patterns = append(patterns, name)
		}
	}
	return patterns
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name)
		return matches
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}
