// Package tokens is the file of HTTP tokens. Only the daemon writes it, and it holds no token's value.
package tokens

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/atomicfile"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/home"
)

const version = 1

// An id also names the folder of the token's sessions.
var validID = regexp.MustCompile(`^[a-z0-9]+$`)

// Token is the right to use one server over HTTP, from where it was made.
type Token struct {
	ID      string         `json:"id"`
	Hash    string         `json:"hash"`
	Created time.Time      `json:"created"`
	Expires time.Time      `json:"expires"`
	Origin  control.Origin `json:"origin"`
}

// Expired goes by the wall clock, which counts the time that a laptop slept.
func (t *Token) Expired() bool { return !time.Now().Round(0).Before(t.Expires) }

type file struct {
	Version int     `json:"version"`
	Tokens  []Token `json:"tokens"`
}

func path(h home.Dir) string { return h.State("tokens.json") }

// Load returns the tokens that have not expired, oldest first.
func Load(h home.Dir) ([]Token, error) {
	data, err := os.ReadFile(path(h))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the HTTP tokens: %w; check the permissions there", err)
	}
	var stored file
	err = json.Unmarshal(data, &stored)
	switch {
	case stored.Version > version:
		return nil, fmt.Errorf("%s has version %d; upgrade mcpguard", path(h), stored.Version)
	case err != nil || stored.Version != version || slices.ContainsFunc(stored.Tokens, func(t Token) bool { return !validID.MatchString(t.ID) || t.Hash == "" }):
		return nil, fmt.Errorf("%s is damaged, so no HTTP token works; delete it, and make new tokens", path(h))
	}
	slices.SortFunc(stored.Tokens, func(a, b Token) int { return a.Created.Compare(b.Created) })
	return slices.DeleteFunc(stored.Tokens, func(t Token) bool { return t.Expired() }), nil
}

// Save replaces the file.
func Save(h home.Dir, all []Token) error {
	data, err := json.Marshal(file{version, all})
	if err == nil {
		err = atomicfile.Write(path(h), data)
	}
	if err != nil {
		return fmt.Errorf("cannot save the HTTP tokens: %w; check that the disk has room", err)
	}
	return nil
}

// Retire returns once a server that has left the config is out of use. If it has tokens, the daemon is
// started to end them, or they would open whatever is given that name next.
func Retire(ctx context.Context, h home.Dir, server string) error {
	live, _ := Load(h) // no token of an unreadable file works
	if !slices.ContainsFunc(live, func(t Token) bool { return t.Origin.Server == server }) {
		return control.Reload(ctx, h)
	}
	_, err := control.Call(ctx, h, control.Request{Op: control.OpReload})
	return err
}

// Info is a token as `token list --json` prints it.
type Info struct {
	ID      string    `json:"id"`
	Server  string    `json:"server"`
	Agent   string    `json:"agent"`
	Folder  string    `json:"folder"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
}

// List describes the live tokens.
func List(h home.Dir) ([]Info, error) {
	live, err := Load(h)
	list := make([]Info, len(live))
	for i, t := range live {
		list[i] = Info{t.ID, t.Origin.Server, t.Origin.Agent, string(t.Origin.Cwd), t.Created, t.Expires}
	}
	return list, err
}
