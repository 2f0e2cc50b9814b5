package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// A server that a project declares never runs from the project's file. Once the user has approved it, it is copied
// into their config, kept to that project, and hardened like any other.

// Localize turns the name in a project's entry into that of the user's copy.
func Localize(h home.Dir, origin *control.Origin) {
	if !config.MayHave(h, "declared") {
		return
	}
	cfg, err := config.Load(h.Config())
	if err != nil {
		cfg, _ = config.InForce(h)
	}
	name := origin.Server
	if origin.Server = cfg.Local(name, string(origin.Cwd)); origin.Server != name && origin.Given != nil {
		origin.Given[origin.Server] = origin.Given[name]
	}
}

// joiner is a declared server, as it would be in the config.
type joiner struct {
	server  *config.Server
	missing []string // its secrets that the user has yet to give
}

// planJoin shows and returns the project's servers that are not in the config as they are declared. seen says that
// the user will have read that, or has named them.
func (r *Run) planJoin(cfg *config.Config, files team.View, taken []string, seen bool) (all []joiner) {
	stored, err := secrets.List(r.Home, cfg)
	for _, file := range files {
		if file.Problem != nil {
			r.fail("%v", file.Problem)
		}
		declared := cmp.Or(file.Now, new(config.Policy)).Declared
		for _, name := range slices.Sorted(maps.Keys(declared)) {
			was, digest := file.Taken(cfg, name), declared[name].Digest()
			if !r.picks(name) || was != nil && slices.Index(was.Declared.Approved, digest) == max(len(was.Declared.Approved)-1, 0) {
				continue
			}
			j := joiner{server: &config.Server{Name: name, Launch: declared[name].Launch}}
			j.server.Folders, j.server.Declared = []string{file.Folder()}, approving(was, name, file.Folder(), digest)
			if was != nil {
				j.server.Name = was.Name
			} else {
				j.server.Name = freeName(cfg, taken, name, file.Folder())
			}
			taken = append(taken, j.server.Name)
			lent := r.previewJoin(file, &j, was, stored)
			switch {
			case err != nil:
				r.fail("  %v", err)
			case r.ByAgent:
				r.fail("  It is left: only the user can approve it, by running this in a terminal of their own.")
			case lent && !seen:
				r.fail("  It is left, since it would get a stored secret unseen. To agree: mcpguard approve %s", name)
			default:
				all = append(all, j)
			}
			r.say(nil, "")
		}
	}
	return all
}

func approving(was *config.Server, name, folder, digest string) config.Declared {
	const remembered = 16
	earlier := slices.DeleteFunc(slices.Clone(cmp.Or(was, new(config.Server)).Declared.Approved),
		func(other string) bool { return other == digest })
	return config.Declared{Name: name, Folder: folder, Approved: append(earlier[max(len(earlier)-remembered, 0):], digest)}
}

func freeName(cfg *config.Config, taken []string, name, folder string) string {
	taken = append(slices.AppendSeq(slices.Clone(taken), maps.Keys(cfg.Servers)), cfg.Builtin.Name)
	base := slug(name, 40) + "-" + cmp.Or(slug(strings.ToLower(filepath.Base(folder)), 16), "project")
	for n := 1; slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(other, name) }); n++ {
		name = strings.TrimSuffix(fmt.Sprint(base, "-", n), "-1")
	}
	return name
}

// previewJoin shows all of a definition, and reports whether it names a secret that is stored already.
func (r *Run) previewJoin(file *team.File, j *joiner, was *config.Server, stored []secrets.Entry) (lent bool) {
	s := j.server
	r.say(desktop.Style.Bold, "%s, declared in %s", s.Name, r.short(file.Path))
	if was != nil {
		for _, line := range describeWhole(unhardened(was.Launch)) {
			r.say(desktop.Style.Bad, "  - %s", line)
		}
	}
	for _, line := range describeWhole(s.Launch) {
		r.say(desktop.Style.Good, "  + %s", line)
	}
	for _, name := range s.SecretNames() {
		at := slices.IndexFunc(stored, func(e secrets.Entry) bool { return e.Name == name && e.Source != secrets.SourceMissing })
		if at < 0 {
			j.missing = append(j.missing, name)
			r.say(nil, "  asks you for the secret %s", name)
			continue
		}
		lent = true
		r.say(desktop.Style.Warn, "  ! It gets your stored secret %s%s.", name,
			strings.TrimSuffix(", which is used by "+strings.Join(stored[at].UsedBy, ", "), ", which is used by "))
	}
	if !s.Remote() {
		r.say(desktop.Style.Warn, "  ! This runs on your machine. Skip it unless you trust whoever wrote that file.")
	}
	return lent
}

// describeWhole leaves out no launch key, since the user approves just what it shows.
func describeWhole(l config.Launch) []string {
	file, _ := config.Declare("", nil, &config.Server{Name: "x", Launch: l}) // it was read from such a file
	return slices.DeleteFunc(strings.Split(strings.ReplaceAll(string(file), "servers.x.", ""), "\n")[1:],
		func(line string) bool { return line == "" || line == "[servers.x]" })
}

// join asks for the servers' secrets, adds them and hardens them.
func (r *Run) join(ctx context.Context, all []joiner) {
	var names, given []string
	for _, j := range all {
		var err error
		for _, name := range j.missing {
			if err == nil && !slices.Contains(given, name) {
				err, given = r.askSecret(ctx, name), append(given, name)
			}
		}
		if failure := config.Put(ctx, r.Home.Config(), j.server); failure != nil {
			r.fail("%s: %v", j.server.Name, failure)
		} else if _ = note(r.Home, j.server.Name, Outcome{}); err != nil {
			r.fail("%s is added, but %v", j.server.Name, err)
		} else if r.say(desktop.Style.Good, "Added %s.", j.server.Name); !j.server.Remote() && !r.NoHarden {
			names = append(names, j.server.Name)
		}
	}
	if cfg, err := config.Load(r.Home.Config()); err == nil && names != nil {
		r.hardenAll(ctx, r.planTrials(ctx, cfg, names))
	}
}

func (r *Run) askSecret(ctx context.Context, name string) error {
	value, err := r.Secret(name)
	if err == nil {
		err = secrets.Set(ctx, r.Home, name, value, r.Out)
	}
	if err != nil {
		return fmt.Errorf("lacks its secret (%w). Run `mcpguard secret set %s`, then `mcpguard setup`", err, name)
	}
	return nil
}

// ApproveProject shows what a project's file gives up and declares, asks once, and accepts it.
func (r *Run) ApproveProject(ctx context.Context, file *team.File) error {
	cfg, err := config.Load(r.Home.Config())
	if err != nil {
		return err
	}
	if file.Problem != nil && file.Digest != "" && file.Now == nil {
		return file.Problem
	}
	sound := *file
	sound.Problem = nil // what is left of one, approval mends
	weakened, joiners := sound.Weakened(), r.planJoin(cfg, team.View{&sound}, nil, true)
	rules := len(r.Only) == 0 && (len(weakened) > 0 || file.Problem != nil)
	if rules {
		r.say(desktop.Style.Bold, "%s", r.short(file.Path))
		for _, line := range team.Diff(file) {
			r.say(map[bool]func(desktop.Style, string) string{true: desktop.Style.Bad, false: desktop.Style.Good}[line[0] == '-'],
				"  %s", line)
		}
		r.say(desktop.Style.Warn, "  ! This loosens: %s", cmp.Or(strings.Join(weakened, ", "), "what is not known"))
	} else if len(joiners) == 0 {
		r.say(nil, "%s has nothing that waits for you.", r.short(file.Path))
		return r.result()
	}
	lock, err := r.agreed("Approve this?")
	if lock == nil {
		return err
	}
	defer lock.Release()
	if rules {
		if err := team.Approve(ctx, r.Home, file); err != nil {
			return err
		}
		r.say(desktop.Style.Good, "Approved %s.", textutil.Count(len(weakened), "change"))
	}
	r.join(ctx, joiners)
	return cmp.Or(control.Reload(ctx, r.Home), r.result())
}
