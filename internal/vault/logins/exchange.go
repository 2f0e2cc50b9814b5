package logins

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/auth/oauth"
)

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
	if good && (!own.due() || !passed(c.retry)) {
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
		switch user = renewed.current(); {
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
		return "", fmt.Errorf("cannot get this session a token of its own: %w; if that goes on, run `%s`", err, command(c.server, nil))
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
			ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second) // a daemon that stops waits for this
			defer cancel()
			revoke(ctx)
		})
	}
}
