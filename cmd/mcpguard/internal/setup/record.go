package setup

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/keystore"
)

// The forms in which an entry can hold a secret, besides as it is. Undo records store them.
const (
	inQuery       = "query"
	inStrictQuery = "strict-query"
	inPath        = "path"
	asLogin       = "login" // user:password@ in a URL, stored as the Basic header has it
)

// spell writes a secret's value in one of those forms.
func spell(form, value string) string {
	// As people write it: only with the escapes that its place needs.
	needless := strings.NewReplacer("%2F", "/", "%3D", "=", "%3A", ":", "%40", "@")
	switch form {
	case inQuery:
		return needless.Replace(url.QueryEscape(value))
	case inPath:
		return url.PathEscape(value)
	case inStrictQuery:
		return url.QueryEscape(value)
	case asLogin:
		login, _ := base64.StdEncoding.DecodeString(value) // what is no login gives an empty one
		user, password, _ := strings.Cut(string(login), ":")
		return strings.TrimSuffix(url.UserPassword(user, password).String(), ":")
	}
	return value
}

// loadUndo returns an entry's undo record. One of version 1, which is in base64 and holds
// the entry's secrets, is first replaced by one that refers to them.
func loadUndo(ctx context.Context, h home.Dir, cfg *config.Config, done record) ([]byte, error) {
	stored, err := secrets.Read(ctx, h, cfg, done.undoName(), nil)
	if err != nil || strings.HasPrefix(stored, "{") {
		return []byte(stored), err
	}
	undo, err := base64.StdEncoding.DecodeString(stored)
	if err != nil {
		return nil, err
	}
	entry, err := editors.Original(editors.Place{}, done.Editor, undo)
	if err != nil {
		return nil, err
	}
	known, err := secrets.List(h, cfg)
	if err != nil {
		return nil, err
	}
	t, _ := translate(entry, done.Server) // it was wrapped, so it has been found fit
	spellings := slices.DeleteFunc(t.spellings, func(s editors.Spelling) bool {
		// Of one that the keystore never had, the record is the only copy.
		if !slices.ContainsFunc(known, func(e secrets.Entry) bool { return e.Name == s.Name }) {
			return true
		}
		// So it is of a password of which the first release moved only the start, and left the rest in the config.
		server := cfg.Servers[done.Server]
		return server != nil && hasRest(server, s)
	})
	if undo, err = editors.Seal(undo, spellings); err != nil {
		return nil, err
	}
	return undo, secrets.Set(ctx, h, done.undoName(), string(undo), io.Discard)
}

func hasRest(server *config.Server, s editors.Spelling) bool {
	texts := slices.AppendSeq(slices.Clone(server.Args), maps.Values(server.Env))
	return slices.ContainsFunc(texts, func(text string) bool {
		_, rest, _ := strings.Cut(text, "${secret:"+s.Name+"}")
		for cut := 1; cut < len(s.Text); cut++ {
			if strings.IndexByte("@#;&|", s.Text[cut]) >= 0 && strings.HasPrefix(rest, config.Literal(s.Text[cut:])) {
				return true
			}
		}
		return false
	})
}

// DropCopies takes a secret that is about to change out of the undo records that still hold it.
func DropCopies(ctx context.Context, h home.Dir, secret string) error {
	j, err := loadJournal(h)
	if err != nil {
		return fmt.Errorf("an undo record may hold the old value: %w", err)
	}
	cfg, err := config.Load(h.Config())
	if err != nil {
		return err
	}
	for _, done := range j.Wrapped {
		if !strings.HasPrefix(secret, done.Server+"-") {
			continue
		}
		if _, err := loadUndo(ctx, h, cfg, done); err != nil && !errors.Is(err, keystore.ErrNotFound) {
			return fmt.Errorf(
				"the undo record of %q may hold the old value, and cannot be rewritten: %w",
				done.Name,
				err,
			)
		}
	}
	return nil
}

// today gives each secret's present value, or nothing for one that the user has removed or let expire.
func (r *Run) today(ctx context.Context, cfg *config.Config) func(editors.Secret) (string, error) {
	return func(secret editors.Secret) (string, error) {
		value, err := secrets.Reclaim(ctx, r.Home, cfg, secret.Name, r.Place.Env)
		if errors.Is(err, keystore.ErrNotFound) {
			r.say(
				desktop.Style.Warn,
				"The secret %s is not set any more, so its place in the entry is left empty.",
				secret.Name,
			)
			return "", nil
		}
		return spell(secret.Form, value), err
	}
}
