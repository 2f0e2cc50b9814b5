package logins

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	// pause follows a failed refresh while the old token still works. A token that is rejected
	// sooner than this after it replaced a rejected one is not refreshed again.
	pause = 5 * time.Second
	// lapseCheck bounds a timer, which stands still while a laptop sleeps.
	lapseCheck = time.Minute
)

// Keeper holds the daemon's logins, and refreshes each once for all sessions.
type Keeper struct {
	home   home.Dir
	masks  *mask.Set
	record func(audit.Record) error
	busy   sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	held    map[key]*held
	unsaved map[string]login    // refreshed, but the keystore would not take it yet
	recent  map[string][]string // each server's masked tokens, oldest first
	live    map[string]int      // how many lists and sessions need a token masked
	timer   *time.Timer
}

// held is a login in memory. Keeper.mu guards it.
type held struct {
	loaded bool
	login  login
	forced time.Time // when a token that the server rejected was last replaced
	retry  time.Time // no early refresh before this
	flight *flight
}

// flight is one reading of the keystore, with any refresh that turns out to be due.
type flight struct {
	done     chan struct{}
	slow     chan struct{} // closed when the issuer keeps it waiting, and the old token is still good
	late     bool
	rejected string
	err      error
}

// NewKeeper adds every token that it touches to masks, and records each lapse of a wider grant.
func NewKeeper(h home.Dir, masks *mask.Set, record func(audit.Record) error) *Keeper {
	k := &Keeper{
		home: h, masks: masks, record: record,
		held: map[key]*held{}, unsaved: map[string]login{}, recent: map[string][]string{}, live: map[string]int{},
	}
	k.watchLapses(0)
	return k
}

// Changed forgets what is in memory of a server's login, after the CLI has changed it.
func (k *Keeper) Changed(server string) {
	k.mu.Lock()
	maps.DeleteFunc(k.held, func(at key, _ *held) bool { return at.server == server })
	k.mu.Unlock()
	k.watchLapses(0)
}

// Close waits for revocations and refreshes under way: to exit in the middle of a refresh would lose the login.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.closed = true
	if k.timer != nil {
		k.timer.Stop()
	}
	k.mu.Unlock()
	k.busy.Wait()
}

// fresh reports whether the login can be used with no I/O.
func (h *held) fresh() bool {
	g := h.login.current()
	switch {
	case !h.loaded || h.login.lapsed():
		return false
	case g == nil:
		return true
	}
	return !g.expired() && (!g.due() || g.Token.Refresh == "" || !limits.Passed(h.retry) || h.flight != nil && h.flight.late)
}

// login returns the server's login, fit for use. With rejected set it reads the keystore again,
// and replaces that access token if it can.
func (k *Keeper) login(ctx context.Context, c *Credential, rejected *string) (login, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for {
		h := k.held[c.key]
		if h == nil {
			h = &held{}
			k.held[c.key] = h
		}
		if rejected == nil && h.fresh() {
			return h.login, nil
		}
		if g := h.login.current(); rejected != nil && g != nil && h.fresh() &&
			(g.Token.Access != *rejected || !limits.Passed(h.forced.Add(pause))) {
			return h.login, nil
		}
		if k.closed {
			return login{}, errors.New("the daemon is stopping; try again")
		}
		if h.flight == nil {
			k.start(context.WithoutCancel(ctx), c, h, rejected)
		}
		f, slow := h.flight, h.flight.slow
		if rejected != nil || f.late { // the old token will not do
			slow = nil
		}
		k.mu.Unlock()
		select {
		case <-f.done:
			k.mu.Lock()
		case <-slow:
			k.mu.Lock()
			continue
		case <-ctx.Done():
			k.mu.Lock()
			return login{}, context.Cause(ctx)
		}
		if k.held[c.key] == h && !h.login.lapsed() && (rejected == nil || f.rejected == *rejected) || f.err != nil {
			return h.login, f.err
		}
	}
}

// start runs under k.mu. The flight outlives its caller, since an answer that nobody reads may
// hold the only copy of the next refresh token.
func (k *Keeper) start(ctx context.Context, c *Credential, h *held, rejected *string) {
	f := &flight{done: make(chan struct{}), slow: make(chan struct{})}
	if rejected != nil {
		f.rejected = *rejected
	}
	h.flight = f
	meanwhile := func(old login) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if h.flight == f && !f.late {
			h.login, h.loaded, f.late = old, true, true
			close(f.slow)
		}
	}
	k.busy.Go(func() {
		l, err := k.renew(ctx, c, f.rejected, meanwhile)
		k.mu.Lock()
		defer k.mu.Unlock()
		defer close(f.done)
		h.flight, h.login, h.loaded, f.err = nil, l, err == nil, err
		switch g := l.current(); {
		case g == nil:
		case err == nil && f.rejected != "":
			h.forced = time.Now()
		case err != nil && !g.expired() && g.Token.Access != f.rejected:
			h.loaded, h.retry, f.err = true, time.Now().Add(pause), nil
		}
	})
}

// hold masks a token until as many releases have followed. Both run under k.mu.
func (k *Keeper) hold(server, token string) {
	k.live[token]++
	if k.live[token] == 1 {
		k.masks.Add(secretName(server), token)
	}
}

func (k *Keeper) release(server, token string) {
	k.live[token]--
	if k.live[token] == 0 {
		delete(k.live, token)
		k.masks.Forget(secretName(server), token)
	}
}

// maskRecent runs under k.mu, and keeps the newest tokens of a list masked: one that was replaced
// may work a while longer, and may be in an answer that is on its way.
func (k *Keeper) maskRecent(server, list string, tokens ...string) {
	recent := k.recent[list]
	for _, token := range tokens {
		if at := slices.Index(recent, token); at >= 0 {
			recent = append(slices.Delete(recent, at, at+1), token)
		} else if token != "" {
			recent = append(recent, token)
			k.hold(server, token)
		}
	}
	for len(recent) > limits.MaskedTokens {
		k.release(server, recent[0])
		recent = recent[1:]
	}
	k.recent[list] = recent
}

// Learn masks the tokens in an item of the keystore, and reports whether the item is a login.
func (k *Keeper) Learn(name, item string) bool {
	server, isLogin := strings.CutPrefix(name, secretName(""))
	var l login
	if isLogin && json.Unmarshal([]byte(item), &l) == nil {
		k.mask(server, l)
	}
	return isLogin
}

func (k *Keeper) mask(server string, l login) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, g := range l.grants() {
		k.maskRecent(server, server, g.Token.Access, g.Token.Refresh, g.Client.Secret)
	}
}
