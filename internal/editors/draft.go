package editors

import (
	"context"
	"errors"
)

var (
	errHarm     = errors.New("cannot change the entry without harm to the file; edit it by hand")
	errRepeated = errors.New("it has a key twice; keep one")
)

// Wrapped is the launch that takes the place of an entry's own.
type Wrapped struct {
	Command       string
	Args          []string
	Env           map[string]string // all that the entry's env is to hold, raw
	PassVariables []string          // added to Codex's env_vars
}

// Draft is a file while it is being edited.
type Draft struct{}

// Edit reads the file afresh, calls change and writes the result. It may call change again.
func (f *File) Edit(context.Context, func(*Draft) error) error { return errors.ErrUnsupported }

// Entry is the entry as the draft now has it, or nil.
func (d *Draft) Entry(folder, name string) *Entry { return nil }

// Wrap gives e another launch, and returns what Restore needs.
func (d *Draft) Wrap(e *Entry, w Wrapped) (undo []byte, err error) { return nil, errors.ErrUnsupported }

// Restore undoes Wrap.
func (d *Draft) Restore(e *Entry, undo []byte) error { return errors.ErrUnsupported }
