package logins

import (
	"context"
	"errors"
	"fmt"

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
	if own != nil && subject == user.Token.Access && !own.due() && own.Token.Access != rejected {
		return own.Token.Access, nil
	}

	client := l.client(c.base)
	defer client.CloseIdleConnections()
	token, err := user.Issuer.Exchange(ctx, client, c.clientOf(user), user.Token.Access)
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
	c.retire()
	c.own, c.subject = user.with(token), user.Token.Access
	k.hold(c.server, token.Access)
	if c.closed {
		c.retire()
	}
	return token.Access, nil
}

// retire runs under Keeper.mu. Sessions' tokens have a list of their own, so that they push out none of the user's.
func (c *Credential) retire() {
	if c.own != nil {
		c.keeper.maskRecent(c.server, c.server+"/sessions", c.own.Token.Access)
		c.keeper.release(c.server, c.own.Token.Access)
		c.own = nil
	}
}
