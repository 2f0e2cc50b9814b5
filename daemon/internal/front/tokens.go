package front

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/internal/audit"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/tokens"
)

const endpointPrefix = "/mcp/"

// savedSessions has a folder a token, with the state of each of its sessions.
func (w *Web) savedSessions() string { return w.home.State("http") }

func (w *Web) loadTokens() {
	stored, err := tokens.Load(w.home)
	if err != nil {
		w.host.Log.Warn("no HTTP token works", "error", err)
		return
	}
	for _, token := range stored {
		w.holders[token.Hash] = w.newHolder(token, nil)
	}
	folders, _ := os.ReadDir(w.savedSessions())
	for _, folder := range folders {
		if !slices.ContainsFunc(stored, func(t tokens.Token) bool { return t.ID == folder.Name() }) {
			_ = os.RemoveAll(filepath.Join(w.savedSessions(), folder.Name()))
		}
	}
}

// saveTokens writes the live tokens, and any more that are given. The caller holds w.saving.
func (w *Web) saveTokens(more ...tokens.Token) error {
	for _, h := range w.allHolders() {
		more = append(more, h.token)
	}
	return tokens.Save(w.home, more)
}

// NewToken makes a token whose sessions start in the origin's folder.
func (w *Web) NewToken(origin *control.Origin, ttl time.Duration) (*control.NewToken, error) {
	if origin == nil || ttl <= 0 || ttl > limits.TokenLife {
		return nil, errors.New("a token needs a server, and a life of at most a year")
	}
	server := w.host.Config().Servers[origin.Server]
	if server == nil {
		return nil, cmp.Or(w.host.ConfigProblem(), fmt.Errorf("there is no server named %q; `mcpguard status` lists them", origin.Server))
	}
	w.Rebind()
	base, err := w.url()
	if err != nil {
		return nil, fmt.Errorf("HTTP is off: %w", err)
	}
	w.saving.Lock()
	defer w.saving.Unlock()
	if len(w.allHolders()) >= limits.Tokens {
		return nil, fmt.Errorf("%d tokens are live, which is the limit; see `mcpguard token list`, and revoke some", limits.Tokens)
	}
	if _, err := tokens.Load(w.home); err != nil {
		return nil, err // not ours to overwrite
	}
	value, hash := auth.NewToken()
	now := time.Now().Round(0)
	token := tokens.Token{ID: strings.ToLower(rand.Text()[:8]), Hash: hash, Created: now, Expires: now.Add(ttl), Origin: *origin}
	// Variables beyond the basic ones may hold credentials, so they are not written down.
	basic, named := server.SplitEnvironment(origin.Env.Strings())
	token.Origin.Env, token.Origin.Token, token.Origin.Agent = control.Texts(basic), token.ID, cmp.Or(origin.Agent, "token-"+token.ID)
	if err := w.saveTokens(token); err != nil {
		return nil, err
	}
	w.mu.Lock()
	w.holders[hash] = w.newHolder(token, named)
	w.mu.Unlock()
	w.recordToken(token, "made")
	return &control.NewToken{ID: token.ID, Token: value, URL: base + endpointPrefix + origin.Server, Server: origin.Server, Expires: token.Expires}, nil
}

// RevokeToken returns once the token's streams and processes have ended.
func (w *Web) RevokeToken(id string) error {
	for _, h := range w.allHolders() {
		if h.token.ID == id {
			return w.retire(h, "revoked")
		}
	}
	return errors.New("no live token has that id; `mcpguard token list` shows them")
}

func (w *Web) retire(h *holder, how string) error {
	w.saving.Lock()
	w.mu.Lock()
	live := w.holders[h.token.Hash] != nil
	delete(w.holders, h.token.Hash)
	w.mu.Unlock()
	var err error
	if live {
		err = w.saveTokens()
		w.recordToken(h.token, how)
	}
	w.saving.Unlock()
	h.end(errors.New("this session's token is "+how), true)
	if err != nil {
		return fmt.Errorf("the token is dead now, but would work again after a restart of the daemon: %w", err)
	}
	return nil
}

func (w *Web) recordToken(token tokens.Token, what string) {
	_ = w.host.Record(audit.Record{Server: token.Origin.Server, Agent: token.Origin.Agent, Event: "token_" + what, Detail: token.ID})
}
