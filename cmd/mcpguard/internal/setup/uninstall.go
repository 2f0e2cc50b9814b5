package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/install"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// Uninstall gives every editor its servers back. Only then does it remove the rest, but for the servers' data.
func (r *Run) Uninstall(ctx context.Context) error {
	cfg, err := config.Load(r.Home.Config())
	if err != nil {
		return err
	}
	j, err := loadJournal(r.Home)
	if err != nil {
		return err
	}
	hooks := r.hooked()
	byHand, err := r.previewUninstall(cfg, j)
	if err != nil {
		return err
	}
	lock, err := r.agreed("Put the secrets back in the editors' files, in plain text, and delete the rest?")
	if lock == nil {
		return err
	}
	r.removeHooks(ctx, j, hooks)
	for _, done := range slices.Backward(j.Wrapped) {
		if _, err := r.restore(ctx, j, done); err != nil {
			r.fail("%q in %s: %v", done.Name, r.short(done.Path), err)
		}
	}
	for _, u := range byHand {
		if err := r.writeOut(ctx, cfg, u); err != nil {
			r.fail("%s: %v", r.where(u), err)
		}
	}
	lock.Release()
	if r.incomplete {
		r.say(nil, "Nothing was deleted. Run this again when that is mended.")
		return ErrIncomplete
	}
	return r.erase(ctx, cfg)
}

// previewUninstall returns the entries that run mcpguard and have no undo record.
func (r *Run) previewUninstall(cfg *config.Config, j *journal) (byHand []*use, err error) {
	unused := maps.Clone(cfg.Servers)
	for _, done := range j.Wrapped {
		r.say(nil, "Gets its entry back: %q in %s, %s", done.Name, done.Editor, r.short(done.Path))
		delete(unused, done.Server)
	}
	for _, file := range editors.Find(r.Place) {
		for _, entry := range file.Entries {
			name, ours := entry.Connects()
			if !ours || cfg.Local(name, file.Project) != name || cfg.Servers[name] != nil && cfg.Servers[name].Declared.Name != "" &&
				file.Project != "" { // the team's entry stays the team's
				continue
			}
			if j.find(spotOf(file, entry)) >= 0 || name != "" && cfg.Servers[name] == nil {
				continue
			}
			u := &use{file: file, entry: entry, translation: &translation{server: cfg.Servers[name]}}
			if u.server == nil || u.server.Remote() || u.server.Cwd != "" || file.Project != "" {
				err = errors.Join(err, fmt.Errorf("%s runs mcpguard, and has no old text to go back to; remove or "+
					"rewrite it first", r.where(u)))
			}
			r.say(nil, "Gets its server's command: %s", r.where(u))
			byHand = append(byHand, u)
			delete(unused, name)
		}
	}
	r.say(desktop.Style.Warn, "Deleted: the config, all secrets and logins, the pins, the audit log and the packages.")
	if len(unused) > 0 {
		r.say(desktop.Style.Warn, "No editor has these servers, so they and their secrets go for good: %s",
			strings.Join(slices.Sorted(maps.Keys(unused)), ", "))
	}
	return byHand, err
}

// writeOut gives an entry that the user pointed at mcpguard its server's own command.
func (r *Run) writeOut(ctx context.Context, cfg *config.Config, u *use) error {
	w := editors.Wrapped{Env: map[string]string{}}
	slots := config.Slots{Cwd: ".", Env: slices.Clone(r.Place.Env), Secret: func(name string) (string, error) {
		return r.today(ctx, cfg)(editors.Secret{Name: name})
	}}
	for name, value := range u.entry.Env {
		w.Env[name], slots.Env = value.Raw(), append(slots.Env, name+"="+value.Raw())
	}
	for _, arg := range shimArgs(u.entry) {
		slots.Args = append(slots.Args, arg.Raw())
	}
	filled, err := u.server.With(config.Hardening{}).Fill(slots)
	if err != nil {
		return err
	}
	w.Command, w.Args = filled.Command, filled.Args
	for name := range u.server.Env {
		w.Env[name] = proc.Getenv(filled.Env, name)
	}
	return u.file.Edit(ctx, func(draft *editors.Draft) error {
		entry := draft.Entry(u.entry.Folder, u.entry.Name)
		if !runs(entry, u.server.Name) {
			return errors.New("it was edited meanwhile; run this again")
		}
		if _, err := draft.Wrap(entry, w); err != nil {
			return err
		}
		return r.keepData(draft, draft.Entry(u.entry.Folder, u.entry.Name), u.server)
	})
}

func (r *Run) erase(ctx context.Context, cfg *config.Config) error {
	held, err := logins.Status(r.Home, cfg)
	for _, login := range held {
		if login.LoggedIn {
			err = errors.Join(err, logins.Logout(ctx, r.Home, login.Server, r.Place.Env, io.Discard))
		}
	}
	if service, none := install.ServiceFor(r.Home); none == nil && err == nil {
		_, err = service.Uninstall(ctx)
	}
	if err == nil {
		err = secrets.RemoveAll(ctx, r.Home)
	}
	if stop := control.Stop(ctx, r.Home, func() {}); err != nil || stop != nil && !errors.Is(stop, control.ErrNotRunning) {
		return fmt.Errorf("the editors have their servers back, but the rest is not removed: %w", cmp.Or(err, stop))
	}
	data := sandbox.Clear(r.Home)
	// By name, since --home may be a folder that holds other things.
	const ours = "config.toml config.toml.lock daemon.* probe.????? audit keystore keystore.* doors results state packages"
	for pattern := range strings.FieldsSeq(ours) {
		found, _ := fs.Glob(os.DirFS(string(r.Home)), pattern)
		for _, name := range found {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(r.Home), name)))
		}
	}
	if err != nil {
		return err
	}
	_ = os.Remove(string(r.Home)) // if it is empty
	for _, folder := range data {
		r.say(nil, "The servers' own data stays in %s.", r.short(folder))
	}
	r.say(nil, "Restart your editors. All that is left is the program, %s: remove it as you installed it.", r.Program)
	return nil
}
