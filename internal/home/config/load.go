package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Load reads the config at path. A missing file is an empty config.
func Load(path string) (*Config, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	cfg, _, err := parse(path, data)
	return cfg, err
}

// read returns nil for a missing file, and stops one byte past the limit, for parse to refuse.
func read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() { // opening a pipe would block
		return nil, fmt.Errorf("%s is not a regular file; move it away", path)
	}
	// Its folder may be unmounted for a moment. An empty config would end every server, and its tokens for good.
	if _, linkErr := os.Readlink(path); linkErr == nil && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is a link to a file that is not there; put that back, or remove the link", path)
	}
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(file, limits.ConfigBytes+1))
		_ = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return data, nil
}

func parse(path string, data []byte) (*Config, *tomledit.Document, error) {
	if len(data) > limits.ConfigBytes {
		return nil, nil, fmt.Errorf("%s: a config may be %d KiB at most; shorten it", path, limits.ConfigBytes>>10)
	}
	doc, err := tomledit.Parse(data)
	if syntax, ok := errors.AsType[*tomledit.SyntaxError](err); ok {
		return nil, nil, fmt.Errorf("%s:%d: %s", path, syntax.Line, syntax.Reason)
	}
	cfg := Default()
	if bad := cfg.read(doc.Values); bad != nil {
		return nil, nil, fmt.Errorf("%s:%d: %w", path, doc.Line(bad.path...), bad)
	}
	return cfg, doc, nil
}

func (c *Config) read(values map[string]any) *keyError {
	// First, because a newer file's unknown keys are not the user's mistake.
	if found, ok := values["version"].(int64); ok && found > version {
		return badKey([]string{"version"}, "%d is newer than this mcpguard reads (%d); upgrade mcpguard", found, version)
	}
	if bad := c.decode(reflect.ValueOf(c).Elem(), values, nil); bad != nil {
		return bad
	}
	if bad := c.validate(); bad != nil {
		return bad
	}
	// Last, so that an error counts a server's rules as its own table does.
	for _, server := range c.Servers {
		addUp(&server.Guards, c.Defaults)
	}
	return nil
}

// keyError is a fault in one key. It never holds the key's value, which may be a credential.
type keyError struct {
	path   []string
	reason string
}

func badKey(path []string, format string, args ...any) *keyError {
	return &keyError{path, fmt.Sprintf(format, args...)}
}

func (e *keyError) Error() string {
	return textutil.Line(tomledit.Key(e.path...), 120) + ": " + e.reason
}
