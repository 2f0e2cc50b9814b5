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

	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/home"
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
}

// Read returns a secret's value. A command secret runs with env, in mcpguard's home,
// so that no file of the project that is open can steer it.
func Read(ctx context.Context, h home.Dir, cfg *config.Config, name string, env []string) (string, error) {
	if secret, ok := cfg.Secrets[name]; ok && len(secret.Command) > 0 {
		value, err := keystore.RunCommand(ctx, secret.Command, env, string(h))
		if err != nil {
			return "", fmt.Errorf("secret %s: %w", name, err)
		}
		return value, nil
	}
	value, err := readStored(ctx, h, cfg.Keystore, name)
	if errors.Is(err, keystore.ErrNotFound) {
		// The daemon's config lags the file just after a first `secret set` or a move.
		if fresh, loadErr := config.Load(h.Config()); loadErr == nil && fresh.Keystore != "" && fresh.Keystore != cfg.Keystore {
			return readStored(ctx, h, fresh.Keystore, name)
		}
	}
	return value, err
}

func readStored(ctx context.Context, h home.Dir, kind, name string) (string, error) {
	if kind == "" {
		return "", fmt.Errorf("secret %s is %w; run `mcpguard secret set %[1]s`", name, keystore.ErrNotFound)
	}
	return keystore.Open(h.Keystore(), keystore.Kind(kind)).Get(ctx, name)
}

// List returns, in order of name, the user's secrets that are stored, printed by a command,
// or wanted by a server. It touches no keychain and runs no command.
func List(h home.Dir, cfg *config.Config) ([]Entry, error) {
	found := map[string]Entry{}
	if cfg.Keystore != "" {
		stored, err := keystore.Open(h.Keystore(), keystore.Kind(cfg.Keystore)).List()
		if err != nil {
			return nil, err
		}
		for _, info := range stored {
			if keystore.ValidName(info.Name) {
				found[info.Name] = Entry{Source: cfg.Keystore, Updated: info.Updated}
			}
		}
	}
	for name, secret := range cfg.Secrets {
		if len(secret.Command) > 0 {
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
	return users
}
