package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/team"
)

// declaration is a server that a project's entry runs, as its teammates are to get it.
type declaration struct {
	path            string // of the project's file
	local, portable *config.Server
}

// declarations are those that the projects' files lack, or have as the user's copy was before. Only an entry that setup
// wrapped counts, or a clone could have any of the user's servers written into it.
func (r *Run) declarations(j *journal) (all []declaration) {
	cfg, err := config.Load(r.Home.Config())
	if err != nil || !r.Project {
		return nil
	}
	for _, file := range editors.Find(r.Place) {
		for _, entry := range file.Entries {
			name, _ := entry.Connects()
			folder, _ := filepath.EvalSymlinks(file.Project)
			local := cfg.Servers[cfg.Local(name, folder)]
			if file.Project == "" || local == nil || !r.picks(entry.Name) ||
				j.find(spotOf(file, entry)) < 0 && local.Declared.Folder != folder {
				continue
			}
			d := declaration{filepath.Join(folder, team.FileName), local, r.portable(name, local, entry, folder)}
			text, _ := disk.Head(d.path, limits.PolicyBytes+1)
			policy, _ := config.ParsePolicy(d.path, text, false) // declare reports that
			there := cmp.Or(policy, new(config.Policy)).Declared[name]
			known := there == nil || slices.Contains(local.Declared.Approved, there.Digest())
			if known && (there == nil || there.Digest() != d.portable.Digest()) &&
				!slices.ContainsFunc(all, func(o declaration) bool { return o.path == d.path && o.local == local }) {
				all = append(all, d)
			}
		}
	}
	return all
}

// portable has the locked version in its arguments, and no path of this machine that another would spell otherwise.
func (r *Run) portable(name string, local *config.Server, entry *editors.Entry, project string) *config.Server {
	l := local.Launch
	l.Locked, l.Args, l.Env = "", slices.Clone(l.Args), maps.Clone(l.Env)
	if spec, err := packages.Parse(local); err == nil && local.Locked != "" {
		pinned := spec.At(packages.Of(r.Home, local).Version).String()
		if at := slices.IndexFunc(l.Args, func(arg string) bool {
			return arg == spec.Written[0] || strings.HasSuffix(arg, "="+spec.Written[0])
		}); at >= 0 {
			l.Args[at] = strings.TrimSuffix(l.Args[at], spec.Written[0]) + pinned
		}
	}
	anywhere := func(text, here, home string) string {
		for _, place := range [][2]string{{project, here}, {r.Place.Home, home}} {
			if rest, under := strings.CutPrefix(text, place[0]); under && (rest == "" || os.IsPathSeparator(rest[0])) {
				return place[1] + filepath.ToSlash(rest)
			}
		}
		return text
	}
	each := func(texts []string, home string) []string {
		texts = slices.Clone(texts)
		for i, text := range texts {
			texts[i] = anywhere(text, "${cwd}", home)
		}
		return texts
	}
	l.Command, l.Cwd, l.Args = anywhere(l.Command, ".", "~"), anywhere(l.Cwd, "${cwd}", "~"), each(l.Args, homeReference())
	for key, value := range l.Env {
		l.Env[key] = anywhere(value, "${cwd}", homeReference())
	}
	if l.Sandbox != nil {
		walls := *l.Sandbox
		walls.Fixed, walls.Partial, walls.Read, walls.Write = nil, false, each(walls.Read, "~"), each(walls.Write, "~")
		// On a teammate's machine, nothing else vouches for what the entry sets.
		walls.PassEnv = slices.Compact(slices.Sorted(slices.Values(
			slices.Concat(walls.PassEnv, slices.Collect(maps.Keys(entry.Env)), entry.PassVariables))))
		l.Sandbox = &walls
	}
	return &config.Server{Name: name, Launch: l}
}

func (r *Run) declare(ctx context.Context, j *journal) {
	for _, d := range r.declarations(j) {
		err := team.Shareable(d.portable)
		if err == nil { // first, so that its own author is never asked to approve it
			local := *d.local
			local.Declared = approving(d.local, d.portable.Name, filepath.Dir(d.path), d.portable.Digest())
			err = config.Put(ctx, r.Home.Config(), &local)
		}
		if err == nil {
			err = editProject(d.path, d.portable)
		}
		if err != nil {
			r.fail("%s is not declared for your team: %v", d.portable.Name, err)
		} else {
			r.say(desktop.Style.Good, "Declared %s in %s. Commit that file: a teammate then runs `mcpguard setup`.",
				d.portable.Name, r.short(d.path))
		}
	}
}

// undeclare takes a server out of the project's file, once the last of the project's entries has its own command back.
func (r *Run) undeclare(j *journal, done record) error {
	cfg, err := config.Load(r.Home.Config())
	if err != nil || cfg.Servers[done.Server] == nil || done.Project == "" {
		return err
	}
	d := cfg.Servers[done.Server].Declared
	if d.Name == "" || slices.ContainsFunc(j.Wrapped, func(other record) bool {
		return other.Server == done.Server && other.Project == done.Project && other.spot != done.spot
	}) {
		return nil
	}
	file := team.Here(r.Home, d.Folder).Declaring(d.Name)
	if file == nil || slices.Contains(file.Waiting(cfg), d.Name) { // another's by now
		return nil
	}
	return editProject(file.Path, &config.Server{Name: d.Name})
}

func editProject(path string, server *config.Server) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() { // a clone's link may lead anywhere
		return fmt.Errorf("%s is not a regular file; move it away", path)
	}
	old, err := disk.Head(path, limits.PolicyBytes+1)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, err := config.Declare(path, old, server)
	switch {
	case err != nil:
		return err
	case strings.TrimSpace(string(text)) == strings.TrimSpace(config.Blank):
		return os.Remove(path)
	case old == nil:
		if err := disk.Write(path, text); err != nil {
			return err
		}
		return os.Chmod(path, 0o644) //nolint:gosec // it is to be shared, and holds no secret
	}
	return disk.Write(path, text)
}
