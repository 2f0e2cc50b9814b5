package oauthtest

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Grant is what a token stands for.
type Grant struct {
	Subject string // "user", or the client's ID after client_credentials
	Client  string
	Actor   string // the client's ID after an exchange
	Scopes  []string

	expires time.Time
	spent   bool  // a refresh token that was rotated
	revoked *bool // shared by all the tokens of one login
}

// Lookup tells what an access token stands for, and whether the server would take it now.
func (s *Server) Lookup(access string) (grant Grant, live bool) {
	s.locked(func() { grant, live = s.live(access) })
	return grant, live
}

// Expire ends every access token early. Refresh tokens go on working.
func (s *Server) Expire() { s.locked(func() { clear(s.access) }) }

// RevokeAll ends every login, as a user might on the issuer's site.
func (s *Server) RevokeAll() { s.locked(func() { clear(s.access); clear(s.refreshes) }) }

func (s *Server) live(access string) (Grant, bool) {
	g := s.access[access]
	if g == nil {
		return Grant{}, false
	}
	return *g, !*g.revoked && time.Now().Before(g.expires)
}

func (s *Server) token(w http.ResponseWriter, r Request) {
	c, ok := s.authenticate(r)
	switch {
	case !ok:
		refuse(w, http.StatusUnauthorized, "invalid_client")
	case !slices.Contains(s.grantTypes(), r.Kind):
		refuse(w, http.StatusBadRequest, "unsupported_grant_type")
	case c.grants != nil && !slices.Contains(c.grants, string(r.Kind)), r.Kind == ClientCredentials && c.secret == "":
		refuse(w, http.StatusBadRequest, "unauthorized_client")
	case r.Form.Get("resource") != s.URL && !s.options.Provider.IgnoresResource,
		r.Form.Has("resource") && s.options.Provider.Path == Entra.Path:
		refuse(w, http.StatusBadRequest, "invalid_target")
	case r.Kind == Code:
		s.redeem(w, r, c)
	case r.Kind == Refresh:
		s.refresh(w, r, c)
	case r.Kind == Exchange:
		s.exchange(w, r, c)
	default:
		s.issue(w, Grant{Subject: c.id, Client: c.id, revoked: new(bool)}, nil)
	}
}

func (s *Server) redeem(w http.ResponseWriter, r Request, c client) {
	given, ok := s.codes[r.Form.Get("code")]
	delete(s.codes, r.Form.Get("code"))
	verifier := r.Form.Get("code_verifier")
	digest := sha256.Sum256([]byte(verifier))
	if !ok || given.client != c.id || given.redirect != r.Form.Get("redirect_uri") ||
		len(verifier) < 43 || given.challenge != base64.RawURLEncoding.EncodeToString(digest[:]) {
		refuse(w, http.StatusBadRequest, "invalid_grant")
		return
	}
	g := Grant{Subject: "user", Client: c.id, Scopes: given.scopes, revoked: new(bool)}
	if !given.renewable {
		s.issue(w, g, nil)
		return
	}
	s.issue(w, g, &g)
}

func (s *Server) refresh(w http.ResponseWriter, r Request, c client) {
	held := s.refreshes[r.Form.Get("refresh_token")]
	if held != nil && held.spent {
		*held.revoked = true
	}
	if held == nil || *held.revoked || held.Client != c.id {
		refuse(w, http.StatusBadRequest, "invalid_grant")
		return
	}
	g := *held
	if asked := strings.Fields(r.Form.Get("scope")); len(asked) > 0 && !s.options.NoNarrowing {
		g.Scopes = asked
	}
	switch {
	case !covers(held.Scopes, g.Scopes):
		refuse(w, http.StatusBadRequest, "invalid_scope")
	case s.options.Rotate:
		s.issue(w, g, new(*held))
		held.spent = true
	default:
		s.issue(w, g, nil)
	}
}

func (s *Server) exchange(w http.ResponseWriter, r Request, c client) {
	const typeAccess = "urn:ietf:params:oauth:token-type:access_token"
	g, live := s.live(r.Form.Get("subject_token"))
	actor, actorLive := s.live(r.Form.Get("actor_token"))
	if !live || r.Form.Get("subject_token_type") != typeAccess ||
		r.Form.Has("actor_token") && (!actorLive || actor.Subject != c.id ||
			r.Form.Get("actor_token_type") != typeAccess) {
		refuse(w, http.StatusBadRequest, "invalid_request") // the code that RFC 8693 gives a bad token
		return
	}
	g.Actor = c.id
	s.issue(w, g, nil)
}

// issue answers with an access token for g and, unless renewal is nil, a refresh token for that.
func (s *Server) issue(w http.ResponseWriter, g Grant, renewal *Grant) {
	access, lifetime := s.mint("access"), cmp.Or(s.options.Lifetime, time.Hour)
	if g.Actor != "" {
		lifetime = min(lifetime, 5*time.Minute)
	}
	g.expires = time.Now().Add(lifetime)
	s.access[access] = &g
	answer := map[string]any{
		"access_token": access, "token_type": "Bearer", "expires_in": lifetime.Seconds(),
		"scope": strings.Join(g.Scopes, " "),
	}
	if renewal != nil && !s.options.NoRefresh {
		refresh := s.mint("refresh")
		s.refreshes[refresh], answer["refresh_token"] = renewal, refresh
	}
	reply(w, http.StatusOK, answer)
}

// revoke ends the whole login for a refresh token, and only itself for an access token.
func (s *Server) revoke(w http.ResponseWriter, r Request) {
	c, ok := s.authenticate(r)
	if !ok {
		refuse(w, http.StatusUnauthorized, "invalid_client")
		return
	}
	token := r.Form.Get("token")
	if g := s.refreshes[token]; g != nil && g.Client == c.id {
		*g.revoked = true
	}
	if g := s.access[token]; g != nil && g.Client == c.id {
		delete(s.access, token)
	}
}
