package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var tokensFormat = disk.Format{Version: 1, Repair: "delete it, and make new tokens"}

// An id also names the folder of the token's sessions.
var validID = textutil.LazyRegexp(`^[a-z0-9]+$`)

// Token is the right to use one server over HTTP, from where it was made.
type Token struct {
	ID      string    `json:"id"`
	Hash    string    `json:"hash"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Origin  Origin    `json:"origin"`
}

// Expired goes by the wall clock, which counts the time that a laptop slept.
func (t *Token) Expired() bool { return limits.Passed(t.Expires) }

type tokensFile struct {
	disk.Versioned
	Tokens []Token `json:"tokens"`
}

func (f *tokensFile) Sound() bool {
	return !slices.ContainsFunc(f.Tokens, func(t Token) bool { return !validID().MatchString(t.ID) || t.Hash == "" })
}

func tokensPath(h home.Dir) string { return h.State("tokens.json") }

// LoadTokens returns the tokens that have not expired, oldest first.
func LoadTokens(h home.Dir) ([]Token, error) {
	var stored tokensFile
	if err := tokensFormat.Read(tokensPath(h), &stored); err != nil {
		return nil, fmt.Errorf("no HTTP token works: %w", err)
	}
	slices.SortFunc(stored.Tokens, func(a, b Token) int { return a.Created.Compare(b.Created) })
	return slices.DeleteFunc(stored.Tokens, func(t Token) bool { return t.Expired() }), nil
}

// SaveTokens replaces the file.
func SaveTokens(h home.Dir, all []Token) error {
	if err := tokensFormat.Write(tokensPath(h), &tokensFile{Tokens: all}); err != nil {
		return fmt.Errorf("cannot save the HTTP tokens: %w; check that the disk has room", err)
	}
	return nil
}

// RetireTokens returns once a server that has left the config is out of use. If it has tokens, the daemon is
// started to end them, or they would open whatever is given that name next.
func RetireTokens(ctx context.Context, h home.Dir, server string) error {
	stored := func() bool {
		live, _ := LoadTokens(h) // no token of an unreadable file works
		return slices.ContainsFunc(live, func(t Token) bool { return t.Origin.Server == server })
	}
	if !stored() {
		return Reload(ctx, h)
	}
	_, err := Call(ctx, h, Request{Op: OpReload})
	if err == nil && stored() {
		err = fmt.Errorf("its HTTP tokens have ended, but are still in %s; check that the disk has room, and that "+
			"`mcpguard token list` has none of them before you use the name again", tokensPath(h))
	}
	return err
}

// TokenInfo is a token as `token list --json` prints it.
type TokenInfo struct {
	ID      string    `json:"id"`
	Server  string    `json:"server"`
	Agent   string    `json:"agent"`
	Folder  string    `json:"folder"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
}

// ListTokens describes the live tokens.
func ListTokens(h home.Dir) ([]TokenInfo, error) {
	live, err := LoadTokens(h)
	list := make([]TokenInfo, len(live))
	for i, t := range live {
		list[i] = TokenInfo{t.ID, t.Origin.Server, t.Origin.Agent, string(t.Origin.Cwd), t.Created, t.Expires}
	}
	return list, err
}
