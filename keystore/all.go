package keystore

import (
	"context"
	"errors"
	"maps"
	"slices"
)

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
