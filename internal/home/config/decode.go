package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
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
	data, err := disk.Head(path, limits.ConfigBytes+1)
	// Its folder may be unmounted for a moment. An empty config would end every server, and its tokens for good.
	if _, linkErr := os.Readlink(path); linkErr == nil && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is a link to a file that is not there; put that back, or remove the link", path)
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
		return badKey([]string{"version"}, "%d is newer than this mcpguard reads (%d); upgrade mcpguard", found,
			version)
	}
	rest := maps.Clone(values)
	delete(rest, "builtin")
	if bad := c.decode(reflect.ValueOf(c).Elem(), rest, nil); bad != nil {
		return bad
	}
	if bad := cmp.Or(c.validate(), c.readBuiltin(values["builtin"])); bad != nil {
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

// OfServer words a fault in one of a server's keys for a reader who has not seen that server's table.
func OfServer(err error) error {
	if bad, ok := errors.AsType[*keyError](err); ok && len(bad.path) > 2 {
		return fmt.Errorf("its %w", &keyError{bad.path[2:], bad.reason})
	}
	return err
}

// decode stores a TOML value in target. go-toml's own decoder ignores the case of keys, and quotes
// values in its errors.
func (c *Config) decode(target reflect.Value, value any, path []string) *keyError {
	if target.CanAddr() {
		if amount, is := reflect.TypeAssert[quantity](target.Addr()); is {
			if text, _ := value.(string); text != "off" && !amount.Parse(text) {
				return badKey(path, `must be "off", or %s`, amount.Example())
			} else if text == "off" {
				target.SetZero()
			}
			return nil
		}
	}
	switch target.Kind() {
	case reflect.String:
		text, ok := value.(string)
		if !ok {
			return badKey(path, "must be text in quotes")
		}
		if strings.ContainsRune(text, 0) {
			return badKey(path, "must not hold a NUL character")
		}
		target.SetString(text)
	case reflect.Int:
		number, ok := value.(int64)
		if !ok || target.OverflowInt(number) {
			return badKey(path, "must be a whole number, without quotes")
		}
		target.SetInt(number)
	case reflect.Bool:
		truth, ok := value.(bool)
		if !ok {
			return badKey(path, "must be true or false, without quotes")
		}
		target.SetBool(truth)
	case reflect.Slice:
		items, ok := value.([]any)
		if !ok {
			return badKey(path, `must be a list, as in ["a", "b"]`)
		}
		target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
		for i, item := range items {
			if bad := c.decode(target.Index(i), item, at(path, strconv.Itoa(i))); bad != nil {
				return bad
			}
		}
	case reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		if server, ok := reflect.TypeAssert[*Server](target); ok {
			server.Name, server.Guards = path[len(path)-1], replaceable(c.Defaults)
		}
		return c.decode(target.Elem(), value, path)
	default:
		table, ok := value.(map[string]any)
		if !ok {
			return badKey(path, `must be a table: a [header] in single brackets, or { key = "value" }`)
		}
		if target.Kind() == reflect.Map {
			return c.decodeMap(target, table, path)
		}
		return c.decodeStruct(target, table, path)
	}
	return nil
}

func (c *Config) decodeMap(target reflect.Value, table map[string]any, path []string) *keyError {
	target.Set(reflect.MakeMap(target.Type()))
	for _, name := range slices.Sorted(maps.Keys(table)) {
		item := reflect.New(target.Type().Elem()).Elem()
		if bad := c.decode(item, table[name], at(path, name)); bad != nil {
			return bad
		}
		target.SetMapIndex(reflect.ValueOf(name), item)
	}
	return nil
}

func (c *Config) decodeStruct(target reflect.Value, table map[string]any, path []string) *keyError {
	names, fields := keysOf(target.Type())
	if bad := unknownKey(table, path, names); bad != nil {
		return bad
	}
	for i, name := range names {
		value, ok := table[name]
		if !ok {
			continue
		}
		field := target.FieldByIndex(fields[i].Index)
		if bad := c.decode(field, value, at(path, name)); bad != nil {
			return bad
		}
		if choices := strings.Fields(fields[i].Tag.Get("oneof")); len(choices) > 0 &&
			!slices.Contains(choices, field.String()) {
			return badKey(at(path, name), `must be "%s"`, strings.Join(choices, `" or "`))
		}
	}
	return nil
}

func unknownKey(table map[string]any, path, names []string) *keyError {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(names, name) {
			return badKey(at(path, name), "unknown key; the nearest valid key is %q",
				textutil.Nearest(name, names, 1)[0])
		}
	}
	return nil
}

// keysOf lists the keys of a struct, and the field of each. Callers share the lists.
func keysOf(table reflect.Type) (names []string, fields []reflect.StructField) {
	type keys struct {
		names  []string
		fields []reflect.StructField
	}
	if known, is := keysByType.Load(table); is {
		return known.(keys).names, known.(keys).fields
	}
	for _, field := range reflect.VisibleFields(table) {
		if name := field.Tag.Get("toml"); name != "" {
			names, fields = append(names, name), append(fields, field)
		}
	}
	keysByType.Store(table, keys{slices.Clip(names), fields})
	return slices.Clip(names), fields
}

// Listing them anew for each table was half the time of reading a config.
var keysByType sync.Map

func at(path []string, more ...string) []string { return slices.Concat(path, more) }

// quantity is a key that is written as a number with a unit. Its zero value is "off".
type quantity interface {
	Parse(text string) bool
	Example() string
}
