// Package logins makes, keeps and ends OAuth logins to remote servers. The CLI logs in and out, and
// the daemon refreshes. Tokens are in the keystore; a state file without secrets says which are in force.
package logins

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// version is that of the state file and of a login in the keystore.
const version = 1

// summary is what may be known of a server's login without opening the keystore.
type summary struct {
	Server       string    `json:"server"`
	Binding      string    `json:"binding"`
	Login        string    `json:"login,omitempty"` // its id
	Issuer       string    `json:"issuer,omitempty"`
	ClientID     string    `json:"client_id,omitempty"` // the configured one, which belongs to Issuer
	Base         bool      `json:"base,omitempty"`      // there is a grant that does not lapse
	Scopes       []string  `json:"scopes,omitempty"`    // they outlast an expired login, for the next one
	Wider        []string  `json:"wider,omitempty"`
	WiderUntil   time.Time `json:"wider_until,omitzero"`
	Unasked      []string  `json:"unasked,omitempty"`       // held beyond Scopes, since a refresh added them
	WiderUnasked []string  `json:"wider_unasked,omitempty"` // likewise beyond Wider
	Wanted       bool      `json:"wanted,omitempty"`        // the server asks for a login
	Metadata     string    `json:"metadata,omitempty"`      // from its last challenge
	Suggested    []string  `json:"suggested,omitempty"`     // likewise
	Demands      []demand  `json:"demands,omitempty"`
}

// demand is a scope that a server asked for, and that the login lacked.
type demand struct {
	Scope string `json:"scope"`
	Tool  string `json:"tool,omitempty"`
}

// stored reports whether the keystore has a login that may be used. Logout clears it first.
func (s *summary) stored() bool { return s.Base || !s.WiderUntil.IsZero() }

// key has the binding, so that sessions from before and after a change of url share nothing.
type key struct{ server, binding string }

func keyOf(server *config.Server) key {
	return key{server.Name, fmt.Sprintf("%x", sha256.Sum256([]byte(server.URL)))} // a url may hold a secret
}

type state struct {
	disk.Versioned
	Logins []summary `json:"logins"`
}

// of returns a summary to read or change, which is blank if there was none.
func (s *state) of(at key) *summary {
	for i, found := range s.Logins {
		if (key{found.Server, found.Binding}) == at {
			return &s.Logins[i]
		}
	}
	s.Logins = append(s.Logins, summary{Server: at.server, Binding: at.binding})
	return &s.Logins[len(s.Logins)-1]
}

// drop forgets a server, under any url.
func (s *state) drop(server string) {
	s.Logins = slices.DeleteFunc(s.Logins, func(found summary) bool { return found.Server == server })
}

func statePath(h home.Dir) string { return h.State("logins.json") }

func loadState(h home.Dir) (state, error) {
	var s state
	if err := (disk.Format{Version: version, Repair: "delete it, and log in again"}).Read(statePath(h),
		&s); err != nil {
		return state{}, err
	}
	s.Version = version // also with no file
	return s, nil
}

// updateState holds its lock for no network call, so that logout never waits for an issuer.
func updateState(ctx context.Context, h home.Dir, change func(*state)) error {
	held, err := lock(ctx, h, "state")
	if err != nil {
		return err
	}
	defer held.Release()
	s, err := loadState(h)
	if err != nil {
		return err
	}
	before, _ := json.Marshal(s)
	change(&s)
	s.Logins = slices.DeleteFunc(s.Logins, func(found summary) bool { return found.Issuer == "" && !found.Wanted })
	after, err := json.Marshal(s)
	if err == nil && !slices.Equal(before, after) {
		err = disk.Write(statePath(h), after)
	}
	if err != nil {
		return fmt.Errorf("cannot save the logins: %w; check that the disk has room", err)
	}
	return nil
}

func lockPath(h home.Dir, name string) string { return h.State("locks/login-" + name) }

func lock(ctx context.Context, h home.Dir, name string) (*disk.Lock, error) {
	ctx, cancel := context.WithTimeout(ctx, limits.LoginLock)
	defer cancel()
	held, err := disk.WaitLock(ctx, lockPath(h, name))
	if err != nil {
		return nil, fmt.Errorf("cannot change the logins: %w; try again", err)
	}
	return held, nil
}

// Info is a server's login as `status` shows it.
type Info struct {
	Server     string    `json:"server"`
	ID         string    `json:"-"` // new at each `login`
	Issuer     string    `json:"issuer"`
	LoggedIn   bool      `json:"logged_in"`
	Scopes     []string  `json:"scopes"`
	Wider      []string  `json:"wider"` // held beyond Scopes until WiderUntil
	WiderUntil time.Time `json:"wider_until,omitzero"`
	Unasked    []string  `json:"unasked,omitempty"` // those of Scopes and Wider that the issuer added at a refresh
	Need       string    `json:"need,omitempty"`    // what the server demands, as in "needs a login"
	Fix        string    `json:"fix,omitempty"`     // the command that gives it
}

// Status lists, in order of name, the servers that have a login or demand one. It opens no keychain.
func Status(h home.Dir, cfg *config.Config) ([]Info, error) {
	all, err := loadState(h)
	list := []Info{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		server := cfg.Servers[name]
		if !server.Remote() || server.HasAuthorization() {
			continue
		}
		s := all.of(keyOf(server))
		info := Info{
			Server: name, ID: s.Login, Issuer: s.Issuer, LoggedIn: s.Base, Scopes: []string{}, Wider: []string{},
		}
		if s.Base {
			info.Scopes, info.Unasked = union(s.Scopes, s.Unasked), s.Unasked
		}
		if !limits.Passed(s.WiderUntil) {
			info.LoggedIn, info.Wider, info.WiderUntil = true, without(union(s.Wider, s.WiderUnasked), info.Scopes),
				s.WiderUntil
			info.Unasked = union(info.Unasked, s.WiderUnasked)
		}
		var demanded []string
		for _, d := range s.Demands {
			demanded = union(demanded, []string{d.Scope})
		}
		if s.Wanted || demanded != nil {
			info.Need, info.Fix = need(demanded), command(name, demanded)
		}
		if info.LoggedIn || info.Need != "" {
			list = append(list, info)
		}
	}
	return list, err
}
