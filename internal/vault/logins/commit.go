package logins

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// commit puts a new grant in force, and then revokes those that it replaces.
func (f *flow) commit(ctx context.Context, next login, g *grant) error {
	if f.For > 0 {
		next.Wider, next.Until = g, time.Now().Round(0).Add(f.For)
	} else {
		next.Base = g
	}
	old, err := f.store(ctx, &next, g)
	if err != nil {
		_ = next.revoke(ctx, f.base, g)
		return fmt.Errorf("the login was not saved: %w", err)
	}
	until := ""
	if f.For > 0 {
		until = " until " + next.Until.Format(time.RFC3339)
	}
	detail := "granted by " + g.Issuer.ID + until
	for _, scope := range without(g.Token.Scopes, f.was.Scopes) {
		detail += "; " + scope + " added" + f.demandedBy(scope)
	}
	told := control.LoginChanged(ctx, f.home, control.LoginChange{
		Server: f.Server, Detail: detail + "; scopes: " + spell(g.Token.Scopes),
	})
	for _, replaced := range old.grants() {
		// Some issuers end all of a client's grants at once, so a grant to the same client is only dropped.
		if replaced == next.Base || replaced.Client.ID == g.Client.ID && replaced.Issuer.ID == g.Issuer.ID {
			if replaced == old.Wider {
				f.say("The earlier wider grant is no longer used, but was not revoked: that could end this one too.")
			}
			continue
		}
		if err := old.revoke(ctx, f.base, replaced); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			f.say("The earlier grant is no longer used, but was not revoked: %v", err)
		}
	}
	if told != nil {
		return fmt.Errorf("the login was saved, but the daemon has not recorded it: %w", told)
	}
	f.say("Logged in to %s%s. Scopes: %s", f.Server, until, spell(g.Token.Scopes))
	if withheld := without(f.Scopes, g.Token.Scopes); len(withheld) > 0 {
		f.say("The issuer did not grant: %s", spell(withheld))
	}
	return nil
}

// store returns the login that it replaced.
func (f *flow) store(ctx context.Context, next *login, g *grant) (login, error) {
	locked, err := lockTokens(ctx, f.home, f.Server)
	if err != nil {
		return login{}, err
	}
	defer locked.Release()
	old, err := readLogin(ctx, f.home, f.cfg, f.Server)
	if err != nil && !errors.Is(err, disk.ErrDamaged) {
		return login{}, err
	}
	if f.For > 0 && f.was.Base && old.Binding == next.Binding {
		next.Base = old.Base
	}
	if err := writeLogin(ctx, f.home, f.Server, *next, f.Out); err != nil {
		return login{}, err
	}
	return old, updateState(ctx, f.home, func(all *state) {
		all.drop(f.Server)
		s := all.of(keyOf(f.server))
		s.Login, s.Issuer, s.ClientID, s.Scopes = next.ID, g.Issuer.ID, f.server.OAuth.ClientID, f.was.Scopes
		s.Metadata, s.Suggested = f.was.Metadata, f.was.Suggested
		next.describe(s)
	})
}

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
		return control.LoginChanged(ctx, h, control.LoginChange{
			Server: server, Out: true, Detail: "by mcpguard logout",
		})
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
	case errors.Is(err, disk.ErrDamaged):
		unrevoked = errors.New("the stored login is damaged")
	case err != nil:
		return errors.Join(ended,
			fmt.Errorf("the tokens are out of use, but were neither revoked nor deleted: %w; then run "+
				"`mcpguard logout %s` again", err, server))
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
		_, _ = fmt.Fprintf(out, "Logged out of %s, and its tokens are deleted. They were not revoked: %s.\n"+
			"To end them before they expire, use the issuer's own site.\n",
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
