package logins

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// Logout ends access first, which needs neither the keychain nor the issuer. Then it revokes and
// deletes the tokens. The server need not be in the config. env has the proxy and CA settings.
func Logout(ctx context.Context, h home.Dir, server string, env []string, out io.Writer) error {
	if err := config.ValidName(server); err != nil {
		return err
	}
	if err := h.Create(); err != nil {
		return err
	}
	var had bool
	forget := func(all *state) {
		had = had || slices.ContainsFunc(all.Logins, func(s summary) bool { return s.Server == server && s.stored() })
		all.drop(server)
	}
	ended := updateState(ctx, h, forget)
	tell := func() error {
		return control.LoginChanged(ctx, h, control.LoginChange{Server: server, Out: true, Detail: "by mcpguard logout"})
	}
	told := had || ended != nil
	if told {
		ended = errors.Join(ended, tell())
	}

	locked, err := lockTokens(ctx, h, server)
	if err != nil {
		return errors.Join(ended, err)
	}
	defer locked.Release()
	cfg, _ := config.InForce(h)
	l, err := readLogin(ctx, h, cfg, server)
	unrevoked := err
	switch {
	case errors.Is(err, errDamaged):
		unrevoked = errors.New("the stored login is damaged")
	case err != nil:
		return errors.Join(ended, fmt.Errorf("the tokens are out of use, but were neither revoked nor deleted: %w; then run `mcpguard logout %s` again", err, server))
	case l.Version == 0 && !had:
		_, _ = fmt.Fprintf(out, "There is no login to %s.\n", server)
		return ended
	case l.Version == 0:
		_, _ = fmt.Fprintf(out, "Logged out of %s. The keystore had no tokens left to revoke.\n", server)
		return ended
	default:
		if !told { // the state file was lost, and the daemon may still have the login in memory
			ended = tell()
		}
		unrevoked = l.revokeAll(ctx, env)
	}
	if err := secrets.Remove(ctx, h, secretName(server), out); err != nil {
		return errors.Join(ended, fmt.Errorf("the tokens are out of use, but were not deleted: %w", err))
	}
	if ended != nil {
		return ended
	}
	if unrevoked != nil {
		_, _ = fmt.Fprintf(out, "Logged out of %s, and its tokens are deleted. They were not revoked: %s.\nTo end them before they expire, use the issuer's own site.\n",
			server, textutil.Escape(unrevoked.Error()))
	} else {
		_, _ = fmt.Fprintf(out, "Logged out of %s. Its tokens are revoked and deleted.\n", server)
	}
	return updateState(ctx, h, forget) // a login may have finished in between
}

func (l *login) revokeAll(ctx context.Context, env []string) error {
	base, err := outbound.Transport(env)
	if err != nil {
		return err
	}
	for _, g := range l.grants() {
		if failed := l.revoke(ctx, base, g); failed != nil {
			err = failed
		}
	}
	return err
}
