package keystore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// Info is what is known of a secret without reading it.
type Info struct {
	Name    string
	Updated time.Time
	Purpose
	// Unfinished means that the value's Purpose is unknown, since a change of it is under way or was
	// interrupted, or the index was lost. It should not be used until it is set again.
	Unfinished bool
}

type entry struct {
	Updated time.Time `json:"updated,omitzero"`
	Purpose
	Unfinished bool `json:"unfinished,omitempty"`
	Erased     bool `json:"erased,omitempty"`
}

type entries = map[string]entry

// List returns the stored secrets in order of name. It never touches the keychain.
func (s *Store) List() ([]Info, error) {
	known, err := s.readIndex()
	if file, ok := s.values.(fileStore); ok && err == nil {
		err = file.correct(known)
	}
	if err != nil {
		return nil, err
	}
	var list []Info
	for _, name := range slices.Sorted(maps.Keys(known)) {
		e := known[name]
		list = append(list, Info{Name: name, Updated: e.Updated, Purpose: e.Purpose, Unfinished: e.Unfinished})
	}
	return list, nil
}

func (s *Store) indexPath() string { return filepath.Join(s.dir, string(s.kind)+"-index.json") }

func (s *Store) readIndex() (entries, error) {
	data, err := os.ReadFile(s.indexPath())
	if errors.Is(err, fs.ErrNotExist) {
		return entries{}, nil
	}
	if err != nil {
		return nil, diskError(err)
	}
	return decode[entry](data, s.indexPath(), "restore it, or delete it and set each secret again")
}

func (s *Store) writeIndex(known entries) error { return writeFile(s.indexPath(), encode(known)) }

const formatVersion = 1

// document is the shape of both the index and the file store's plaintext.
type document[T entry | []byte] struct {
	disk.Versioned
	Secrets map[string]T `json:"secrets"`
}

func (d *document[T]) Sound() bool { return d.Secrets != nil }

func encode[T entry | []byte](secrets map[string]T) []byte {
	data, _ := json.Marshal(document[T]{disk.Versioned{Version: formatVersion}, secrets}) //nolint:errchkjson // these types always encode
	return append(data, '\n')
}

func decode[T entry | []byte](data []byte, path, repair string) (map[string]T, error) {
	var doc document[T]
	if err := (disk.Format{Version: formatVersion, Repair: repair}).Decode(path, data, &doc); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return doc.Secrets, nil
}

func writeFile(path string, data []byte) error {
	if err := disk.Write(path, data); err != nil {
		return diskError(err)
	}
	return nil
}

// Purpose limits the use of a secret. A Store records it, and its callers enforce it.
type Purpose struct {
	Expires time.Time `json:"expires,omitzero"`
	Stage   string    `json:"stage,omitempty"`
}

// Lapsed reports whether the secret's time has passed.
func (p Purpose) Lapsed() bool { return !p.Expires.IsZero() && !time.Now().Before(p.Expires) }

// EraseLapsed deletes the value of each secret whose time has passed. List goes on showing them.
func (s *Store) EraseLapsed(ctx context.Context) error {
	known, err := s.readIndex()
	for name, seen := range known {
		if err == nil && seen.due() {
			err = s.change(ctx, name, func(ctx context.Context, known entries) error {
				if !known[name].due() { // it was set anew meanwhile
					return nil
				}
				return s.erase(ctx, known, name, known[name].Purpose)
			})
		}
	}
	return err
}

// due spares the value of an unfinished write, which may not be the one that has lapsed.
func (e entry) due() bool { return e.Lapsed() && !e.Erased && !e.Unfinished }

func (s *Store) erase(ctx context.Context, known entries, name string, purpose Purpose) error {
	if err := s.values.remove(ctx, name); err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	known[name] = entry{Updated: known[name].Updated, Purpose: purpose, Erased: true}
	return nil
}

// repurpose writes a value whose purpose differs from the recorded one. A value and the index cannot
// change together, so the index first says that it does not know which value is there.
func (s *Store) repurpose(ctx context.Context, known entries, name, value string) error {
	old, oldErr := s.values.get(ctx, name)
	if errors.Is(oldErr, ErrLocked) || errors.Is(oldErr, ErrTimeout) {
		return oldErr
	}
	was, listed := known[name]
	marked := was
	marked.Unfinished = true
	known[name] = marked
	if err := s.writeIndex(known); err != nil {
		return err
	}
	err := s.write(ctx, name, value)
	if err == nil {
		return nil
	}
	// A write that was refused outright must not cost the old value its use.
	if now, nowErr := s.values.get(ctx, name); ctx.Err() == nil && now == old && (nowErr == nil) == (oldErr == nil) {
		known[name] = was
		if !listed {
			delete(known, name)
		}
		err = errors.Join(err, s.writeIndex(known))
	}
	return err
}
