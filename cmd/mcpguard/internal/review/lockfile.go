package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// LockName is the file's name.
const LockName = "mcpguard.lock"

const version = 1

type file struct {
	Version int              `json:"version"`
	Servers map[string]entry `json:"servers"`
}

// entry is one server. It says nothing of how the server is started, which differs by machine.
type entry struct {
	Instructions json.RawMessage `json:"instructions,omitempty"`
	Prompts      definitions     `json:"prompts,omitempty"`
	Tools        definitions     `json:"tools"`
}

type definitions map[string]json.RawMessage

func (e entry) of(kind pins.Kind) definitions {
	switch {
	case kind == pins.Tool:
		return e.Tools
	case kind == pins.Prompt:
		return e.Prompts
	case e.Instructions != nil:
		return definitions{"": e.Instructions}
	}
	return nil
}

// read returns fs.ErrNotExist only if nothing is there: a cloned link must not steer a write elsewhere.
func read(path string) (f file, err error) {
	if _, err := os.Lstat(path); err != nil {
		return f, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > limits.LockFileBytes {
		return f, fmt.Errorf("%s is not a file of at most %d MiB; move it away and run `mcpguard lock`", path, limits.LockFileBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return f, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		err = json.Unmarshal(data, &f)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d is not JSON", 1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")))
	} else if err != nil || f.Version != version || f.Servers == nil {
		err = errors.New("it is not a lock file")
	}
	for name := range f.Servers {
		if err == nil {
			err = config.ValidName(name)
		}
	}
	switch {
	case f.Version > version:
		return f, fmt.Errorf("%s has version %d; upgrade mcpguard", path, f.Version)
	case err != nil:
		return f, fmt.Errorf("%s cannot be read: %w; restore it, or delete it and run `mcpguard lock`", path, err)
	}
	return f, nil
}

func (f file) write(path string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(f); err != nil {
		return err
	}
	data := escapeInvisible(text.Bytes())
	if len(data) > limits.LockFileBytes {
		return fmt.Errorf("%s would be over %d MiB; lock fewer servers", path, limits.LockFileBytes>>20)
	}
	_, missing := os.Lstat(path)
	if err := disk.Write(path, data); err != nil || missing == nil {
		return err
	}
	return os.Chmod(path, 0o644) //nolint:gosec // it is made to be shared
}

// escapeInvisible spells out what a reader of the file's diff would not see. The JSON means the same.
func escapeInvisible(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r <= '~' || textutil.Escape(string(r)) == string(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// normal is equal for a definition and for what reading it back from the file gives.
func normal(definition []byte) []byte {
	if definition == nil {
		return nil
	}
	return escapeInvisible(pins.Canonical(definition))
}
