package secrets

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/keystore"
)

// Move puts every stored secret in the keystore of that kind, and returns how many it moved.
// It copies, switches the config, and only then deletes: at every moment the config names
// a keystore that has them all. Run again, it finishes a move that was interrupted.
func Move(ctx context.Context, h home.Dir, to keystore.Kind, notices io.Writer) (moved int, err error) {
	err = exclusively(ctx, h, func(cfg *config.Config) error {
		if to == keystore.OS && keystore.Detect(ctx) != keystore.OS {
			return fmt.Errorf("%w: no OS keychain was found, so nothing was moved; start one, or run this in a "+
				"desktop session", keystore.ErrUnavailable)
		}
		m := move{
			source:   keystore.Open(h.Keystore(), other(to)),
			target:   keystore.Open(h.Keystore(), to),
			switched: cfg.Keystore == string(to),
			notices:  notices,
		}
		copied, err := m.copyAll(ctx)
		if err != nil {
			return fmt.Errorf("%w\nNothing was deleted, and the config is unchanged", err)
		}
		if !m.switched {
			if err := record(ctx, h, to, notices); err != nil {
				return err
			}
		}
		for _, name := range copied {
			if err := m.source.Delete(ctx, name); err != nil {
				return fmt.Errorf("%w\nThe secrets have moved, but old copies remain; run "+
					"`mcpguard secret move %s` again", err, to)
			}
		}
		moved = len(copied)
		return nil
	})
	return moved, err
}

type move struct {
	source, target *keystore.Store
	switched       bool // the config names the target already, so its values are the ones in use
	notices        io.Writer
}

// copyAll returns the names that are now safe to delete from the source.
func (m move) copyAll(ctx context.Context) ([]string, error) {
	names, err := storedNames(m.source)
	if err != nil {
		return nil, err
	}
	var copied []string
	for _, name := range names {
		value, info, err := m.read(ctx, name)
		if errors.Is(err, keystore.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		done, err := m.copy(ctx, name, value, info.Purpose)
		if err != nil {
			return nil, err
		}
		if done {
			copied = append(copied, name)
		}
	}
	return copied, nil
}

// read returns no value for a secret that has lapsed: only the record of that moves.
func (m move) read(ctx context.Context, name string) (string, keystore.Info, error) {
	info, err := indexed(m.source, name)
	switch {
	case err != nil && !errors.Is(err, keystore.ErrNotFound):
		return "", info, err
	case info.Unfinished:
		return "", info, fits(info, "")
	case info.Lapsed():
		return "", info, nil
	}
	value, err := m.source.Get(ctx, name)
	return value, info, err
}

// copy reports whether the source's copy may go. It never replaces a value or limits that are in use.
func (m move) copy(ctx context.Context, name, value string, purpose keystore.Purpose) (bool, error) {
	if !m.switched {
		return true, m.target.SetFor(ctx, name, value, purpose)
	}
	current, err := m.target.Get(ctx, name)
	if err != nil && !errors.Is(err, keystore.ErrNotFound) {
		return false, err
	}
	info, unlisted := indexed(m.target, name)
	switch {
	case (unlisted != nil || info.Unfinished) && (err != nil || current == value):
		return true, m.target.SetFor(ctx, name, value, purpose)
	case purpose.Lapsed() || current == value:
		return true, nil
	}
	_, _ = fmt.Fprintf(m.notices, "Secret %s has another value in each keystore. Both were kept; "+
		"`mcpguard secret rm %[1]s` deletes both.\n", name)
	return false, nil
}
