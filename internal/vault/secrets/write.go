package secrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/keystore"
)

// Set is SetFor for a caller that states no limits, such as setup. A value that is there already keeps its own.
func Set(ctx context.Context, h home.Dir, name, value string, notices io.Writer) error {
	return writing(ctx, h, name, notices, func(store *keystore.Store) error {
		if info, err := indexed(store, name); err == nil && info.Purpose != (keystore.Purpose{}) && !info.Unfinished {
			if held, err := store.Get(ctx, name); err == nil && held == value {
				return nil
			}
		}
		return put(ctx, store, name, value, keystore.Purpose{}, notices)
	})
}

// SetFor stores a secret, in place of any old value and its limits. With no stage given,
// it takes the one that the value's format shows, and says so on notices.
func SetFor(ctx context.Context, h home.Dir, name, value string, purpose keystore.Purpose, notices io.Writer) error {
	return writing(ctx, h, name, notices, func(store *keystore.Store) error {
		return put(ctx, store, name, value, purpose, notices)
	})
}

func put(
	ctx context.Context, store *keystore.Store, name, value string, purpose keystore.Purpose, notices io.Writer,
) error {
	given, shown := purpose.Stage, inferStage(value)
	purpose.Stage = cmp.Or(given, shown)
	if err := store.SetFor(ctx, name, value, purpose); err != nil {
		return err
	}
	switch {
	case given == "" && shown != "":
		_, _ = fmt.Fprintf(notices, "Secret %s has the format of a %s key, so that is its stage; "+
			"`mcpguard secret set %[1]s --stage STAGE` gives it another.\n", name, shown)
	case shown == prod && given != prod:
		_, _ = fmt.Fprintf(notices, "Secret %s has the format of a prod key, but its stage is %s, as you asked.\n",
			name, given)
	}
	return nil
}

// writing lends the keystore to write. At first use it chooses one, records that in the config,
// and says so on notices.
func writing(ctx context.Context, h home.Dir, name string, notices io.Writer, write func(*keystore.Store) error) error {
	return exclusively(ctx, h, func(cfg *config.Config) error {
		if err := refuseCommand(h, cfg, name); err != nil {
			return err
		}
		kind := keystore.Kind(cfg.Keystore)
		if kind == "" {
			var err error
			kind, err = firstChoice(ctx, h, cfg, notices)
			if err != nil {
				return err
			}
			if err := record(ctx, h, kind, notices); err != nil {
				return err
			}
		}
		return write(keystore.Open(h.Keystore(), kind))
	})
}

// Remove deletes a secret, and any copy that an interrupted move left in the other keystore.
func Remove(ctx context.Context, h home.Dir, name string, notices io.Writer) error {
	return exclusively(ctx, h, func(cfg *config.Config) error {
		removed, inUse := false, Kind(h, cfg)
		for _, kind := range []keystore.Kind{keystore.File, keystore.OS} {
			store := keystore.Open(h.Keystore(), kind)
			names, err := storedNames(store)
			if err != nil {
				return err
			}
			if kind != inUse && !slices.Contains(names, name) {
				continue
			}
			switch err := store.Delete(ctx, name); {
			case err == nil:
				removed = true
			case errors.Is(err, keystore.ErrNotFound):
			case kind == inUse:
				return err
			default:
				_, _ = fmt.Fprintf(notices, "An old copy remains in the %s keystore: %s\n", kind,
					textutil.Escape(err.Error()))
			}
		}
		if removed {
			return nil
		}
		if err := refuseCommand(h, cfg, name); err != nil {
			return err
		}
		return fmt.Errorf("secret %s is %w; `mcpguard secret list` shows those that are", name, keystore.ErrNotFound)
	})
}

// RemoveAll deletes all that either keystore holds, logins and undo records included.
func RemoveAll(ctx context.Context, h home.Dir) error {
	return exclusively(ctx, h, func(*config.Config) (failed error) {
		for _, kind := range []keystore.Kind{keystore.File, keystore.OS} {
			store := keystore.Open(h.Keystore(), kind)
			names, err := storedNames(store)
			failed = errors.Join(failed, err)
			for _, name := range names {
				if err := store.Delete(ctx, name); !errors.Is(err, keystore.ErrNotFound) {
					failed = errors.Join(failed, err)
				}
			}
		}
		return failed
	})
}

func refuseCommand(h home.Dir, cfg *config.Config, name string) error {
	if fromCommand(cfg, name) {
		return fmt.Errorf("secret %s comes from a command; remove [secrets.%[1]s] from %s first", name, h.Config())
	}
	return nil
}

// exclusively runs change on the config as it is now, with no other writer of secrets running,
// so that nothing is written to a keystore that a move is emptying. It first erases what has lapsed.
func exclusively(ctx context.Context, h home.Dir, change func(*config.Config) error) error {
	if err := h.Create(); err != nil {
		return err
	}
	wait, cancel := context.WithTimeout(ctx, limits.KeystoreSeconds*time.Second)
	defer cancel()
	lock, err := disk.WaitLock(wait, filepath.Join(h.Keystore(), "move.lock"))
	if errors.Is(err, disk.ErrHeld) {
		return fmt.Errorf("%w: another mcpguard is changing secrets; try again", keystore.ErrTimeout)
	}
	if err != nil {
		return fmt.Errorf("cannot change secrets: %w; check the permissions there", err)
	}
	defer lock.Release()
	cfg, err := config.Load(h.Config())
	if err != nil {
		return err
	}
	for _, kind := range []keystore.Kind{keystore.File, keystore.OS} {
		// A locked keychain is left for the next writer: the value is refused meanwhile.
		_ = keystore.Open(h.Keystore(), kind).EraseLapsed(ctx)
	}
	return change(cfg)
}

// firstChoice fails for a keystore that is damaged, which may not be the one in use and must not be recorded.
func firstChoice(ctx context.Context, h home.Dir, cfg *config.Config, notices io.Writer) (keystore.Kind, error) {
	if kind := Kind(h, cfg); kind != "" {
		_, err := keystore.Open(h.Keystore(), kind).List()
		return kind, err
	}
	kind := keystore.Detect(ctx)
	if kind == keystore.File {
		_, _ = fmt.Fprintln(notices, "No OS keychain was found.")
	}
	return kind, nil
}

// record is the only place that sets the keystore, so that it is never set in silence.
func record(ctx context.Context, h home.Dir, kind keystore.Kind, notices io.Writer) error {
	if err := config.SetKeystore(ctx, h.Config(), string(kind)); err != nil {
		return err
	}
	notice := "Secrets are kept in the OS keychain.\n"
	if kind == keystore.File {
		notice = "Secrets are kept in an encrypted file in " + textutil.Escape(h.Keystore()) +
			", with its key beside it.\n" +
			"That keeps them out of configs, repositories and searches, and from other users.\n" +
			"It does not stop a program that runs as you, or anyone with a copy of that folder.\n"
	}
	_, _ = fmt.Fprintf(notices, "%sThe config now has keystore = %q; `mcpguard secret move %s` changes that.\n", notice,
		kind, other(kind))
	return nil
}

func other(kind keystore.Kind) keystore.Kind {
	if kind == keystore.OS {
		return keystore.File
	}
	return keystore.OS
}

func storedNames(store *keystore.Store) ([]string, error) {
	list, err := store.List()
	var names []string
	for _, info := range list {
		names = append(names, info.Name)
	}
	return names, err
}
