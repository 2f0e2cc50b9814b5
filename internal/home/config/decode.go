package config

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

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
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(names, name) {
			return badKey(at(path, name), "unknown key; the nearest valid key is %q", textutil.Nearest(name, names, 1)[0])
		}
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
		if choices := strings.Fields(fields[i].Tag.Get("oneof")); len(choices) > 0 && !slices.Contains(choices, field.String()) {
			return badKey(at(path, name), `must be "%s"`, strings.Join(choices, `" or "`))
		}
	}
	return nil
}

// keysOf lists the keys of a struct, and the field of each.
func keysOf(table reflect.Type) (names []string, fields []reflect.StructField) {
	for _, field := range reflect.VisibleFields(table) {
		if name := field.Tag.Get("toml"); name != "" {
			names, fields = append(names, name), append(fields, field)
		}
	}
	return names, fields
}

func at(path []string, more ...string) []string { return slices.Concat(path, more) }

// quantity is a key that is written as a number with a unit. Its zero value is "off".
type quantity interface {
	Parse(text string) bool
	Example() string
}
