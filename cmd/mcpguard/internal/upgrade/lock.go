// Package upgrade installs the trees that locked servers run from, and moves a server on to a newer one.
// npm and uv resolve and download; this package confines them, and keeps what they made.
package upgrade

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// ripe is how old a release must be to be taken unasked. Most malicious ones are withdrawn sooner.
const ripe = 3 * 24 * time.Hour

// Request is one server to lock.
type Request struct {
	Home   home.Dir
	Server *config.Server
	Origin *control.Origin // the folder and environment that it is started from
	// Scripts lets install scripts and builds from source run, in a sandbox of their own. Without it, a Python
	// package that has no wheel is an error.
	Scripts bool
}

// Lockable reports whether a server is a registry's package, started by npx or uvx.
func Lockable(server *config.Server) bool {
	_, err := packages.Parse(server)
	return err == nil
}

// Lock installs the version of a server's package that the user runs today, and returns the id for its locked
// key. A tree that it has already stays if it still serves. Several calls may run at once.
func Lock(ctx context.Context, r Request) (id string, err error) {
	if l, err := packages.Find(r.Home, r.Server); r.Server.Locked != "" && err == nil &&
		(!r.Scripts || l.Scripts || !slices.ContainsFunc(l.Contents, hasScripts)) {
		return l.ID(), nil
	}
	d, err := newDraft(ctx, r)
	if err != nil {
		return "", err
	}
	defer d.discard()
	if err := d.begin(); err != nil {
		return "", err
	}
	var today seed
	if old, unread := packages.Read(r.Home, r.Server.Locked); unread == nil && old.Serves(d.Asked) {
		today, d.Previous, d.Scripts = seedOf(old), old.Previous, d.Scripts || old.Scripts
	} else if today, err = d.tool.today(); err != nil {
		return "", err
	}
	want := d.Asked
	if today.version != "" {
		want = want.At(today.version)
	}
	if err := d.tool.install(ctx, goal{spec: want, seed: today, anyAge: true}); err != nil {
		return "", err
	}
	return d.commit(ctx)
}

// Cached is the version of a server's package that its runner has here, if it is known. It reads no secret.
func Cached(ctx context.Context, h home.Dir, name string) string {
	cfg, cfgErr := config.Load(h.Config())
	here, err := connect.Here(name, "review", nil)
	if cfgErr != nil || err != nil || cfg.Servers[name] == nil {
		return ""
	}
	bare := &config.Server{Name: name, Launch: config.Launch{Command: cfg.Servers[name].Command}}
	bare.Args = slices.DeleteFunc(slices.Clone(cfg.Servers[name].Args), config.HasReference)
	d, err := newDraft(ctx, Request{Home: h, Server: bare, Origin: here})
	if err != nil {
		return ""
	}
	today, _ := d.tool.today()
	return today.version
}

func hasScripts(c packages.Content) bool { return c.Scripts }

// tool is npm or uv, at work on a draft.
type tool interface {
	// today finds the copy that the runner has used, if there is one.
	today() (seed, error)
	// install fills the draft's tree and manifest.
	install(context.Context, goal) error
	// finish does what must not see a login or the shared cache.
	finish(context.Context) error
	// releases gives the newest version that spec allows, whatever its age, and the dates that are known.
	releases(ctx context.Context, spec packages.Spec) (newest string, dates map[string]time.Time)
}

// goal is what to install.
type goal struct {
	spec   packages.Spec
	seed   seed
	anyAge bool // a young release will do, if no older one does
	dry    bool // only resolve
}

// seed is an installed copy, whose versions are kept wherever they fit.
type seed struct {
	version  string
	lockFile string // npm's
	python   string
	contents []packages.Content
}

func seedOf(m *packages.Manifest) seed {
	return seed{m.Release, filepath.Join(m.Folder, npmLock), m.Runtime[0], m.Contents}
}

// draft is a tree in the making. Its folder starts with a dot, and gets its id only when it is whole.
type draft struct {
	packages.Manifest
	home       home.Dir
	server, id string
	tool       tool
	cwd        string
	env        []string // the session's, with the server's own settings
	runner     string   // npx or uvx
	live       bool     // a step may now run a package's code, so none may get a login
}

func newDraft(ctx context.Context, r Request) (*draft, error) {
	spec, err := packages.Parse(r.Server)
	if err != nil {
		return nil, err
	}
	filled, err := settingsOf(ctx, r, spec)
	if err != nil {
		return nil, err
	}
	d := &draft{home: r.Home, server: r.Server.Name, cwd: filled.Dir, env: filled.Env}
	d.runner, err = proc.LookPath(filled.Command, d.cwd, d.env)
	if err != nil {
		return nil, err
	}
	d.id = path.Base(spec.Name) + "-" + strings.ToLower(rand.Text()[:10])
	d.Asked, d.Scripts, d.Folder = spec, r.Scripts, filepath.Join(packages.Store(r.Home), "."+d.id)
	d.Path = strings.Join(slices.DeleteFunc(filepath.SplitList(d.getenv("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder)
	}), string(os.PathListSeparator))
	d.tool = uv{d}
	if spec.Tool == packages.NPM {
		d.tool = npm{d}
	}
	return d, nil
}

func (d *draft) begin() error {
	if err := hold(d.home, d.id); err != nil {
		return err
	}
	return os.MkdirAll(d.tree(), 0o700)
}

// settingsOf fills what a package manager needs of a server's definition. The only secrets that it reads are
// those in npm's and uv's own variables.
func settingsOf(ctx context.Context, r Request, spec packages.Spec) (config.Filled, error) {
	part := &config.Server{Name: r.Server.Name, Launch: config.Launch{
		Command: spec.Runner, Cwd: r.Server.Cwd, Env: map[string]string{},
	}}
	for name, value := range r.Server.Env {
		upper := strings.ToUpper(name)
		if !config.HasReference(value) || strings.HasPrefix(upper, "NPM_") || strings.HasPrefix(upper, "UV_") ||
			upper == "PATH" {
			part.Env[name] = value
		}
	}
	maps.Copy(part.Env, spec.Settings)
	env, args := r.Origin.Env.Strings(), r.Origin.Args.Strings()
	return part.Fill(config.Slots{
		Cwd: string(r.Origin.Cwd), Env: env, Args: args[:min(len(args), part.ArgSlots())],
		Secret: func(name string) (string, error) {
			cfg, err := config.Load(r.Home.Config())
			if err != nil {
				return "", err
			}
			return secrets.Read(ctx, r.Home, cfg, name, env)
		},
	})
}

func (d *draft) tree() string              { return packages.Tree(d.Folder) }
func (d *draft) getenv(name string) string { return proc.Getenv(d.env, name) }
func (d *draft) cutoff() string            { return time.Now().Add(-ripe).UTC().Format(time.RFC3339) }

// note takes in the packages that a tool has resolved.
func (d *draft) note(contents []packages.Content) {
	slices.SortFunc(contents, func(a, b packages.Content) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version))
	})
	d.Contents = slices.Compact(contents)
}

// choose makes a file of the tree its program, and returns the words of its #! line.
func (d *draft) choose(file string) ([]string, error) {
	tree, _ := disk.Resolve(d.tree())
	file, err := filepath.EvalSymlinks(file)
	if err == nil {
		d.Program, err = filepath.Rel(tree, file)
	}
	if err != nil || !filepath.IsLocal(d.Program) {
		return nil, fmt.Errorf("%s has no program %s", d.Asked.At(d.Release), cmp.Or(d.Asked.Program, "of its own"))
	}
	start, err := disk.Head(file, 256)
	line, _, _ := strings.Cut(string(start), "\n")
	if line, script := strings.CutPrefix(line, "#!"); script {
		return strings.Fields(line), nil
	}
	return nil, err
}
