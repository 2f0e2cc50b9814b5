package secrets

import (
	"context"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/keystore"
)

// Each calls found with every stored value, those of logins and those that a move left behind too. It prompts
// for nothing and runs no command. An error means that some of the config's keystore could not be read.
func Each(ctx context.Context, h home.Dir, cfg *config.Config, found func(name, value string)) (failed error) {
	for _, kind := range []keystore.Kind{keystore.File, keystore.OS} {
		var wanted []string // another tool may have made the item
		for name := range usedBy(cfg) {
			if string(kind) == cfg.Keystore && !fromCommand(cfg, name) {
				wanted = append(wanted, name)
			}
		}
		values, err := keystore.Open(h.Keystore(), kind).All(ctx, wanted...)
		if err != nil && string(other(kind)) != cfg.Keystore {
			failed = err
		}
		for name, value := range values {
			found(name, value)
		}
	}
	return failed
}
