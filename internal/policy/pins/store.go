package pins

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const version = 1

// entry is a stored definition, pinned or pending. Digests are worked out on loading, so that a
// release which spells the canonical form differently finds no change.
type entry struct {
	Kind       Kind            `json:"kind"`
	Name       string          `json:"name"`
	Revision   string          `json:"revision,omitempty"`
	Since      time.Time       `json:"since"`
	Via        string          `json:"via,omitempty"`
	Grants     []string        `json:"grants,omitempty"` // of the session that was shown a pending one
	Definition json.RawMessage `json:"definition"`

	digest   string
	breaking []string
}

// file is the first line of a server's file. Each further line has the same form, and holds only what
// one page of a list changed, so that a long list is not written again for every page.
type file struct {
	Version int               `json:"version"`
	Settled map[Kind][]string `json:"settled"`
	Pinned  []*entry          `json:"pinned"`
	Pending []*entry          `json:"pending"`
	Told    []string          `json:"told,omitempty"`

	Withdrawn map[Kind][]string `json:"withdrawn,omitempty"` // names that are no longer pending
}

// state is a server's file in memory. Its entries never change.
type state struct {
	pinned, pending map[key]*entry
	settled         map[Kind][]string
	told            []string // digests of changes that were announced and then taken back
	err             error    // why the file cannot be used
	appended, torn  bool     // the file has further lines; the last of them was cut short
}

func newState() *state {
	return &state{pinned: map[key]*entry{}, pending: map[key]*entry{}, settled: map[Kind][]string{}}
}

func (s *state) clone() *state {
	return &state{
		pinned: maps.Clone(s.pinned), pending: maps.Clone(s.pending), settled: maps.Clone(s.settled), told: s.told,
	}
}

// apply takes in one line of the file.
func (s *state) apply(line file) {
	for kind, names := range line.Withdrawn {
		for _, name := range names {
			delete(s.pending, key{kind, name})
		}
	}
	for _, e := range line.Pinned {
		s.pinned[key{e.Kind, e.Name}] = e
	}
	for _, e := range line.Pending {
		s.pending[key{e.Kind, e.Name}] = e
	}
	maps.Copy(s.settled, line.Settled)
	if len(line.Told) > 0 {
		met := map[string]bool{}
		s.told = slices.DeleteFunc(slices.Concat(s.told, line.Told), func(digest string) (repeated bool) {
			repeated, met[digest] = met[digest], true
			return repeated
		})
		s.told = s.told[max(0, len(s.told)-limits.PinMemory):]
	}
}

// change describes a pending entry, against the pin of its name if there is one.
func (e *entry) change(pin *entry) Change {
	c := Change{Kind: e.Kind, Name: e.Name, Digest: e.digest, New: e.Definition, Breaking: e.breaking, Since: e.Since}
	if pin != nil {
		c.Old = pin.Definition
	}
	return c
}

func (s *state) change(e *entry) Change { return e.change(s.pinned[key{e.Kind, e.Name}]) }

// path marks capitals, since two servers may differ only in case and a file system may ignore it.
func path(h home.Dir, server string) string {
	var name strings.Builder
	for _, r := range url.QueryEscape(server) {
		if 'A' <= r && r <= 'Z' {
			name.WriteByte('!')
		}
		name.WriteRune(r)
	}
	return filepath.Join(h.State("pins"), name.String()+".json")
}

func load(path string) *state {
	s := newState()
	data, err := disk.Head(path, limits.PinFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return s
	} else if err != nil {
		return &state{err: fmt.Errorf("cannot read the pins: %w", err)}
	}
	lines := json.NewDecoder(bytes.NewReader(disk.Text(data)))
	for first := true; ; first = false {
		var line file
		err := lines.Decode(&line)
		if !first && errors.Is(err, io.EOF) {
			break
		}
		if !first && err != nil && !bytes.HasSuffix(data, []byte("\n")) { // its page was never served
			s.torn = true
			break
		}
		if line.Version > version {
			return &state{err: fmt.Errorf("%s has version %d; upgrade mcpguard, "+
				"or remove the file to pin the server afresh", path, line.Version)}
		}
		if err != nil || line.Version != version || line.Settled == nil || !sound(line.Pinned) || !sound(line.Pending) {
			return &state{err: fmt.Errorf("%s is corrupt; restore it, or remove it to pin the server afresh", path)}
		}
		s.apply(line)
		s.appended = !first
	}
	for k, e := range s.pending {
		e.breaking = Breaking(k.kind, s.change(e).Old, e.Definition)
	}
	return s
}

// sound reports whether the list is there and every entry is whole. It works out their digests.
func sound(list []*entry) bool {
	met := map[key]bool{}
	for _, e := range list {
		if e == nil || !slices.Contains([]Kind{Tool, Prompt, Instructions}, e.Kind) {
			return false
		}
		e.digest = digestOf(e.Kind, e.Definition)
		if name, ok := nameOf(e.Kind, e.Definition); !ok || name != e.Name || e.digest == "" {
			return false
		}
		met[key{e.Kind, e.Name}] = true
	}
	return list != nil && len(met) == len(list)
}

func sorted(entries map[key]*entry) []*entry {
	list := slices.AppendSeq(make([]*entry, 0, len(entries)), maps.Values(entries))
	slices.SortFunc(list, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return list
}

var errFull = fmt.Errorf("the server's definitions are over the limit of %d, or %d MiB", limits.Pins,
	limits.PinFileBytes>>20)

func (f file) encode() ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(f)
	return data.Bytes(), err
}

func (s *state) save(path string) error {
	data, err := file{version, s.settled, sorted(s.pinned), sorted(s.pending), s.told, nil}.encode()
	if len(s.pinned)+len(s.pending) > limits.Pins || len(data) > limits.PinFileBytes {
		return fmt.Errorf(`%w; remove %s to pin it afresh, or set pin = "off"`, errFull, path)
	}
	if err == nil {
		err = disk.Write(path, data)
	}
	if err != nil {
		return fmt.Errorf("cannot save the pins: %w", err)
	}
	return nil
}

func appendLine(path string, line []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(line)
	return errors.Join(err, f.Sync(), f.Close())
}

// Read returns what is stored of a server, and writes nothing. One never seen has an empty Book.
func Read(h home.Dir, server string) (*Book, error) {
	s := load(path(h, server))
	if s.err != nil {
		return nil, s.err
	}
	book := &Book{}
	for _, e := range sorted(s.pinned) {
		book.Pinned = append(book.Pinned, Pin{e.Kind, e.Name, e.Definition, e.Since, e.Via, e.Revision})
	}
	for _, e := range sorted(s.pending) {
		book.Pending = append(book.Pending, s.change(e))
	}
	return book, nil
}
