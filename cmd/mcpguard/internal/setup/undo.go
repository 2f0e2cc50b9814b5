package setup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/upgrade"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/keystore"
)

// Undo gives the editors their entries back, and only then takes away what setup added.
func (r *Run) Undo(ctx context.Context) error {
	j, err := loadJournal(r.Home)
	if err != nil {
		return err
	}
	var known []string
	var picked []record
	for _, done := range j.Wrapped {
		known = append(known, done.Name, done.Server)
		if r.picks(done.Name, done.Server) {
			picked = append(picked, done)
		}
	}
	if err := r.checkNames(known); err != nil {
		return err
	}
	hooks := r.hooked()
	if len(picked)+len(hooks) == 0 {
		r.say(nil, "There is nothing to undo.")
		return nil
	}
	for _, done := range picked {
		r.say(nil, "%q in %s, %s", done.Name, done.Editor, r.short(done.Path))
	}
	lock, err := r.agreed("Put these back, with their secrets' present values in plain text?")
	if lock == nil {
		return err
	}
	defer lock.Release()
	j, err = loadJournal(r.Home)
	if err != nil { // another run may have come in between
		return err
	}
	r.removeHooks(ctx, j, hooks)
	for _, done := range slices.Backward(picked) {
		_, before := r.find(done)
		wrapped := runs(before, done.Server)
		entry, err := r.restore(ctx, j, done)
		if err == nil {
			err = r.forget(ctx, j, done, entry, wrapped)
		}
		if err != nil {
			r.fail("%q in %s: %v", done.Name, r.short(done.Path), err)
		}
	}
	upgrade.Sweep(r.Home)
	r.say(nil, "Restart your editors.")
	return r.result()
}

// find reads the record's file afresh. The entry is nil if it is not there.
func (r *Run) find(done record) (*editors.File, *editors.Entry) {
	file := editors.Open(r.Place, done.Editor, done.Path, done.Project)
	for _, entry := range file.Entries {
		if spotOf(file, entry) == done.spot {
			return file, entry
		}
	}
	return file, nil
}

// runs reports whether an entry is there, and runs this server of ours.
func runs(entry *editors.Entry, server string) bool {
	if entry == nil {
		return false
	}
	name, guarded := entry.Connects()
	return guarded && name == server
}

// restore returns the entry as it now is, or nil if the user has removed it.
func (r *Run) restore(ctx context.Context, j *journal, done record) (*editors.Entry, error) {
	file, entry := r.find(done)
	if file.Err != nil && !errors.Is(file.Err, fs.ErrNotExist) {
		return nil, file.Err
	}
	cfg, err := config.Load(r.Home.Config())
	if err != nil {
		return nil, err
	}
	if !runs(entry, done.Server) {
		// Its old text is the only way back to its secrets, since no command prints one.
		for _, other := range editors.Find(r.Place) {
			for _, e := range other.Entries {
				if entry == nil && other.Editor == done.Editor && runs(e, done.Server) && j.find(spotOf(other, e)) < 0 {
					return nil, fmt.Errorf("it seems that it has become %q in %s; give it back its old name and "+
						"place, and run this again", e.Name, r.short(other.Path))
				}
			}
		}
		if file.Err != nil && cfg.Servers[done.Server] != nil {
			return nil, fmt.Errorf("the file is not there; put it back or mount its folder, and run this again. "+
				"If it is gone for good, first run `mcpguard remove %s`", done.Server)
		}
		r.say(nil, "%q in %s does not run mcpguard's %s any more, and stays as it is.", done.Name, r.short(done.Path),
			done.Server)
		return entry, nil
	}
	undo, err := loadUndo(ctx, r.Home, cfg, done)
	if err != nil {
		return nil, fmt.Errorf("its old text cannot be had: %w", err)
	}
	if err := file.Edit(ctx, func(draft *editors.Draft) error {
		entry := draft.Entry(done.Folder, done.Name)
		if !runs(entry, done.Server) {
			return errors.New("it was edited meanwhile; run this again")
		}
		if err := draft.Restore(entry, undo, r.today(ctx, cfg)); err != nil {
			return err
		}
		return r.keepData(draft, draft.Entry(done.Folder, done.Name), cfg.Servers[done.Server])
	}); err != nil {
		return nil, err
	}
	r.say(desktop.Style.Good, "Restored %q in %s", done.Name, r.short(done.Path))
	file, entry = r.find(done)
	return entry, file.Err
}

// keepData points a restored entry at what its server wrote in a sandbox.
func (r *Run) keepData(draft *editors.Draft, entry *editors.Entry, server *config.Server) error {
	if server == nil {
		return nil
	}
	name := sandbox.DataVariable(server)
	own, literal := entry.Env[name].Literal()
	kept := sandbox.KeptData(r.Home, server, []string{name + "=" + own})
	if len(kept) == 0 || !literal {
		return nil
	}
	file := strings.TrimPrefix(kept[0], name+"=")
	r.say(nil, "%q goes on with its data in %s, which %s now names.", entry.Name, r.short(file), name)
	return draft.SetVariable(entry, name, file)
}

func (r *Run) removeSecret(ctx context.Context, name string) error {
	if err := secrets.Remove(ctx, r.Home, name, r.Out); !errors.Is(err, keystore.ErrNotFound) {
		return err
	}
	return nil
}

// forget ends the record of an entry that does not run mcpguard. With a server's last entry the server
// goes too. The record goes last, so that an interrupted run can be repeated. fits says that the entry is
// the one that the server was made from.
func (r *Run) forget(ctx context.Context, j *journal, done record, entry *editors.Entry, fits bool) error {
	others := slices.ContainsFunc(j.Wrapped, func(other record) bool {
		return other.Server == done.Server && other.spot != done.spot
	})
	if err := r.undeclare(j, done); err != nil {
		return err
	}
	if !others && slices.Contains(j.Made, done.Server) {
		if err := r.takeBack(ctx, done.Server, entry); err != nil {
			return err
		}
		j.Made = slices.DeleteFunc(j.Made, func(name string) bool { return name == done.Server })
	}
	if err := r.removeSecret(ctx, done.undoName()); err != nil {
		return err
	}
	cfg, err := config.Load(r.Home.Config())
	if err != nil {
		return err
	}
	j.Kept = slices.DeleteFunc(j.Kept, func(k kept) bool { return k.spot == done.spot || cfg.Servers[k.Server] == nil })
	if entry != nil && cfg.Servers[done.Server] != nil && fits {
		t, _ := translate(entry, done.Server)
		j.Kept = append(j.Kept, kept{done.spot, done.Server, t.digest()})
	}
	j.Wrapped = slices.DeleteFunc(j.Wrapped, func(other record) bool { return other.spot == done.spot })
	j.see(done.spot)
	return j.save()
}

// takeBack removes only what the editor's entry has too, so nothing that the user has changed is lost.
func (r *Run) takeBack(ctx context.Context, name string, entry *editors.Entry) error {
	cfg, err := config.Load(r.Home.Config())
	if err != nil {
		return err
	}
	var inEditor *translation
	if entry != nil {
		inEditor, _ = translate(entry, name)
	}
	if server := cfg.Servers[name]; server != nil {
		guards := server.Guards
		guards.Folders, guards.ByName = cfg.Defaults.Folders, cfg.Defaults.ByName
		launch := unhardened(server.Launch)
		if entry != nil && !alike(launch, inEditor.server.Launch) {
			inEditor, _ = translate(entry.AsWritten(), name) // as the first release read it
		}
		if inEditor == nil || !alike(launch, inEditor.server.Launch) ||
			!reflect.DeepEqual(guards, cfg.Defaults) || r.stillUsed(name) {
			r.say(desktop.Style.Warn, "The server %[1]s stays in mcpguard, since it or its entries have changed. To "+
				"be rid of it: mcpguard remove %[1]s", name)
			return nil
		}
		if err := r.removeServer(ctx, cfg, name); err != nil {
			return err
		}
		delete(cfg.Servers, name)
	}
	stored, err := secrets.List(r.Home, cfg)
	for _, secret := range stored {
		if inEditor == nil || inEditor.secrets[secret.Name] == "" ||
			len(secret.UsedBy) > 0 || secret.Expired || err != nil {
			continue
		}
		var value string
		value, err = secrets.Reclaim(ctx, r.Home, cfg, secret.Name, r.Place.Env)
		neverStored := secret.Unfinished && errors.Is(err, keystore.ErrNotFound)
		if neverStored || err == nil && value == inEditor.secrets[secret.Name] {
			err = r.removeSecret(ctx, secret.Name)
		} else if err == nil {
			r.say(desktop.Style.Warn,
				"The secret %s is not the one in the editor's entry, so it stays in the keystore.",
				secret.Name)
		}
	}
	return err
}

func (r *Run) removeServer(ctx context.Context, cfg *config.Config, name string) error {
	held, err := logins.Status(r.Home, cfg)
	if err == nil &&
		slices.ContainsFunc(held, func(info logins.Info) bool { return info.Server == name && info.LoggedIn }) {
		err = logins.Logout(ctx, r.Home, name, r.Place.Env, io.Discard)
	}
	if err == nil {
		err = config.RemoveServer(ctx, r.Home.Config(), name)
	}
	if err != nil {
		return err
	}
	return control.RetireTokens(ctx, r.Home, name)
}

// stillUsed finds entries that the user has pointed at the server by hand.
func (r *Run) stillUsed(name string) bool {
	return slices.ContainsFunc(editors.Find(r.Place), func(file *editors.File) bool {
		return slices.ContainsFunc(file.Entries, func(entry *editors.Entry) bool { return runs(entry, name) })
	})
}
