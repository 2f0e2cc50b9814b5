package setup

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

func (r *Run) apply(ctx context.Context, j *journal, p *plan) error {
	j.noteSeen(p.files)
	for _, m := range p.moves {
		for _, u := range m.uses {
			j.intend(u)
			j.Seen = slices.DeleteFunc(j.Seen, func(at spot) bool { return at == spotOf(u.file, u.entry) })
		}
		if !m.exists && !slices.Contains(j.Made, m.server.Name) {
			j.Made = append(j.Made, m.server.Name)
		}
	}
	if err := j.save(); err != nil {
		return err
	}
	for _, m := range p.moves {
		if err := r.install(ctx, m); err != nil {
			m.failed = true
			r.fail("%s: %v", m.server.Name, err)
		}
	}
	r.checkAll(ctx, p.moves)

	var wrapped []*use
	for _, file := range p.files {
		wrapped = append(wrapped, r.rewrite(ctx, j, file, p.moves)...)
	}
	// Whatever is not in an editor's file by now is taken back, as an undo would.
	for _, m := range p.moves {
		for _, u := range m.uses {
			if !slices.Contains(wrapped, u) {
				done := j.Wrapped[j.find(spotOf(u.file, u.entry))]
				if err := r.forget(ctx, j, done, u.entry, m.changed); err != nil {
					r.fail("%s: %v", m.server.Name, err)
				}
			}
		}
	}
	r.conclude(wrapped)
	return r.result()
}

// install stores the secrets, each read back by the keystore, and then adds the server.
func (r *Run) install(ctx context.Context, m *move) error {
	for _, name := range slices.Sorted(maps.Keys(m.secrets)) {
		if slices.Contains(m.fetched, name) {
			continue
		}
		if err := secrets.Set(ctx, r.Home, name, m.secrets[name], r.Out); err != nil {
			return err
		}
	}
	if m.exists {
		return nil
	}
	return addServer(ctx, r.Home, m.server)
}

// rewrite wraps a file's entries in one write, and returns those that it wrapped.
func (r *Run) rewrite(ctx context.Context, j *journal, file *editors.File, moves []*move) []*use {
	var uses []*use
	for _, m := range moves {
		if !m.failed {
			uses = append(uses, slices.DeleteFunc(slices.Clone(m.uses), func(u *use) bool { return u.file != file })...)
		}
	}
	if len(uses) == 0 {
		return nil
	}
	problems := map[*use]error{}
	err := file.Edit(ctx, func(draft *editors.Draft) error {
		for _, u := range uses {
			entry := draft.Entry(u.entry.Folder, u.entry.Name)
			if entry == nil || !entry.Same(u.entry) {
				problems[u] = errors.New("it was edited meanwhile; run `mcpguard setup` again")
				continue
			}
			undo, err := draft.Wrap(entry, r.wrapped(u))
			problems[u] = err
			if err != nil {
				continue
			}
			sealed, err := editors.Seal(undo, u.spellings)
			problems[u] = err
			if err != nil {
				if err := draft.Restore(entry, undo, nil); err != nil {
					return err
				}
				continue
			}
			name := j.Wrapped[j.find(spotOf(file, u.entry))].undoName()
			if err := secrets.Set(ctx, r.Home, name, string(sealed), r.Out); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		r.fail("%s was not changed: %v", r.short(file.Path), err)
		return nil
	}
	return slices.DeleteFunc(uses, func(u *use) bool {
		if problems[u] != nil {
			r.fail("%s was left as it was: %v", r.where(u), problems[u])
		}
		return problems[u] != nil
	})
}

func (t *translation) leftIn(text []byte) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(t.secrets)), func(value string) bool {
		return mask.Distinctive(value) && bytes.Contains(text, []byte(value))
	})
}

func (r *Run) conclude(wrapped []*use) {
	if len(wrapped) == 0 {
		r.say(nil, "No editor's file was changed.")
		return
	}
	r.say(nil, "")
	var files []*editors.File
	for _, u := range wrapped {
		if !slices.Contains(files, u.file) {
			files = append(files, u.file)
			r.say(desktop.Style.Good, "Rewrote %s", r.short(u.file.Path))
		}
	}
	for _, file := range files {
		text, _ := os.ReadFile(file.Path)
		if slices.ContainsFunc(wrapped, func(u *use) bool { return u.leftIn(text) }) {
			r.say(desktop.Style.Warn, "%s still holds a secret that was moved, in a comment or another entry.",
				r.short(file.Path))
		}
		if len(file.Backups()) > 0 {
			r.say(desktop.Style.Warn, "%s keeps old copies of its config, which may still hold the secrets: "+
				"`mcpguard scan` names them.", file.Editor)
		}
	}
	r.say(nil, "Restart your editors, then see `mcpguard status`. To go back: mcpguard setup --undo")
}
