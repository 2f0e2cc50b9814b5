package logins

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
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
	told := control.LoginChanged(ctx, f.home, control.LoginChange{Server: f.Server, Detail: detail + "; scopes: " + spell(g.Token.Scopes)})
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
	if err != nil && !errors.Is(err, errDamaged) {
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
