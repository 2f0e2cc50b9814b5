package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

type envelope[T any] struct {
	Version int `json:"version"`
	Data    *T  `json:"data"`
}

// ReadState returns the zero value if there is no file. Its error names a file that is damaged or too new.
func ReadState[T any](path string, version int) (value T, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err != nil {
		return value, err
	}
	var stored envelope[T]
	switch err := json.Unmarshal(text, &stored); {
	case stored.Version > version:
		return value, fmt.Errorf("%s was written by a newer mcpguard, in version %d", path, stored.Version)
	case err != nil || stored.Version != version || stored.Data == nil:
		return value, fmt.Errorf("%s is damaged", path)
	}
	return *stored.Data, nil
}

// WriteState replaces the file. value must not be a nil map or slice, which would read as damage.
func WriteState[T any](path string, version int, value T) error {
	text, err := json.Marshal(envelope[T]{version, &value})
	if err != nil {
		return err
	}
	return Write(path, text)
}
