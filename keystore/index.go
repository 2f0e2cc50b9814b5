package keystore

import (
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
	Version int          `json:"version"`
	Secrets map[string]T `json:"secrets"`
}

func encode[T entry | []byte](secrets map[string]T) []byte {
	data, _ := json.Marshal(document[T]{formatVersion, secrets}) //nolint:errchkjson // these types always encode
	return append(data, '\n')
}

// decode keeps the parser's error to itself, since that may quote a value.
func decode[T entry | []byte](data []byte, path, repair string) (map[string]T, error) {
	var doc document[T]
	err := json.Unmarshal(data, &doc)
	if doc.Version > formatVersion {
		return nil, fmt.Errorf("%w: %s has version %d; upgrade mcpguard", ErrUnavailable, path, doc.Version)
	}
	if err != nil || doc.Version != formatVersion || doc.Secrets == nil {
		return nil, fmt.Errorf("%w: %s is damaged; %s", ErrUnavailable, path, repair)
	}
	return doc.Secrets, nil
}

func writeFile(path string, data []byte) error {
	if err := disk.Write(path, data); err != nil {
		return diskError(err)
	}
	return nil
}
