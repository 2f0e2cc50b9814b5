// Package secrets finds a secret where the config says that it is, and keeps the config's
// choice of keystore in step with where the secrets are.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/keystore"
)

// The sources of an Entry, besides the kinds of keystore.
const (
	SourceCommand = "command"
	SourceMissing = "missing"
)

// Entry describes a secret without its value.
type Entry struct {
	Name    string    `json:"name"`
	Source  string    `json:"source"`
	UsedBy  []string  `json:"used_by"`
	Updated time.Time `json:"updated,omitzero"`
	keystore.Purpose
	Expired    bool `json:"expired,omitempty"`
	Unfinished bool `json:"unfinished,omitempty"` // its limits are unknown
}

// Read returns a secret's value, unless it has expired. A command secret runs with env,
// in mcpguard's home, so that no file of the project that is open can steer it.
func Read(ctx context.Context, h home.Dir, cfg *config.Config, name string, env []string) (string, error) {
	value, _, err := read(ctx, h, cfg, name, env)
	return value, err
}

// Reclaim is Read for handing a secret back to the user's own file, where limits that are unknown do
// not matter. One that has expired is not found.
func Reclaim(ctx context.Context, h home.Dir, cfg *config.Config, name string, env []string) (string, error) {
	if fromCommand(cfg, name) {
		return Read(ctx, h, cfg, name, env)
	}
	if info, _ := describe(h, cfg, name); info.Lapsed() && !info.Unfinished {
		return "", notSet(name)
	}
	return get(ctx, h, cfg, name)
}

func read(
	ctx context.Context, h home.Dir, cfg *config.Config, name string, env []string,
) (string, keystore.Info, error) {
	if !fromCommand(cfg, name) {
		return readStored(ctx, h, cfg, name)
	}
	value, err := keystore.RunCommand(ctx, cfg.Secrets[name].Command, env, string(h))
	if err != nil {
		return "", keystore.Info{}, fmt.Errorf("secret %s: %w", name, err)
	}
	return value, keystore.Info{}, nil
}

func fromCommand(cfg *config.Config, name string) bool { return len(cfg.Secrets[name].Command) > 0 }

func get(ctx context.Context, h home.Dir, cfg *config.Config, name string) (string, error) {
	return wherever(h, cfg, name, func(store *keystore.Store) (string, error) { return store.Get(ctx, name) })
}

// Kind is the keystore in use, if any: the config's, or else one that has secrets, as after the config was replaced.
func Kind(h home.Dir, cfg *config.Config) keystore.Kind {
	if cfg.Keystore != "" {
		return keystore.Kind(cfg.Keystore)
	}
	for _, kind := range []keystore.Kind{keystore.OS, keystore.File} {
		// Whoever opens a damaged one is told so.
		if names, err := storedNames(keystore.Open(h.Keystore(), kind)); err != nil || len(names) > 0 {
			return kind
		}
	}
	return ""
}

// wherever looks in the config's keystore, and then in the one that the file names now:
// the daemon's config lags the file just after a first `secret set` or a move.
func wherever[T string | keystore.Info](
	h home.Dir, cfg *config.Config, name string, look func(*keystore.Store) (T, error),
) (found T, err error) {
	kind, err := Kind(h, cfg), notSet(name)
	if kind != "" {
		found, err = look(keystore.Open(h.Keystore(), kind))
	}
	if errors.Is(err, keystore.ErrNotFound) {
		if fresh, loadErr := config.Load(h.Config()); loadErr == nil && fresh.Keystore != "" &&
			fresh.Keystore != string(kind) {
			return look(keystore.Open(h.Keystore(), keystore.Kind(fresh.Keystore)))
		}
	}
	return found, err
}

func notSet(name string) error {
	return fmt.Errorf("secret %s is %w; run `mcpguard secret set %[1]s`", name, keystore.ErrNotFound)
}

// List returns, in order of name, the user's secrets that are stored, printed by a command,
// or wanted by a server. It touches no keychain and runs no command.
func List(h home.Dir, cfg *config.Config) ([]Entry, error) {
	found := map[string]Entry{}
	if kind := Kind(h, cfg); kind != "" {
		stored, err := keystore.Open(h.Keystore(), kind).List()
		if err != nil {
			return nil, err
		}
		for _, info := range stored {
			if keystore.ValidName(info.Name) {
				found[info.Name] = Entry{
					Source: string(kind), Updated: info.Updated,
					Purpose: info.Purpose, Expired: info.Lapsed(), Unfinished: info.Unfinished,
				}
			}
		}
	}
	for name := range cfg.Secrets {
		if fromCommand(cfg, name) {
			found[name] = Entry{Source: SourceCommand}
		}
	}
	users := usedBy(cfg)
	for name := range users {
		if _, ok := found[name]; !ok {
			found[name] = Entry{Source: SourceMissing}
		}
	}
	list := []Entry{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		entry := found[name]
		entry.Name, entry.UsedBy = name, append([]string{}, users[name]...)
		list = append(list, entry)
	}
	return list, nil
}

// usedBy maps each secret that a server refers to onto those servers.
func usedBy(cfg *config.Config) map[string][]string {
	users := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		server := cfg.Servers[name]
		for _, secret := range server.SecretNames() {
			users[secret] = append(users[secret], name)
		}
	}
	for _, secret := range cfg.OTel.SecretNames() {
		users[secret] = append(users[secret], "[otel]")
	}
	return users
}

// Each calls found with every stored value, those of logins and those that a move left behind too. It prompts
// for nothing and runs no command. An error means that some of the config's keystore could not be read.
func Each(ctx context.Context, h home.Dir, cfg *config.Config, found func(name, value string)) (failed error) {
	inUse := Kind(h, cfg)
	for _, kind := range []keystore.Kind{keystore.File, keystore.OS} {
		var wanted []string // another tool may have made the item
		for name := range usedBy(cfg) {
			if kind == inUse && !fromCommand(cfg, name) {
				wanted = append(wanted, name)
			}
		}
		values, err := keystore.Open(h.Keystore(), kind).All(ctx, wanted...)
		if err != nil && other(kind) != inUse {
			failed = err
		}
		for name, value := range values {
			found(name, value)
		}
	}
	return failed
}
