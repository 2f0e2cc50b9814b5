package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ErrDamaged is part of the error for stored JSON that cannot be used.
var ErrDamaged = errors.New("damaged")

// Stored is a pointer to a struct that embeds Versioned.
type Stored interface {
	version() *int
	// Sound reports whether what has been read is whole.
	Sound() bool
}

// Versioned comes first in all that is stored as JSON.
type Versioned struct {
	Version int `json:"version"`
}

func (v *Versioned) version() *int { return &v.Version }

// Sound is for what needs no check of its own.
func (*Versioned) Sound() bool { return true }

// Format is one kind of stored JSON.
type Format struct {
	Version int
	Repair  string // the next step after damage; with none, errors give no next step at all
}

// Read leaves into as it is if there is no file.
func (f Format) Read(path string, into Stored) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return f.advise(err, "check the permissions there")
	}
	return f.Decode(path, text, into)
}

// Decode calls the text by name in its errors. It keeps the parser's own to itself, since that may quote a value.
func (f Format) Decode(name string, text []byte, into Stored) error {
	err := json.Unmarshal(text, into)
	switch found := *into.version(); {
	case found > f.Version:
		return f.advise(fmt.Errorf("%s was written by a newer mcpguard, in version %d", name, found),
			"upgrade mcpguard")
	case err != nil || found != f.Version || !into.Sound():
		return f.advise(fmt.Errorf("%s is %w", name, ErrDamaged), f.Repair)
	}
	return nil
}

func (f Format) advise(err error, next string) error {
	if f.Repair == "" {
		return err
	}
	return fmt.Errorf("%w; %s", err, next)
}

// Write replaces the file, and gives value the format's version.
func (f Format) Write(path string, value Stored) error {
	*value.version() = f.Version
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return Write(path, text)
}

type envelope[T any] struct {
	Versioned
	Data *T `json:"data"`
}

func (e *envelope[T]) Sound() bool { return e.Data != nil }

// ReadState reads a file that holds one value, which is zero if there is no file.
func ReadState[T any](path string, version int) (value T, err error) {
	var stored envelope[T]
	if err := (Format{Version: version}).Read(path, &stored); err != nil || stored.Data == nil {
		return value, err
	}
	return *stored.Data, nil
}

// WriteState replaces the file. value must not be a nil map or slice, which would read as damage.
func WriteState[T any](path string, version int, value T) error {
	return Format{Version: version}.Write(path, &envelope[T]{Data: &value})
}
