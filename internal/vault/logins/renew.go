package logins

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mcpguard/mcpguard/auth/oauth"
	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// EventLapsed is the audit event of a wider grant whose time is up.
const EventLapsed = "scope_lapsed"

// renew reads the login, and refreshes it if that is due. A login that comes with an error is the
// one still saved, which may work a while longer. So may the one that meanwhile gets if the issuer is slow.
func (k *Keeper) renew(ctx context.Context, c *Credential, rejected string, meanwhile func(login)) (login, error) {
	return k.withLogin(ctx, c.cfg, c.key, func(l login) (login, error) {
		for {
			g := l.current()
			if g == nil || !g.due() && g.Token.Access != rejected || g.Token.Refresh == "" && !g.expired() {
				return l, nil
			}
			old := l
			slow := time.AfterFunc(g.patience(), func() {
				if g.Token.Access != rejected && !g.expired() {
					meanwhile(old)
				}
			})
			next, err := c.refresh(ctx, l, g)
			slow.Stop()
			if err != nil {
				return l, fmt.Errorf("cannot refresh the login to %s: %w; if that goes on, run `%s`", c.server, err,
					command(c.server, nil))
			}
			// Before the save, which may succeed only later.
			if next != nil && len(without(next.Unasked, g.Unasked)) > 0 {
				_ = k.record(audit.Record{
					Server: c.server, Event: "login", Detail: "at a refresh the issuer added, unasked: " +
						spell(next.Unasked),
				})
			}
			l.replace(g, next)
			if err := k.save(ctx, c.key, l); err != nil {
				return old, err
			}
			if next != nil {
				return l, nil
			}
			_ = k.record(audit.Record{
				Server: c.server, Event: "logout", Detail: "the issuer ended the grant of scopes: " +
					spell(g.Token.Scopes),
			})
			if l.current() == nil {
				return l, needed(c.server, nil)
			}
		}
	})
}

// refresh returns nil for a grant that is over for good.
func (c *Credential) refresh(ctx context.Context, l login, g *grant) (*grant, error) {
	if g.Token.Refresh == "" {
		return nil, nil
	}
	client := l.client(c.base)
	defer client.CloseIdleConnections()
	token, err := g.Issuer.Refresh(ctx, client, c.clientOf(g), g.Token.Refresh, g.consented())
	switch {
	// A configured client's secret can be put right, and its grant is then as good as before.
	case errors.Is(err, oauth.ErrInvalidGrant), errors.Is(err, oauth.ErrInvalidClient) &&
		g.Client.ID != c.settings.OAuth.ClientID:
		return nil, nil
	case err != nil:
		return nil, err
	}
	next := g.with(token)
	next.Unasked = without(next.Token.Scopes, g.consented())
	return next, nil
}

// withLogin calls use, under the lock, on the login as it is saved and with no grant that has lapsed.
func (k *Keeper) withLogin(
	ctx context.Context, cfg *config.Config, at key, use func(login) (login, error),
) (login, error) {
	if stored, err := k.stored(at); !stored {
		return login{}, err
	}
	locked, err := lockTokens(ctx, k.home, at.server)
	if err != nil {
		return login{}, err
	}
	defer locked.Release()
	l, err := readLogin(ctx, k.home, cfg, at.server)
	if err != nil {
		return login{}, err
	}
	if l.Binding != at.binding { // the item was deleted behind mcpguard's back
		return login{}, k.summarize(ctx, at, login{})
	}
	k.mask(at.server, l)
	k.mu.Lock()
	newer, unsaved := k.unsaved[at.server]
	k.mu.Unlock()
	if unsaved && newer.ID == l.ID {
		if err := k.save(ctx, at, newer); err != nil {
			return login{}, err
		}
		l = newer
	}
	if l.lapsed() {
		if err := k.lapse(ctx, at, &l); err != nil {
			return login{}, err
		}
	}
	return use(l)
}

// stored spares the keychain for servers that have no login.
func (k *Keeper) stored(at key) (bool, error) {
	all, err := loadState(k.home)
	return all.of(at).stored(), err
}

// save keeps a login that the keystore refuses, for the next try.
func (k *Keeper) save(ctx context.Context, at key, l login) error {
	k.mask(at.server, l)
	err := writeLogin(ctx, k.home, at.server, l, io.Discard)
	k.mu.Lock()
	delete(k.unsaved, at.server)
	if err != nil {
		k.unsaved[at.server] = l
	}
	k.mu.Unlock()
	if err != nil {
		return fmt.Errorf("cannot save the login to %s: %w", at.server, err)
	}
	return k.summarize(ctx, at, l)
}

func (k *Keeper) summarize(ctx context.Context, at key, l login) error {
	return updateState(ctx, k.home, func(all *state) {
		if s := all.of(at); s.stored() { // or else a logout has begun
			s.Wanted = s.Base && l.current() == nil
			l.describe(s)
		}
	})
}

// lapse saves last, so that a crash repeats the revocation and does not skip it.
func (k *Keeper) lapse(ctx context.Context, at key, l *login) error {
	base, err := outbound.Transport(l.Env)
	if err == nil {
		err = l.revoke(ctx, base, l.Wider)
	}
	detail := "the grant lapsed and was revoked"
	if err != nil {
		detail = fmt.Sprintf("the grant lapsed, but was not revoked (%v)", err)
	}
	if err := k.record(audit.Record{Server: at.server, Event: EventLapsed,
		Detail: detail + "; its scopes: " + spell(l.Wider.Token.Scopes)}); err != nil {
		return err
	}
	l.Wider, l.Until = nil, time.Time{}
	return k.save(ctx, at, *l)
}

// watchLapses sets the timer for the next wider grant to lapse, but no sooner than after least.
func (k *Keeper) watchLapses(least time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil {
		k.timer.Stop()
	}
	all, _ := loadState(k.home) // `status` and every request report a damaged file
	wait, waiting := lapseCheck, false
	for _, s := range all.Logins {
		if !s.WiderUntil.IsZero() {
			wait, waiting = min(wait, time.Until(s.WiderUntil)), true
		}
	}
	if !waiting || k.closed {
		return
	}
	k.timer = time.AfterFunc(max(wait, least), func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if !k.closed {
			k.busy.Go(k.lapseAll)
		}
	})
}

// lapseAll revokes on time even if no session is open.
func (k *Keeper) lapseAll() {
	ctx, least := context.Background(), time.Duration(0)
	all, _ := loadState(k.home)
	for _, s := range all.Logins {
		if s.WiderUntil.IsZero() || !limits.Passed(s.WiderUntil) {
			continue
		}
		cfg, _ := config.InForce(k.home)
		at := key{s.Server, s.Binding}
		if _, err := k.withLogin(ctx, cfg, at, func(l login) (login, error) {
			return l, k.summarize(ctx, at, l)
		}); err != nil {
			least = lapseCheck // a locked keychain, say
		}
	}
	k.watchLapses(least)
}

// exchange returns the session's own token, and a new one in place of rejected.
func (c *Credential) exchange(ctx context.Context, l login, rejected string) (string, error) {
	select {
	case c.exchanging <- struct{}{}:
		defer func() { <-c.exchanging }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	k, user := c.keeper, l.current()
	if user == nil {
		return "", needed(c.server, nil)
	}
	k.mu.Lock()
	own, subject := c.own, c.subject
	k.mu.Unlock()
	good := own != nil && subject == user.Token.Access && !own.expired() && own.Token.Access != rejected
	if good && (!own.due() || !limits.Passed(c.retry)) {
		return own.Token.Access, nil
	}
	if good {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, own.patience())
		defer cancel()
	}

	client := l.client(c.base)
	defer client.CloseIdleConnections()
	token, err := user.Issuer.Exchange(ctx, client, c.clientOf(user), user.Token.Access)
	if err != nil && good {
		c.retry = time.Now().Add(pause)
		return own.Token.Access, nil
	}
	// RFC 8693 has no error of its own for a user's token that ended early, so any may mean that.
	if stale := user.Token.Access; err != nil && ctx.Err() == nil && !errors.Is(err, errors.ErrUnsupported) {
		renewed, failed := k.login(ctx, c, &stale)
		user = renewed.current()
		switch {
		case failed != nil:
			return "", failed
		case user != nil && user.Token.Access != stale:
			token, err = user.Issuer.Exchange(ctx, client, c.clientOf(user), user.Token.Access)
		case user == nil || errors.Is(err, oauth.ErrInvalidGrant):
			return "", needed(c.server, nil)
		}
	}
	if err == nil && token.Access == user.Token.Access {
		err = errors.New("the issuer handed back your own token; turn oauth.exchange off")
	}
	if err != nil {
		return "", fmt.Errorf("cannot get this session a token of its own: %w; if that goes on, run `%s`", err,
			command(c.server, nil))
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	c.retire(token.Access)
	own = grant{Issuer: user.Issuer, Client: c.clientOf(user)}.with(token)
	c.own, c.subject = own, user.Token.Access
	c.revokeOwn = func(ctx context.Context) { _ = l.revoke(ctx, c.base, own) } // best effort
	k.hold(c.server, token.Access)
	if c.closed {
		c.retire("")
	}
	return token.Access, nil
}

// retire runs under Keeper.mu, and revokes the session's token unless the issuer gave the same as next.
func (c *Credential) retire(next string) {
	if c.own == nil {
		return
	}
	k, token, revoke := c.keeper, c.own.Token.Access, c.revokeOwn
	k.maskRecent(c.server, c.server+"/sessions", token) // a list of their own, to push out none of the user's
	k.release(c.server, token)
	c.own = nil
	if token != next && !k.closed {
		k.busy.Go(func() {
			// A daemon that stops waits for this.
			ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
			defer cancel()
			revoke(ctx)
		})
	}
}
