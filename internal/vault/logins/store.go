package logins

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/auth/oauth"
	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/keystore"
)

// login is a server's item in the keystore. It has all that revoking takes, since by then the
// server may have left the config.
type login struct {
	disk.Versioned
	ID      string         `json:"id"` // new at each `login`, and the same through refreshes
	Binding string         `json:"binding"`
	Class   outbound.Class `json:"class"`
	Env     []string       `json:"env"` // proxy and CA settings, for a lapse when no session is open
	Base    *grant         `json:"base,omitempty"`
	Wider   *grant         `json:"wider,omitempty"`
	Until   time.Time      `json:"until,omitzero"` // when Wider lapses
}

// grant is the outcome of one consent. It is replaced, never changed, since sessions share it.
type grant struct {
	Issuer  oauth.Issuer `json:"issuer"`
	Client  oauth.Client `json:"client"`
	Token   oauth.Token  `json:"token"`
	Renew   time.Time    `json:"renew,omitzero"`
	Unasked []string     `json:"unasked,omitempty"` // those of the token's scopes that a refresh added
}

// consented leaves out what a refresh added, so that mcpguard never asks for it on its own.
func (g *grant) consented() []string { return without(g.Token.Scopes, g.Unasked) }

// with returns the grant holding a token that has just been issued.
func (g grant) with(token oauth.Token) *grant {
	if len(token.Scopes) == 0 {
		token.Scopes = g.Token.Scopes
	}
	g.Token, g.Renew = token, time.Time{}
	if !token.Expires.IsZero() {
		g.Renew = token.Expires.Add(-min(time.Minute, time.Until(token.Expires)/4))
	}
	return &g
}

func (g *grant) due() bool     { return !g.Renew.IsZero() && limits.Passed(g.Renew) }
func (g *grant) expired() bool { return !g.Token.Expires.IsZero() && limits.Passed(g.Token.Expires) }
func (l *login) lapsed() bool  { return l.Wider != nil && limits.Passed(l.Until) }

// patience is how long a request waits for the next token, such that this one is still good afterwards.
func (g *grant) patience() time.Duration {
	return min(limits.EarlyRefresh, time.Until(g.Token.Expires)/2)
}

// grants lists the grants, the one to use first.
func (l *login) grants() []*grant {
	return slices.DeleteFunc([]*grant{l.Wider, l.Base}, func(g *grant) bool { return g == nil })
}

// current is the grant to use, or nil.
func (l *login) current() *grant {
	if l.Wider != nil && !l.lapsed() {
		return l.Wider
	}
	return l.Base
}

// replace swaps one of the grants for another, or for nil.
func (l *login) replace(old, next *grant) {
	if l.Base == old {
		l.Base = next
	} else {
		l.Wider = next
	}
}

// client reaches the issuer, and no address more private than the server was at login.
func (l *login) client(base *http.Transport) *http.Client {
	return outbound.Guarded(base, l.Class)
}

// revoke gives an issuer that is down little time, since someone is waiting.
func (l *login) revoke(ctx context.Context, base *http.Transport, g *grant) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	client := l.client(base)
	defer client.CloseIdleConnections()
	return g.Issuer.Revoke(ctx, client, g.Client, g.Token)
}

// describe copies into a summary what is no secret.
func (l *login) describe(s *summary) {
	s.Base, s.Wider, s.WiderUntil, s.Unasked, s.WiderUnasked = l.Base != nil, nil, time.Time{}, nil, nil
	if l.Base != nil {
		s.Scopes, s.Unasked = l.Base.consented(), l.Base.Unasked
	}
	if l.Wider != nil {
		s.Wider, s.WiderUntil, s.WiderUnasked = l.Wider.consented(), l.Until, l.Wider.Unasked
	}
}

func secretName(server string) string { return "oauth/" + server }

// lockTokens is held from reading a login to saving it, since a refresh token may work only once.
func lockTokens(ctx context.Context, h home.Dir, server string) (*disk.Lock, error) {
	return lock(ctx, h, "tokens-"+server)
}

// readLogin returns a login without grants if there is none.
func readLogin(ctx context.Context, h home.Dir, cfg *config.Config, server string) (login, error) {
	text, err := secrets.Read(ctx, h, cfg, secretName(server), nil)
	if errors.Is(err, keystore.ErrNotFound) {
		return login{}, nil
	}
	if err != nil {
		return login{}, err
	}
	var l login
	format := disk.Format{Version: version, Repair: "run `" + command(server, nil) + "`"}
	if err := format.Decode("the login to "+server, []byte(text), &l); err != nil {
		return login{}, err
	}
	return l, nil
}

func writeLogin(ctx context.Context, h home.Dir, server string, l login, notices io.Writer) error {
	l.Version = version
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	// A bad edit of the config must not cost a refresh token. No move of secrets can start during one.
	if cfg, problem := config.InForce(h); problem != nil && secrets.Kind(h, cfg) != "" {
		return keystore.Open(h.Keystore(), secrets.Kind(h, cfg)).Set(ctx, secretName(server), string(text))
	}
	return secrets.Set(ctx, h, secretName(server), string(text), notices)
}
