package logins

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/auth/oauth"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Credential is one connection's use of its server's login. It is safe for concurrent use.
type Credential struct {
	key
	keeper       *Keeper
	cfg          *config.Config
	settings     *config.Server
	clientSecret string
	base         *http.Transport
	exchanging   chan struct{} // a lock that a caller can give up waiting for
	retry        time.Time     // no early exchange before this; under that lock

	// Keeper.mu guards these.
	closed    bool
	own       *grant // the session's token, from an exchange
	revokeOwn func(context.Context)
	subject   string // the user's token that it was made from
}

// For does no I/O.
func (k *Keeper) For(
	cfg *config.Config, server *config.Server, filled config.Filled, base *http.Transport,
) *Credential {
	return &Credential{
		key: keyOf(server), keeper: k, cfg: cfg, settings: server,
		clientSecret: filled.ClientSecret, base: base, exchanging: make(chan struct{}, 1),
	}
}

// Token returns the bearer token for the next request, or "" if there is no login.
func (c *Credential) Token(ctx context.Context) (string, error) {
	if c.settings.HasAuthorization() {
		return "", nil
	}
	l, err := c.keeper.login(ctx, c, nil)
	g := l.current()
	switch {
	case err != nil || g == nil:
		return "", err
	case c.settings.OAuth.Exchange:
		return c.exchange(ctx, l, "")
	}
	return g.Token.Access, nil
}

// Rejected judges a 401 or 403 to a request that carried the token used. Nil means that Token now
// has another, which is worth one more try. A *Needed means that the user must log in.
func (c *Credential) Rejected(
	ctx context.Context, used string, status int, wwwAuthenticate []string, tool string,
) error {
	challenge := oauth.ParseChallenge(wwwAuthenticate)
	narrow := challenge.Error == "insufficient_scope"
	switch {
	case c.settings.HasAuthorization():
		return fmt.Errorf("the server answered HTTP %d; check the Authorization header of %s in the config", status,
			c.server)
	case status != http.StatusUnauthorized && !narrow:
		return fmt.Errorf("the server answered HTTP %d; check that your account there may do this", status)
	}
	l, next, err := c.replacement(ctx, used, !narrow || used == "")
	switch g := l.current(); {
	case err != nil:
		return err
	case g != nil && next != used:
		return nil
	case g != nil && narrow && len(challenge.Scopes) == 0:
		return fmt.Errorf("the server finds the login's scope too narrow, but names no scope, so repeating will not "+
			"help; find one in its manual, and give it to `%s` with --scope", command(c.server, nil))
	case g != nil && narrow:
		return c.demand(ctx, without(challenge.Scopes, g.Token.Scopes), tool)
	}
	return c.want(ctx, challenge, status)
}

// replacement returns the token to use now. With force, it tries to make that another than used.
func (c *Credential) replacement(ctx context.Context, used string, force bool) (l login, next string, err error) {
	var rejected *string
	if force {
		rejected = &used
	}
	l, err = c.keeper.login(ctx, c, rejected)
	if err != nil || l.current() == nil {
		return l, "", err
	}
	if !c.settings.OAuth.Exchange {
		return l, l.current().Token.Access, nil
	}
	if !force {
		used = ""
	}
	next, err = c.exchange(ctx, l, used)
	return l, next, err
}

// want remembers the challenge for `login`, since a server may ask only when a tool is called.
func (c *Credential) want(ctx context.Context, challenge oauth.Challenge, status int) error {
	var refusal error = needed(c.server, nil)
	err := updateState(ctx, c.keeper.home, func(all *state) {
		s := all.of(c.key)
		if o := c.settings.OAuth; len(c.settings.Headers) > 0 && s.Issuer == "" && len(o.Scopes) == 0 &&
			o.ClientID+o.ClientMetadataURL == "" && !o.Exchange {
			refusal = fmt.Errorf("the server answered HTTP %d; check the headers of %s in the config (%s), or if it "+
				"takes OAuth, run `%s`",
				status, c.server, strings.Join(slices.Sorted(maps.Keys(c.settings.Headers)), ", "),
				command(c.server, nil))
			return
		}
		s.Wanted, s.Metadata = true, challenge.ResourceMetadata
		s.Suggested = challenge.Scopes[:min(len(challenge.Scopes), limits.DemandedScopes)]
		// The address is the server's text, and may repeat a secret from its url.
		if strings.Contains(s.Metadata, "?") || c.keeper.masks.Text(s.Metadata) != s.Metadata {
			s.Metadata = ""
		}
		s.Suggested = slices.DeleteFunc(s.Suggested, func(scope string) bool {
			return c.keeper.masks.Text(scope) != scope
		})
	})
	if err != nil {
		return err
	}
	return refusal
}

func (c *Credential) demand(ctx context.Context, scopes []string, tool string) error {
	switch listed := strings.Join(scopes, " "); {
	case len(scopes) == 0:
		return errors.New("the server demands a scope that the login already holds, so repeating the request or the " +
			"login will not help; check that your account there may do this")
	case !pasteable(scopes) || c.keeper.masks.Text(listed) != listed:
		return fmt.Errorf("the server demands scopes that are not safe to put in a command; find them in its manual, "+
			"and give them to `%s` with --scope", command(c.server, nil))
	}
	tool = textutil.Cut(c.keeper.masks.Text(tool), limits.AuditNameBytes)
	err := updateState(ctx, c.keeper.home, func(all *state) {
		s := all.of(c.key)
		for _, scope := range scopes {
			if d := (demand{scope, tool}); !slices.Contains(s.Demands, d) {
				s.Demands = append(s.Demands, d)
			}
		}
		s.Demands = s.Demands[max(0, len(s.Demands)-limits.DemandedScopes):]
	})
	if err != nil {
		return err
	}
	return needed(c.server, scopes)
}

// clientOf has the secret that the config gives now, which may have been rotated since the login.
func (c *Credential) clientOf(g *grant) oauth.Client {
	if c.clientSecret != "" && g.Client.ID == c.settings.OAuth.ClientID {
		return g.Issuer.Client(g.Client.ID, c.clientSecret)
	}
	return g.Client
}

// Close revokes the session's own token, and does not wait for the issuer.
func (c *Credential) Close() {
	c.keeper.mu.Lock()
	defer c.keeper.mu.Unlock()
	c.closed = true
	c.retire("")
}
