package editors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// ErrReplaced means that someone has given a wrapped entry a launch of their own, which Restore would lose.
var ErrReplaced = errors.New("the entry no longer runs mcpguard, so it is left as it is")

var (
	errHarm     = errors.New("cannot change the entry without harm to the file; edit it by hand")
	errRepeated = errors.New("it has a key twice; keep one")
	errTooLarge = fmt.Errorf("the entry is too large to keep for an undo (%d KiB at most); shorten it",
		limits.SecretBytes>>10)
)

// Wrapped is the launch that takes the place of an entry's own.
type Wrapped struct {
	Command       string
	Args          []string
	Env           map[string]string // all that the entry's env is to hold, raw
	PassVariables []string          // added to Codex's env_vars
}

// Draft is a file while it is being edited. A method that fails leaves it as it was.
type Draft struct {
	file    *File
	doc     document
	entries map[[2]string]*Entry // by folder and name
}

const undoVersion = 2 // 1 had no Secrets, and reads the same

// undoRecord can restore an entry in two ways: its text, or the keys that were changed.
type undoRecord struct {
	Version       int
	Name, Command string
	Patches       []tomledit.Patch
	Before, After table
	Secrets       []Secret `json:",omitempty"` // that Patches and Before have markers for
}

var errDamaged = errors.New("its undo record is damaged, or is another entry's")

func decodeUndo(undo []byte) (*undoRecord, error) {
	var record undoRecord
	decoder := json.NewDecoder(bytes.NewReader(undo))
	decoder.UseNumber()
	switch err := decoder.Decode(&record); {
	case record.Version > undoVersion:
		return nil, fmt.Errorf("its undo record has version %d; upgrade mcpguard", record.Version)
	case err != nil || record.Version < 1 || len(record.Patches)+len(record.Secrets) == 0:
		return nil, errDamaged
	}
	return &record, nil
}

func (f *File) draft(content []byte) (*Draft, error) {
	fresh := *f
	doc, err := fresh.load(content)
	if err != nil {
		return nil, err
	}
	d := &Draft{&fresh, doc, map[[2]string]*Entry{}}
	for _, e := range fresh.Entries {
		d.entries[[2]string{e.Folder, e.Name}] = e
	}
	return d, nil
}

// Entry is the entry as the draft now has it, or nil.
func (d *Draft) Entry(folder, name string) *Entry { return d.entries[[2]string{folder, name}] }

// Wrap gives e another launch, and returns what Restore needs. That is text, and holds e's secrets
// until it is sealed.
func (d *Draft) Wrap(e *Entry, w Wrapped) (undo []byte, err error) {
	err = d.edit(e, func(e *Entry, have table) error {
		if e.Unfit != "" {
			return errors.New(e.Unfit)
		}
		want := d.file.editor.wrap(have, w)
		record := undoRecord{
			Version: undoVersion, Name: e.Name, Command: w.Command, Before: differences(have, want),
			After: differences(want, have),
		}
		// Asked early too, because an edit costs the square of the keys that it changes.
		if _, err := record.encode(); err != nil {
			return err
		}
		record.Patches, err = d.doc.rewrite(e.path, want)
		if err != nil {
			return err
		}
		undo, err = record.encode()
		if err != nil {
			d.doc.revert(e.path, record.Patches)
		}
		return err
	})
	return undo, err
}

func (r *undoRecord) encode() ([]byte, error) {
	encoded, err := json.Marshal(r)
	if err != nil {
		return nil, errHarm
	}
	if len(encoded) > limits.SecretBytes {
		return nil, errTooLarge
	}
	return encoded, nil
}

// Restore undoes Wrap. It does nothing to an entry that is already as it was.
// spell gives the text for each secret of a sealed record.
func (d *Draft) Restore(e *Entry, undo []byte, spell func(Secret) (string, error)) error {
	return d.edit(e, func(e *Entry, have table) error {
		record, err := decodeUndo(undo)
		if err != nil {
			return err
		}
		if record.Name != e.Name {
			return errDamaged
		}
		if err := record.unseal(spell); err != nil {
			return err
		}
		want := putBack(have, record.Before, record.After)
		if len(record.Patches) > 0 && d.doc.revert(e.path, record.Patches) {
			// The text cannot tell a secret from another string of the same value. The keys can.
			if now, err := d.doc.value(e.path...); len(record.Secrets) == 0 || err == nil && equal(now, want) {
				return nil
			}
			_, err := d.doc.rewrite(e.path, want)
			return err
		}
		if equal(have, want) {
			return nil
		}
		if _, connects := e.Connects(); !connects && e.Command.Raw() != record.Command {
			return ErrReplaced
		}
		for _, key := range []string{"env", "env_vars", "cwd", "args"} {
			if d.file.editor == codex && want["url"] != nil && want[key] != nil {
				return fmt.Errorf("it has gained %s, which Codex refuses on a remote server; take that out and "+
					"try again", key)
			}
		}
		_, err = d.doc.rewrite(e.path, want)
		return err
	})
}

// SetVariable gives a local entry's server one more variable.
func (d *Draft) SetVariable(e *Entry, name, value string) error {
	return d.edit(e, func(e *Entry, have table) error {
		s, want := d.file.editor.shapeOf(have), maps.Clone(have)
		if s.under != "" {
			want[s.under] = maps.Clone(s.launch(have))
		}
		old, _ := s.launch(have)[s.env].(table)
		env := table{}
		maps.Copy(env, old)
		env[name], s.launch(want)[s.env] = value, env
		_, err := d.doc.rewrite(e.path, want)
		return err
	})
}

// edit runs change on the draft's own entry of e's name, and then reads that again.
func (d *Draft) edit(e *Entry, change func(current *Entry, content table) error) error {
	if e == nil || d.Entry(e.Folder, e.Name) == nil {
		return fmt.Errorf("%s: the entry is no longer there", d.file.Path)
	}
	e = d.Entry(e.Folder, e.Name)
	content, err := d.doc.value(e.path...)
	if have, ok := content.(table); err == nil && !ok {
		err = errors.New(e.Unfit)
	} else if err == nil {
		err = change(e, have)
	}
	if err != nil {
		return fmt.Errorf("%s: line %d: %w", d.file.Path, e.Line, err)
	}
	changed := d.file.readEntry(d.doc, e.Folder, e.path)
	changed.Disabled = e.Disabled
	d.entries[[2]string{e.Folder, e.Name}] = changed
	return nil
}

// wrap returns a copy of entry with w for its launch.
func (ed *editor) wrap(entry table, w Wrapped) table {
	entry = maps.Clone(entry)
	s, launch := ed.shapeOf(entry), entry
	if s.under != "" {
		launch = maps.Clone(s.launch(entry))
		entry[s.under] = launch
	}
	for _, key := range slices.Concat(commonRemoteKeys, ed.remoteKeys) {
		delete(launch, key)
	}
	for _, key := range []string{"type", "transportType"} {
		switch {
		case launch[key] == nil || launch[key] == "stdio":
		case ed.stdioType == "":
			delete(launch, key)
		default:
			launch[key] = ed.stdioType
		}
	}
	if ed == opencode {
		launch[s.command] = appendTexts([]any{w.Command}, w.Args)
	} else {
		launch[s.command], launch["args"] = w.Command, appendTexts([]any{}, w.Args)
	}
	if len(w.Env) > 0 || launch[s.env] != nil {
		env := table{}
		for name, value := range w.Env {
			env[name] = value
		}
		launch[s.env] = env
	}
	for _, name := range w.PassVariables {
		if passed, _ := launch["env_vars"].([]any); ed == codex && !slices.Contains(passed, any(name)) {
			launch["env_vars"] = append(slices.Clip(passed), name)
		}
	}
	return entry
}

func appendTexts(list []any, texts []string) []any {
	for _, text := range texts {
		list = append(list, text)
	}
	return list
}

// keyOrder lists the keys of both tables: those of a launch as people write them, then the rest.
func keyOrder(a, b table) []string {
	rank := func(key string) int {
		return -slices.Index([]string{"env", "args", "command", "url", "type"}, key)
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	return slices.Compact(keys)
}

// changes lists the least that turns have into want. Removals come last, so that a new key always
// has a neighbour to stand beside. A key that is null counts as missing.
func changes(have any, want table) []tomledit.Change {
	old, _ := have.(table)
	var sets, removals []tomledit.Change
	for _, key := range keyOrder(old, want) {
		_, wasTable := old[key].(table)
		inner, isTable := want[key].(table)
		switch {
		case wasTable && isTable:
			for _, change := range changes(old[key], inner) {
				sets = append(sets, tomledit.Change{Path: slices.Insert(change.Path, 0, key), Content: change.Content})
			}
		case want[key] == nil && old[key] != nil:
			removals = append(removals, tomledit.Change{Path: []string{key}})
		case !equal(old[key], want[key]):
			sets = append(sets, tomledit.Change{Path: []string{key}, Content: want[key]})
		}
	}
	return append(sets, removals...)
}

// equal takes an empty table for a missing one, as TOML's dotted keys do. It compares numbers as
// written, since one that has been through an undo record has another type.
func equal(a, b any) bool {
	tableA, isTableA := a.(table)
	tableB, isTableB := b.(table)
	if (isTableA || a == nil) && (isTableB || b == nil) {
		return !slices.ContainsFunc(keyOrder(tableA, tableB), func(key string) bool {
			return !equal(tableA[key], tableB[key])
		})
	}
	switch a := a.(type) {
	case []any:
		list, ok := b.([]any)
		return ok && slices.EqualFunc(a, list, equal)
	case string:
		return a == b
	}
	_, isText := b.(string)
	return !isText && fmt.Sprint(a) == fmt.Sprint(b)
}

// differences is the part of a that b does not have alike.
func differences(a, b table) table {
	differing := table{}
	for key, value := range a {
		innerA, isTableA := value.(table)
		innerB, isTableB := b[key].(table)
		switch {
		case isTableA && isTableB:
			differing[key] = differences(innerA, innerB)
		case b[key] == nil || !equal(value, b[key]):
			differing[key] = value
		}
	}
	return differing
}

// putBack returns now with the keys that were changed from before to after as they were before.
func putBack(now, before, after table) table {
	restored := table{}
	maps.Copy(restored, now)
	for _, key := range keyOrder(before, after) {
		restored[key] = before[key]
		switch wrapped := after[key].(type) {
		case table:
			current, _ := now[key].(table)
			old, _ := before[key].(table)
			if inner := putBack(current, old, wrapped); !equal(inner, nil) || old != nil && current != nil {
				restored[key] = inner
			}
		case []any:
			if key == "env_vars" {
				restored[key] = withoutAdded(now[key], before[key], wrapped)
			}
		}
		if restored[key] == nil {
			delete(restored, key)
		}
	}
	return restored
}

// withoutAdded takes from a list of names those that came in between before and after.
func withoutAdded(now, before any, after []any) any {
	current, _ := now.([]any)
	old, _ := before.([]any)
	kept := slices.DeleteFunc(slices.Clone(current), func(name any) bool {
		is := func(other any) bool { return equal(name, other) }
		return slices.ContainsFunc(after, is) && !slices.ContainsFunc(old, is)
	})
	if len(kept) == 0 && before == nil {
		return nil
	}
	return kept
}
