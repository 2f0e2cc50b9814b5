package setup

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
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
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/keystore"
)

var journalFormat = disk.Format{
	Version: 1, Repair: "restore it, or delete it and do without `setup --undo` for the servers moved so far",
}

// journal says what setup has done, or was about to: it is written before the deed. It has no value
// from an editor's file. The bytes that an entry had, less its secrets, are in the keystore.
type journal struct {
	disk.Versioned
	Wrapped []record `json:"wrapped"`
	Made    []string `json:"made"` // the servers that setup added to the config
	Seen    []spot   `json:"seen"` // the unguarded entries that the user has been shown
	Kept    []kept   `json:"kept,omitempty"`
	// HookFiles are those that were made for a hook, and go with it.
	HookFiles []string `json:"hook_files,omitempty"`

	path string
}

// kept ties an entry that was given back to the server that stayed, so that a later setup returns to it.
type kept struct {
	spot
	Server string `json:"server"`
	Digest string `json:"digest"` // of the entry's definition, which has no secret
}

func (t *translation) digest() string {
	definition, _ := json.Marshal(t.server.Launch) //nolint:errchkjson,musttag // text, lists and tables
	return fmt.Sprintf("%x", sha256.Sum256(definition))
}

// spot is where an entry is.
type spot struct {
	Path   string `json:"path"`
	Folder string `json:"folder,omitempty"`
	Name   string `json:"name"`
}

type record struct {
	spot
	ID      string `json:"id"`
	Editor  string `json:"editor"`
	Project string `json:"project,omitempty"`
	Server  string `json:"server"`
}

func spotOf(file *editors.File, entry *editors.Entry) spot {
	return spot{file.Path, entry.Folder, entry.Name}
}

// undoName is the keystore's item with the entry's old bytes.
func (r record) undoName() string { return "setup/" + r.ID }

func loadJournal(h home.Dir) (*journal, error) {
	j := &journal{path: h.State("setup.json")}
	return j, journalFormat.Read(j.path, j)
}

func (j *journal) save() error {
	j.Version = journalFormat.Version
	data, err := json.MarshalIndent(j, "", "  ")
	if err == nil {
		err = disk.Write(j.path, data)
	}
	if err != nil {
		return fmt.Errorf("cannot record what setup does: %w; check that the disk has room", err)
	}
	return nil
}

func (j *journal) find(at spot) int {
	return slices.IndexFunc(j.Wrapped, func(r record) bool { return r.spot == at })
}

// intend notes that an entry is about to be wrapped.
func (j *journal) intend(u *use) {
	at := j.find(spotOf(u.file, u.entry))
	if at < 0 {
		at = len(j.Wrapped)
		j.Wrapped = append(j.Wrapped, record{
			spotOf(u.file, u.entry), strings.ToLower(rand.Text()[:12]), u.file.Editor, u.file.Project, "",
		})
	}
	j.Wrapped[at].Server = u.server.Name
}

// unguarded visits the entries that do not run mcpguard.
func unguarded(files []*editors.File, visit func(*editors.File, *editors.Entry)) {
	for _, file := range files {
		for _, entry := range file.Entries {
			if _, guarded := entry.Connects(); !guarded {
				visit(file, entry)
			}
		}
	}
}

func (j *journal) noteSeen(files []*editors.File) {
	unguarded(files, func(file *editors.File, entry *editors.Entry) { j.see(spotOf(file, entry)) })
}

func (j *journal) see(at spot) {
	if !slices.Contains(j.Seen, at) {
		j.Seen = append(j.Seen, at)
	}
}

// Bypass is an entry that does not go through mcpguard, and that setup did not leave so.
type Bypass struct {
	Editor, Name string
	Unwrapped    bool // it did once
	Project      bool
}

// Bypasses lists the entries that the user has not chosen to leave unguarded. ever is whether setup has run.
func Bypasses(h home.Dir, place editors.Place) (found []Bypass, ever bool, err error) {
	j, err := loadJournal(h)
	if err != nil {
		return nil, false, err
	}
	unguarded(editors.Find(place), func(file *editors.File, entry *editors.Entry) {
		at := spotOf(file, entry)
		// A project's file that setup never rewrote is the team's business, and scan's.
		ours := file.Project == "" || slices.ContainsFunc(j.Wrapped, func(r record) bool { return r.Path == file.Path })
		if ours && !entry.Disabled && !slices.Contains(j.Seen, at) {
			found = append(found, Bypass{file.Editor, entry.Name, j.find(at) >= 0, file.Project != ""})
		}
	})
	return found, len(j.Wrapped)+len(j.Seen) > 0, nil
}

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
	undo, err = editors.Seal(undo, spellings)
	if err != nil {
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
