// Package keystore keeps secrets in the OS keychain or in an encrypted file, and runs commands
// that print one. No error from this package contains a secret's value.
package keystore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Kind says where a Store keeps its values.
type Kind string

// The kinds of Store.
const (
	OS   Kind = "os"   // Secret Service, macOS Keychain or Windows Credential Manager
	File Kind = "file" // an age file, with its key beside it
)

// Failures to tell apart with errors.Is. The error that wraps one names the fix.
var (
	ErrNotFound    = errors.New("not set")
	ErrLocked      = errors.New("the keychain is locked")
	ErrTimeout     = errors.New("no answer in time")
	ErrUnavailable = errors.New("the keystore is unavailable")
)

const deadline = limits.KeystoreSeconds * time.Second

// backend holds values. Writers are serialised by the Store; a reader may run beside a writer.
type backend interface {
	get(ctx context.Context, name string) (string, error)
	set(ctx context.Context, name, value string) error
	remove(ctx context.Context, name string) error
}

// Store is one keystore. Any number of goroutines and processes may use it at once.
// It holds no connection, so it outlives a restart of the keychain.
type Store struct {
	dir    string
	kind   Kind
	values backend
}

// Detect returns OS if this session has a keychain, even a locked or slow one, and otherwise File.
func Detect(ctx context.Context) Kind {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	// No secret can have this name, so the probe reads nothing.
	if _, err := platformKeychain().get(ctx, "#probe"); errors.Is(err, ErrUnavailable) {
		return File
	}
	return OS
}

// Open returns the Store of that kind whose own files are in dir. It does no I/O.
func Open(dir string, kind Kind) *Store {
	s := &Store{dir: dir, kind: kind}
	switch kind {
	case OS:
		s.values = newKeychain(dir, platformKeychain())
	case File:
		s.values = fileStore{dir}
	}
	return s
}

var namePattern = textutil.LazyRegexp(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// ValidName reports whether a user may give a secret this name. A Store also takes two such names
// joined by a slash, which keeps mcpguard's own secrets out of a user's reach.
func ValidName(name string) bool {
	return len(name) <= limits.SecretNameBytes && namePattern().MatchString(name)
}

// Get returns a secret's value, whether or not List knows of it.
func (s *Store) Get(ctx context.Context, name string) (value string, err error) {
	err = s.use(ctx, name, func(ctx context.Context) error {
		value, err = s.values.get(ctx, name)
		return err
	})
	return value, err
}

// Set stores a value with no Purpose, and reads it back. Interrupted, it leaves the old value or the new.
func (s *Store) Set(ctx context.Context, name, value string) error {
	return s.SetFor(ctx, name, value, Purpose{})
}

// SetFor is Set with a Purpose. Interrupted, it leaves each value with its own, or Info.Unfinished.
// Of a secret that has lapsed already, only the Purpose is kept.
func (s *Store) SetFor(ctx context.Context, name, value string, purpose Purpose) error {
	if len(value) > limits.SecretBytes {
		return fmt.Errorf("a secret may be at most %d KiB; check that this is the right value", limits.SecretBytes>>10)
	}
	purpose.Expires = purpose.Expires.UTC()
	return s.change(ctx, name, func(ctx context.Context, known entries) (err error) {
		switch {
		case purpose.Lapsed():
			return s.erase(ctx, known, name, purpose)
		case purpose == known[name].Purpose:
			err = s.write(ctx, name, value)
		default:
			err = s.repurpose(ctx, known, name, value)
		}
		known[name] = entry{Updated: time.Now().UTC(), Purpose: purpose} // exact: it tells one value from the next
		return err
	})
}

func (s *Store) write(ctx context.Context, name, value string) error {
	if err := s.values.set(ctx, name, value); err != nil {
		return err
	}
	stored, err := s.values.get(ctx, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if err != nil || stored != value {
		return errors.New("the keystore did not keep the value; try again, or change keystore with " +
			"`mcpguard secret move`")
	}
	return nil
}

// Delete removes a secret. It returns ErrNotFound if there was neither a value nor an entry in List.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.change(ctx, name, func(ctx context.Context, known entries) error {
		_, listed := known[name]
		delete(known, name)
		err := s.values.remove(ctx, name)
		if listed && errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
}

// change runs edit as the only writer, and saves the index if it succeeds.
func (s *Store) change(ctx context.Context, name string, edit func(context.Context, entries) error) error {
	return s.use(ctx, name, func(ctx context.Context) error {
		lock, err := disk.WaitLock(ctx, filepath.Join(s.dir, string(s.kind)+".lock"))
		if errors.Is(err, disk.ErrHeld) {
			return fmt.Errorf("%w: another mcpguard is writing to the keystore; try again", ErrTimeout)
		}
		if err != nil {
			return diskError(err)
		}
		defer lock.Release()
		known, err := s.readIndex()
		if err != nil {
			return err
		}
		if err := edit(ctx, known); err != nil {
			return err
		}
		return s.writeIndex(known)
	})
}

// use checks the name, sets the deadline, and says which secret an error is about.
func (s *Store) use(ctx context.Context, name string, action func(context.Context) error) error {
	if s.values == nil {
		return fmt.Errorf(`%w: there is no kind %q; use "os" or "file"`, ErrUnavailable, s.kind)
	}
	first, second, internal := strings.Cut(name, "/")
	if !ValidName(first) || internal && !ValidName(second) {
		return fmt.Errorf("not a secret's name: use up to %d letters, digits, '.', '_' and '-', starting with a "+
			"letter or digit", limits.SecretNameBytes)
	}
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	switch err := action(ctx); {
	case err == nil:
		return nil
	case !errors.Is(err, ErrNotFound):
		return fmt.Errorf("secret %s: %w", name, err)
	case internal:
		return fmt.Errorf("secret %s is %w", name, ErrNotFound)
	default:
		return fmt.Errorf("secret %s is %w; run `mcpguard secret set %[1]s`", name, ErrNotFound)
	}
}

func diskError(err error) error {
	return fmt.Errorf("%w: %w; check the permissions there, and that the disk has room", ErrUnavailable, err)
}

// unprompted marks a context in which an item that is locked by itself stays so.
type unprompted struct{}

// All returns the value of every secret, and never makes the keychain prompt. A keychain is asked for those
// in List, and for the names in also. With an error it returns what it could read.
func (s *Store) All(ctx context.Context, also ...string) (map[string]string, error) {
	all := map[string]string{}
	if file, isFile := s.values.(fileStore); isFile {
		values, err := file.load()
		for name, value := range values {
			all[name] = string(value)
		}
		return all, err
	}
	known, failed := s.readIndex()
	names := slices.Concat(slices.Collect(maps.Keys(known)), also)
	if len(names) > 0 && wouldPrompt(ctx) {
		return all, errKeychainLocked
	}
	ctx = context.WithValue(ctx, unprompted{}, true)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch value, err := s.Get(ctx, name); {
		case err == nil:
			all[name] = value
		case errors.Is(err, ErrLocked), errors.Is(err, ErrTimeout):
			return all, err
		case !errors.Is(err, ErrNotFound):
			failed = err
		}
	}
	return all, failed
}
