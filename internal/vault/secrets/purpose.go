package secrets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/keystore"
)

const dev, staging, prod = "dev", "staging", "prod"

// ParseStage checks a stage. Its error does not quote the text, which may be a value in the wrong place.
func ParseStage(text string) (string, error) {
	if text != dev && text != staging && text != prod {
		return "", errors.New("--stage takes dev, staging or prod")
	}
	return text, nil
}

// ParseLifetime reads a time such as 4h or 7d, and like ParseStage does not quote it.
func ParseLifetime(text string) (time.Duration, error) {
	lifetime, ok := settings.ParseDuration(text)
	if !ok || lifetime < time.Second {
		return 0, errors.New("--expires takes a time of a second or more, such as 30m, 4h or 7d")
	}
	return lifetime, nil
}

var stagedFormat = textutil.LazyRegexp(`^(?:Bearer )?(?:sk|rk|pk|rzp)_(live|test)_`)

// inferStage returns the stage that a value's format shows, if any.
func inferStage(value string) string {
	switch match := stagedFormat().FindStringSubmatch(value); {
	case match == nil:
		return ""
	case match[1] == "live":
		return prod
	default:
		return dev
	}
}

// Check fails if one of the server's stored secrets is missing (keystore.ErrNotFound), expired or of
// another stage. It touches no keychain. until is the earliest expiry, or zero.
func Check(h home.Dir, cfg *config.Config, server *config.Server) (until time.Time, err error) {
	for _, name := range server.SecretNames() {
		if fromCommand(cfg, name) {
			continue
		}
		info, err := describe(h, cfg, name)
		if err == nil {
			err = fits(info, server.Stage)
		}
		if err != nil {
			return time.Time{}, err
		}
		if !info.Expires.IsZero() && (until.IsZero() || info.Expires.Before(until)) {
			until = info.Expires
		}
	}
	return until, nil
}

// ReadFor is Read for a server, which is not given a secret of another stage.
func ReadFor(
	ctx context.Context, h home.Dir, cfg *config.Config, server *config.Server, name string, env []string,
) (string, error) {
	value, info, err := read(ctx, h, cfg, name, env)
	if err == nil {
		err = fits(info, server.Stage)
	}
	if err != nil {
		return "", err
	}
	// A format tells live from test, but not dev from staging, and only a stored secret can be told which.
	if shown := inferStage(value); info.Stage == "" && shown != "" && server.Stage != "" &&
		(shown == prod) != (server.Stage == prod) {
		return "", fmt.Errorf("secret %s has the format of a %s key, and this server's stage is %s; give it a key "+
			"for %[3]s, or change its `stage` in the config",
			name, shown, server.Stage)
	}
	return value, nil
}

// fits says why a secret may not be used at a stage. No stage, on either side, fits every other.
func fits(info keystore.Info, stage string) error {
	switch {
	case info.Unfinished:
		return fmt.Errorf("secret %s was not fully stored, or its index was lost, so its limits are unknown; "+
			"run `mcpguard secret set %[1]s`", info.Name)
	case info.Lapsed():
		return fmt.Errorf("secret %s expired at %s; run `mcpguard secret set %[1]s`", info.Name, When(info.Expires))
	case info.Stage != "" && stage != "" && info.Stage != stage:
		return fmt.Errorf("secret %s is for %s, and this server's stage is %s; store a key for %[3]s with "+
			"`mcpguard secret set %[1]s --stage %[3]s`, or change the server's `stage` in the config", info.Name,
			info.Stage, stage)
	}
	return nil
}

// When is a time as the user is shown it, or nothing for no time.
func When(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("2006-01-02 15:04")
}

// describe returns what the index says of a stored secret.
func describe(h home.Dir, cfg *config.Config, name string) (keystore.Info, error) {
	return wherever(h, cfg, name, func(store *keystore.Store) (keystore.Info, error) { return indexed(store, name) })
}

func indexed(store *keystore.Store, name string) (keystore.Info, error) {
	list, err := store.List()
	if err != nil {
		return keystore.Info{}, err
	}
	if at := slices.IndexFunc(list, func(info keystore.Info) bool { return info.Name == name }); at >= 0 {
		return list[at], nil
	}
	return keystore.Info{}, notSet(name)
}

// readStored returns a value together with the limits that it was stored with.
func readStored(ctx context.Context, h home.Dir, cfg *config.Config, name string) (string, keystore.Info, error) {
	before, err := describe(h, cfg, name)
	// A value that the index does not know may have had limits. Only mcpguard's own never do.
	if err != nil && (keystore.ValidName(name) || !errors.Is(err, keystore.ErrNotFound)) {
		return "", before, err
	}
	if fits(before, "") == nil {
		value, err := get(ctx, h, cfg, name)
		if after, _ := describe(h, cfg, name); after == before {
			return value, before, err
		}
	}
	// Taking a writer's turn waits out a write under way, and erases what has lapsed.
	var value string
	var info keystore.Info
	err = exclusively(ctx, h, func(cfg *config.Config) (err error) {
		info, err = describe(h, cfg, name)
		if err != nil {
			return err
		}
		if err = fits(info, ""); err == nil {
			value, err = get(ctx, h, cfg, name)
		}
		return err
	})
	return value, info, err
}
