package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// view is the part of the file system that a server gets. No path in it leads through a link.
type view struct {
	Grants []grant           // a folder comes before what is in it
	Links  map[string]string // those on the way to a grant, with their targets
	Dir    string            // the server's folder, which need not be granted
	Home   string            // mcpguard's

	Fenced bool    // it starts from everything
	Kept   bool    // the fence's places are taken out of it
	Later  []grant // walls around what does not exist yet
	Shadow shadow
	Doors  string // the folder of an agent's socket, which it may list
}

type grant struct {
	Path   string
	Source string // what is mounted there, if not the path itself
	Write  bool
	Hidden bool // not a grant, but a hole in the one above it
	Link   bool // the link itself, which then cannot be replaced
	Wall   bool // it is one of the fence's places
	Soft   bool // and Landlock alone leaves it out
	Never  bool // and is deleted if it appears
}

// route is how the system gets to a path.
type route struct {
	end     string
	folders []string // with the end
	links   map[string]string
}

func follow(path string) (r route, err error) {
	r.links = map[string]string{}
	r.end, err = disk.Follow(path, func(step, target string, err error) error {
		if target != "" {
			r.links[step] = target
		} else if err == nil {
			r.folders = append(r.folders, step)
		}
		return err
	})
	return r, err
}

// routes remembers the ways to folders, since hundreds of places lie in a few.
type routes map[string]route

// to is follow, less the error: what does not exist has its end as it is written.
func (known routes) to(path string) route {
	r, found := known[path]
	if parent := filepath.Dir(path); !found && parent != path {
		r = known.to(parent)
		there := r.end == "/" || slices.Contains(r.folders, r.end)
		r.end = filepath.Join(r.end, filepath.Base(path))
		if there {
			if info, err := os.Lstat(r.end); err == nil && info.Mode().Type() == fs.ModeSymlink {
				r, _ = follow(path)
			} else if err == nil {
				r.folders = append(slices.Clip(r.folders), r.end)
			}
		}
	} else if !found {
		r.end = path
	}
	known[path] = r
	return r
}

// newView grants what the config names, and what the runtime needs if that is there.
func newView(h home.Dir, filled config.Filled, needed []string, fenced bool) (view, []opening, error) {
	dir, err := follow(filled.Dir)
	if err != nil {
		return view{}, nil, fmt.Errorf("its folder %s does not exist; create it, or change the server's cwd",
			filled.Dir)
	}
	own, err := follow(string(h))
	if err != nil {
		return view{}, nil, err
	}
	v := view{Links: dir.links, Dir: dir.end, Home: own.end, Fenced: fenced}
	if fenced {
		v.insert(grant{Path: "/", Write: true})
	}
	user, _ := follow(proc.Getenv(filled.Env, "HOME"))
	var untrusted []string // where the server, or the author of a project, can put a link
	if !within(user.end, dir.end) {
		untrusted = append(untrusted, dir.end)
	}
	for _, path := range filled.Write {
		if r, err := follow(path); err == nil {
			untrusted = append(untrusted, r.end)
		}
	}
	var openings []opening
	for i, path := range slices.Concat(filled.Write, filled.Read) {
		r, err := follow(path)
		if errors.Is(err, fs.ErrNotExist) {
			return view{}, nil, fmt.Errorf("its sandbox grants %s, which does not exist; create it, or take it out "+
				"of the config", path)
		}
		if err == nil {
			err = v.check(r, untrusted)
		}
		if err != nil {
			return view{}, nil, fmt.Errorf("its sandbox cannot grant %s: %w", path, err)
		}
		v.add(r, i < len(filled.Write))
		openings = append(openings, opening{
			route: r, write: i < len(filled.Write), chosen: slices.Contains(filled.Chosen, path),
		})
	}
	for _, path := range slices.Concat(systemPaths(runtime.GOOS), needed) {
		if r, err := follow(path); err == nil && v.check(r, nil) == nil && !within(user.end, r.end) {
			v.add(r, false)
			openings = append(openings, opening{route: r, needed: true})
		}
	}
	return v, openings, nil
}

func (v *view) check(r route, untrusted []string) error {
	switch {
	case within(r.end, v.Home):
		return errors.New("it is in mcpguard's home; keep the server's files elsewhere")
	case filepath.Dir(r.end) == r.end || r.end == "/dev" || within(r.end, "/proc"):
		return errors.New("that would open other processes to the server; name the folders that it needs")
	}
	for link := range r.links {
		if slices.ContainsFunc(untrusted, func(folder string) bool { return within(link, folder) }) {
			return fmt.Errorf("%s is a link, which the server or a project may have made; if you mean %s, write that "+
				"in the config", link, r.end)
		}
	}
	return nil
}

func (v *view) add(r route, write bool) {
	for link, target := range r.links {
		v.Links[link] = target
	}
	if !v.covers(r.end, write) {
		v.Grants = slices.DeleteFunc(v.Grants, func(g grant) bool {
			return within(g.Path, r.end) && (write || !g.Write)
		})
		v.insert(grant{Path: r.end, Write: write})
	}
}

// own grants one of the server's folders in mcpguard's home.
func (v *view) own(path string, write bool) {
	r, _ := follow(path) // just made
	for link, target := range r.links {
		v.Links[link] = target
	}
	v.insert(grant{Path: r.end, Write: write})
}

func (v *view) find(path string) (int, bool) {
	return slices.BinarySearchFunc(v.Grants, fold(path), func(g grant, path string) int {
		return strings.Compare(fold(g.Path), path)
	})
}

func (v *view) insert(g grant) {
	if at, found := v.find(g.Path); !found {
		v.Grants = slices.Insert(v.Grants, at, g)
	}
}

// set is insert, in the place of any grant of the same path.
func (v *view) set(g grant) {
	v.insert(g)
	at, _ := v.find(g.Path)
	v.Grants[at] = g
}

// at returns the innermost grant that holds a path. What none holds is hidden.
func (v *view) at(path string) (grant, bool) {
	for below := ""; path != below; below, path = path, filepath.Dir(path) {
		if at, found := v.find(path); found {
			return v.Grants[at], !v.Grants[at].Hidden
		}
	}
	return grant{}, false
}

func (v *view) covers(path string, write bool) bool {
	g, shown := v.at(path)
	return shown && (g.Write || !write)
}

// protect keeps the server from reading mcpguard's home, and from putting another in its place.
func (v *view) protect(h home.Dir) error {
	own, _ := follow(string(h))
	routes := []route{own}
	for _, path := range children(own.end) {
		if r, _ := follow(path); !within(r.end, own.end) {
			if v.covers(r.end, false) ||
				slices.ContainsFunc(v.Grants, func(g grant) bool { return within(g.Path, r.end) }) {
				return fmt.Errorf("its sandbox would expose %s, which is a link to %s; grant folders that do not "+
					"hold that", path, r.end)
			}
			routes = append(routes, r)
		}
	}
	for _, r := range routes {
		for link := range r.links {
			if !within(link, own.end) && v.covers(link, true) {
				return fmt.Errorf("its sandbox could replace the link %s, which leads to mcpguard's files; take the "+
					"folder that holds it out of write", link)
			}
		}
		for _, folder := range r.folders {
			if !within(folder, own.end) && v.covers(folder, true) {
				v.insert(grant{Path: folder, Write: true}) // a grant of its own cannot be renamed
			}
		}
	}
	if v.covers(own.end, false) {
		v.insert(grant{Path: own.end, Hidden: true})
	}
	return nil
}

// fold ignores case where the file system does, as a rule.
func fold(path string) string {
	if runtime.GOOS == "darwin" {
		return strings.ToLower(path)
	}
	return path
}

// within compares whole components, as written.
func within(path, folder string) bool {
	rest, under := strings.CutPrefix(fold(filepath.Clean(path)), fold(filepath.Clean(folder)))
	return under && (rest == "" || os.IsPathSeparator(rest[0]) || folder == "/")
}

// systemPaths holds programs, libraries and settings, and nothing of the user's.
func systemPaths(goos string) []string {
	if goos == "darwin" {
		// Not all of /System: the data volume, with every home, is mounted under it.
		return append(strings.Fields(`/usr/bin /usr/sbin /usr/lib /usr/libexec /usr/share /bin /sbin /etc
			/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Frameworks
			/Library/Java /Library/Developer/CommandLineTools /Applications/Xcode.app /var/db/timezone /var/db/dyld
			/var/select /nix/store`), installed("/opt/homebrew", "/usr/local", "/opt/local")...)
	}
	return append(strings.Fields(`/usr /bin /sbin /lib /lib32 /lib64 /etc /nix/store /gnu/store /run/current-system/sw
		/snap /sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage /var/lib/ca-certificates`),
		installed("/home/linuxbrew/.linuxbrew")...)
}

// installed is what Homebrew and MacPorts put under a prefix, but for var, which has the user's databases.
func installed(prefixes ...string) (paths []string) {
	const folders = "bin sbin lib libexec include share etc opt Cellar Caskroom Frameworks Homebrew Library"
	for _, prefix := range prefixes {
		for name := range strings.FieldsSeq(folders) {
			paths = append(paths, prefix+"/"+name)
		}
	}
	return paths
}
