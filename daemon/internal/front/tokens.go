package front

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
)

const endpointPrefix = "/mcp/"

// savedSessions has a folder a token, with the state of each of its sessions.
func (w *Web) savedSessions() string { return w.home.State("http") }

func (w *Web) removeStraySessions() {
	stored, err := control.LoadTokens(w.home)
	if err != nil {
		w.host.Log.Warn("no HTTP token works", "error", err)
		return
	}
	folders, _ := os.ReadDir(w.savedSessions())
	for _, folder := range folders {
		if !slices.ContainsFunc(stored, func(t control.Token) bool { return t.ID == folder.Name() }) {
			_ = os.RemoveAll(filepath.Join(w.savedSessions(), folder.Name()))
		}
	}
}

// followTokens makes the holders those of the file, so that what `token list` shows is what works. A token
// that has been ended leaves the file, however often that has to be tried. The caller holds w.saving, and
// then calls finish, which returns when the streams and processes of the tokens that went are gone.
func (w *Web) followTokens() (finish func(), err error) {
	stored, err := control.LoadTokens(w.home)
	if errors.As(err, new(*fs.PathError)) { // perhaps only out of descriptors
		for _, h := range w.allHolders() {
			stored = append(stored, h.token)
		}
	}
	goodConfig, servers := w.host.ConfigProblem() == nil, w.host.Config().Servers
	var kept []control.Token
	live := map[string]*holder{}
	for _, token := range stored {
		if goodConfig && servers[token.Origin.Server] == nil && w.ended[token.ID] == "" {
			w.endToken(token, "retired") // or it would open whatever is given that name next
		}
		if w.ended[token.ID] != "" || token.Expired() {
			continue
		}
		kept = append(kept, token)
		live[token.Hash] = w.holders[token.Hash]
		if live[token.Hash] == nil {
			live[token.Hash] = w.newHolder(token, nil)
		}
	}
	w.mu.Lock()
	was := w.holders
	w.holders = live
	w.mu.Unlock()

	var ends []func()
	outdated := len(kept) < len(stored)
	for hash, h := range was {
		if live[hash] != nil {
			continue
		}
		how := w.ended[h.token.ID]
		if how == "" {
			how = "lost"
			if h.token.Expired() {
				how, outdated = "expired", true
			}
			w.recordToken(h.token, how)
		}
		forGood := how != "lost" || err == nil // a damaged file may yet be mended
		cause := fmt.Errorf("this session's token is %s, %w", how, refusal.ErrForGood)
		ends = append(ends, func() { h.end(cause, forGood) })
	}
	if err == nil && outdated {
		err = control.SaveTokens(w.home, kept)
	}
	return func() {
		var ending sync.WaitGroup
		for _, end := range ends {
			ending.Go(end)
		}
		ending.Wait()
	}, err
}

func (w *Web) endToken(token control.Token, how string) {
	w.ended[token.ID] = how
	w.recordToken(token, how)
}

// proxyLogin finds the user and password in a proxy variable, whose URL may lack its scheme.
var proxyLogin = textutil.LazyRegexp(`(?is)^(\w+_proxy=(?:\w+://)?).*@`)

// NewToken makes a token whose sessions start in the origin's folder.
func (w *Web) NewToken(origin *control.Origin, ttl time.Duration) (*control.NewToken, error) {
	if origin == nil || ttl <= 0 || ttl > limits.TokenLife {
		return nil, errors.New("a token needs a server, and a life of at most a year")
	}
	server := w.host.Config().Servers[origin.Server]
	if server == nil {
		return nil, cmp.Or(w.host.ConfigProblem(),
			fmt.Errorf("there is no server named %q; `mcpguard status` lists them", origin.Server))
	}
	w.Rebind()
	base, err := w.url()
	if err != nil {
		return nil, fmt.Errorf("HTTP is off: %w", err)
	}
	w.saving.Lock()
	defer w.saving.Unlock()
	stored, err := control.LoadTokens(w.home)
	if err != nil {
		return nil, err // not ours to overwrite
	}
	if len(stored) >= limits.Tokens {
		return nil, fmt.Errorf("%d tokens are live, which is the limit; see `mcpguard token list`, and revoke some",
			limits.Tokens)
	}
	value, hash := auth.NewToken()
	now := time.Now().Round(0)
	token := control.Token{
		ID: strings.ToLower(rand.Text()[:8]), Hash: hash, Created: now, Expires: now.Add(ttl), Origin: *origin,
	}
	// Variables beyond the basic ones may hold credentials, so they are not written down.
	basic, named := server.SplitEnvironment(origin.Env.Strings())
	for i, entry := range basic {
		basic[i] = proxyLogin().ReplaceAllString(entry, "$1")
		if basic[i] != entry {
			named = append(named, entry)
		}
	}
	token.Origin.Env, token.Origin.Token, token.Origin.Agent = control.Texts(basic), token.ID, cmp.Or(origin.Agent,
		"token-"+token.ID)
	if err := control.SaveTokens(w.home, append(stored, token)); err != nil {
		return nil, err
	}
	w.mu.Lock()
	w.holders[hash] = w.newHolder(token, named)
	w.mu.Unlock()
	w.recordToken(token, "made")
	return &control.NewToken{ID: token.ID, Token: value, URL: base + endpointPrefix + origin.Server,
		Server: origin.Server, Expires: token.Expires}, nil
}

// RevokeToken returns once the token's streams and processes have ended.
func (w *Web) RevokeToken(id string) error {
	w.saving.Lock()
	known, unreadable := control.LoadTokens(w.home)
	for _, h := range w.allHolders() {
		known = append(known, h.token)
	}
	switch at := slices.IndexFunc(known, func(t control.Token) bool { return t.ID == id }); {
	case w.ended[id] != "":
	case at >= 0:
		w.endToken(known[at], "revoked")
	case unreadable != nil: // it may be in the file once that is mended
		w.endToken(control.Token{ID: id}, "revoked")
	default:
		w.saving.Unlock()
		return errors.New("no live token has that id; `mcpguard token list` shows them")
	}
	finish, err := w.followTokens()
	w.saving.Unlock()
	finish()
	if err != nil {
		return fmt.Errorf("the token is dead while this daemon runs, but that is not saved yet: %w. "+
			"The daemon keeps trying; repeat this command to see whether it has succeeded", err)
	}
	return nil
}

func (w *Web) recordToken(token control.Token, what string) {
	_ = w.host.Record(audit.Record{
		Server: token.Origin.Server, Agent: token.Origin.Agent, Event: "token_" + what, Detail: token.ID,
	})
}
