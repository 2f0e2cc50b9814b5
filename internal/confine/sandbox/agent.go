package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

type agent struct{ Names, State, Runs, Hosts, Base []string }

// Agent is a whole agent that is to run behind the fence. Its paths are absolute.
type Agent struct {
	Command            []string
	Dir                string
	Env                []string
	Read, Write, Hosts []string // as the user adds them
	Door               string   // the socket by which it reaches its servers
}

// known goes by the command's first words, so that `npx @openai/codex` counts too.
func (a Agent) known() agent {
	for _, word := range a.Command[:min(len(a.Command), 3)] {
		name, _, _ := strings.Cut(filepath.Base(word), "@")
		for _, known := range lists().Agents {
			if slices.Contains(known.Names, name) {
				return known
			}
		}
	}
	return agent{}
}

// Project is the agent's repository, or else its folder.
func (a Agent) Project() string {
	if root, _ := repository(a.Dir); root != "" && !within(proc.Getenv(a.Env, "HOME"), root) {
		return root
	}
	return a.Dir
}

func (a Agent) paths(entries []string) (paths []string) {
	f := finderFor(a.Env)
	for _, entry := range entries {
		if name, inProject := strings.CutPrefix(entry, "./"); inProject {
			paths = append(paths, f.glob(a.Project(), name)...)
		} else {
			paths = append(paths, f.expand(entry)...)
		}
	}
	return paths
}

// Runs lists the agent's own settings and folders that it runs code from. They need not exist.
func (a Agent) Runs() []string { return a.paths(a.known().Runs) }

// Writable lists what the agent may write, but for its temporary folder.
func (a Agent) Writable() []string {
	_, gits := repository(a.Project())
	// The agent can write a .git file where there was none, so only git's own word for a worktree counts.
	if len(gits) != 3 || filepath.Clean(strings.TrimSpace(head(filepath.Join(gits[1], "gitdir"), 4096))) != gits[0] ||
		filepath.Join(gits[2], "worktrees") != filepath.Dir(gits[1]) {
		gits = nil
	}
	return slices.DeleteFunc(slices.Concat([]string{a.Project()}, a.Write, gits[min(2, len(gits)):],
		a.paths(a.known().State), a.paths(lists().Caches)), func(path string) bool {
		// What it has made in its project, it must not be able to aim at another place.
		_, err := os.Readlink(path)
		return !isDir(path) && !isFile(path) || err == nil && path != a.Project() && within(path, a.Project())
	})
}

// prepare makes the folders of the agent's state, and returns the files that it may add to the home folder.
func (a Agent) prepare() (files []string) {
	folders := []string{"~/.cache"}
	if _, err := proc.LookPath("go", a.Dir, a.Env); err == nil && proc.Getenv(a.Env, "GOPATH") == "" {
		folders = append(folders, "~/go/pkg")
	}
	for _, entry := range a.known().State {
		if file, isFile := strings.CutSuffix(entry, "*"); isFile {
			files = append(files, strings.TrimPrefix(file, "~/"))
		} else if !strings.HasPrefix(entry, "./") {
			folders = append(folders, entry)
		}
	}
	for _, folder := range a.paths(folders) {
		_ = os.MkdirAll(folder, 0o700)
	}
	return files
}

// hosts is empty for the whole network.
func (a Agent) hosts() []string {
	if len(a.Hosts) == 0 {
		return nil
	}
	var n needs
	for _, variable := range a.known().Base {
		if address := proc.Getenv(a.Env, variable); address != "" {
			n.registry(address)
		}
	}
	return slices.Concat(a.Hosts, a.known().Hosts, n.hosts)
}

// NewAgent plans the walls of an agent. Unlike a server, it can write only what is opened to it.
func NewAgent(ctx context.Context, h home.Dir, a Agent) (*Box, error) {
	user := proc.Getenv(a.Env, "HOME")
	if here, _ := follow(a.Dir); !filepath.IsAbs(user) {
		return nil, errors.New("HOME is not set, so the places to close cannot be found; set it")
	} else if own, _ := follow(user); within(own.end, here.end) {
		return nil, errors.New("this folder holds your whole home folder; start the agent in a project")
	}
	program, err := proc.LookPath(a.Command[0], a.Dir, a.Env)
	if err != nil {
		return nil, err
	}
	files := a.prepare()
	b := &Box{folders: newFolders(h, &config.Server{Name: ".agent"}), Hosts: a.hosts(), online: len(a.Hosts) == 0}
	if err := b.create(); err != nil {
		return nil, fmt.Errorf("cannot make the agent's private folders: %w", err)
	}
	for _, entry := range a.known().State {
		if name, inProject := strings.CutPrefix(entry, "./"); inProject {
			b.lend(filepath.Join(a.Project(), name))
		}
	}
	b.needs = needs{filled: config.Filled{Dir: a.Dir, Env: a.Env}, session: a.Env}
	b.needs.program(program)
	err = b.wallIn(h, a, files)
	if err == nil && !byMounts { // a mount that fails says so itself
		err = b.probe(ctx)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Box) wallIn(h home.Dir, a Agent, files []string) (err error) {
	missing := func(path string) bool { _, err := os.Stat(path); return err != nil }
	filled := b.needs.filled
	filled.Read, filled.Write = append(slices.DeleteFunc(a.paths(lists().SSH), missing), a.Read...), a.Writable()
	if !byMounts {
		filled.Write = append(filled.Write, slices.DeleteFunc([]string{"/tmp", proc.Getenv(a.Env, "TMPDIR")}, missing)...)
	}
	var openings []opening
	b.view, openings, err = newView(h, filled, b.needs.paths, true)
	if err != nil {
		return err
	}
	b.Kept, b.Grants = true, []grant{{Path: "/"}}
	if !byMounts {
		b.insert(grant{Path: "/dev", Write: true})
	}
	if err := b.fence(placesFor(h, a.Env, append([]string{b.Dir}, a.Write...)), openings); err != nil {
		return err
	}
	b.own(a.Door, false)
	b.Doors = filepath.Dir(a.Door)
	if err := errors.Join(b.finish(proc.Getenv(a.Env, "HOME"), files), b.withoutLogins()); err != nil || !byMounts {
		return err
	}
	b.Shadow.Throwaway = true
	b.settings = append(b.settings, "TMPDIR=/tmp")
	return errors.Join(b.ownSSHSettings(), b.privateTmp(a, openings))
}

// withoutLogins gives npm the user's settings less their logins, and a cache that nothing outside runs code from.
func (b *Box) withoutLogins() error {
	var kept []byte
	for line := range strings.Lines(head(cmp.Or(b.needs.getenv("npm_config_userconfig"),
		b.needs.getenv("NPM_CONFIG_USERCONFIG"), filepath.Join(b.needs.getenv("HOME"), ".npmrc")), settingsBytes)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		key = strings.TrimSpace(key)
		address, err := url.Parse(strings.Trim(value, ` "'`))
		if err == nil && address.User == nil && address.RawQuery == "" && key != "" && !strings.ContainsAny(key, "/_#;") &&
			!slices.Contains([]string{"key", "cert", "otp", "password", "token", "cache"}, key) {
			kept = append(kept, line...)
		}
	}
	file := filepath.Join(b.trust(), "npmrc")
	b.settings = append(b.settings, "npm_config_userconfig="+file, "npm_config_cache="+filepath.Join(b.cache, "npm"))
	return os.WriteFile(file, kept, 0o600)
}

// ownSSHSettings copies the files that ssh includes. In a user namespace root's seem to be nobody's, and ssh stops.
func (b *Box) ownSSHSettings() error {
	included, err := follow(filepath.Join(etc, "ssh", "ssh_config.d"))
	if err != nil {
		return nil //nolint:nilerr // there are none
	}
	copies := filepath.Join(b.trust(), "ssh")
	errs := []error{os.Mkdir(copies, 0o700)}
	for _, path := range children(included.end) {
		errs = append(errs, os.WriteFile(filepath.Join(copies, filepath.Base(path)), []byte(head(path, settingsBytes)), 0o600))
	}
	b.set(grant{Path: included.end, Source: copies})
	return errors.Join(errs...)
}

// privateTmp puts the agent's temporary folder at /tmp, with a way to what it has been given in the real one.
func (b *Box) privateTmp(a Agent, openings []opening) error {
	tmp, err := follow("/tmp")
	if err != nil || b.covers(tmp.end, true) {
		return err
	}
	self, _ := os.Executable()
	for _, path := range append(filepath.SplitList(proc.Getenv(a.Env, "PATH")), self) {
		if r, err := follow(path); err == nil && filepath.IsAbs(path) {
			openings = append(openings, opening{route: r})
		}
	}
	var errs []error
	point := func(path string) string {
		point := b.temp() + strings.TrimPrefix(path, tmp.end)
		errs = append(errs, os.MkdirAll(filepath.Dir(point), 0o700))
		return point
	}
	inTmp := func(path string) bool {
		above, _ := b.at(filepath.Dir(path))
		return strings.HasPrefix(path, tmp.end+"/") && above.Path == "/"
	}
	for _, o := range openings {
		if at, _ := b.at(o.end); at.Path == "/" && inTmp(o.end) {
			b.insert(grant{Path: o.end})
		}
		for link, target := range o.links {
			if inTmp(link) {
				_ = os.Symlink(target, point(link)) // several ways may have it
			}
		}
	}
	for _, g := range b.Grants {
		if inTmp(g.Path) && isDir(g.Path) {
			errs = append(errs, os.MkdirAll(point(g.Path), 0o700))
		} else if inTmp(g.Path) {
			errs = append(errs, os.WriteFile(point(g.Path), nil, 0o600))
		}
	}
	b.Later = slices.DeleteFunc(b.Later, func(g grant) bool { return inTmp(g.Path) })
	b.set(grant{Path: tmp.end, Write: true, Source: b.temp()})
	return errors.Join(errs...)
}
