package config

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Policy is an administrator's or a project's file.
type Policy struct {
	Bounds
	Tables   map[string]Table   // by "defaults", "builtin", or "servers." and a name
	Declared map[string]*Server // of a project; they have launch keys only
	Ignored  []Ignored
}

// Bounds are the keys that only an administrator has.
type Bounds struct {
	AllowServers []string `toml:"allow_servers"` // nil is every server
	DenyServers  []string `toml:"deny_servers"`
	Require      string   `toml:"require" oneof:"fenced confined"`
}

// Table is a policy's guard keys for some servers.
type Table struct {
	settings.Guards
	Lines map[string]int // of the keys that it sets
}

// Ignored is a key that counts for nothing where it stands.
type Ignored struct {
	Line int    `json:"line"`
	Key  string `json:"key"`
	Why  string `json:"why"`
}

type policyReader struct {
	Policy
	doc   *tomledit.Document
	admin bool
}

// ParsePolicy reads a project's file, or an administrator's. Its errors have the file, the line and the cause.
func ParsePolicy(path string, data []byte, admin bool) (*Policy, error) {
	if len(data) > limits.PolicyBytes {
		line := 1 + strings.Count(string(data[:limits.PolicyBytes]), "\n")
		return nil, fmt.Errorf("%s:%d: this file may be %d KiB at most; shorten it", path, line, limits.PolicyBytes>>10)
	}
	doc, err := tomledit.Parse(data)
	if syntax, ok := errors.AsType[*tomledit.SyntaxError](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", path, syntax.Line, syntax.Reason)
	}
	r := policyReader{Policy{Tables: map[string]Table{}, Declared: map[string]*Server{}}, doc, admin}
	if bad := r.read(); bad != nil {
		return nil, fmt.Errorf("%s:%d: %w", path, doc.Line(bad.path...), bad)
	}
	return &r.Policy, nil
}

func keysIn[T any]() []string {
	names, _ := keysOf(reflect.TypeFor[T]())
	return names
}

// take moves some keys out of a table.
func take(table map[string]any, keys []string) map[string]any {
	taken := map[string]any{}
	for _, key := range keys {
		if value, set := table[key]; set {
			taken[key] = value
			delete(table, key)
		}
	}
	return taken
}

func (r *policyReader) ignore(table map[string]any, path, keys []string) {
	for _, key := range slices.Sorted(maps.Keys(take(table, keys))) {
		whole := at(path, key)
		r.Ignored = append(r.Ignored, Ignored{r.doc.Line(whole...), tomledit.Key(whole...), "this file cannot set it"})
	}
}

func (r *policyReader) read() *keyError {
	values := maps.Clone(r.doc.Values)
	if found, set := values["version"]; set && found != int64(version) {
		return badKey([]string{"version"}, "must be %d; if a newer mcpguard wrote this, upgrade yours", version)
	}
	tables := take(values, []string{"version", "defaults", "builtin", "servers"})
	r.ignore(values, nil, keysIn[Config]())
	if !r.admin {
		r.ignore(values, nil, keysIn[Bounds]())
	}
	if bad := unknownKey(values, nil, append(keysIn[Bounds](), "version", "defaults", "builtin", "servers")); bad != nil {
		return bad
	}
	bad := cmp.Or(new(Config).decode(reflect.ValueOf(&r.Bounds).Elem(), values, nil),
		r.table(tables["defaults"], "defaults"), onlyBuiltinKeys(tables["builtin"]), r.table(tables["builtin"], "builtin"))
	servers, isTable := tables["servers"].(map[string]any)
	if !isTable && tables["servers"] != nil {
		bad = cmp.Or(bad, badKey([]string{"servers"}, "must be tables, as in [servers.NAME]"))
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		bad = cmp.Or(bad, r.table(servers[name], "servers", name))
	}
	return bad
}

func (r *policyReader) table(value any, path ...string) *keyError {
	keys, isTable := value.(map[string]any)
	if value == nil {
		return nil
	} else if !isTable {
		return badKey(path, "must be a table: a [header] in single brackets")
	}
	keys = maps.Clone(keys)
	r.ignore(keys, path, append([]string{"locked", "declared"}, settings.NotLayered...))
	if len(path) == 2 {
		if bad := cmp.Or(unknownKey(keys, path, keysIn[Server]()), r.declare(keys, path)); bad != nil {
			return bad
		}
	}
	t := Table{settings.Neutral(), map[string]int{}}
	for key := range keys {
		t.Lines[key] = r.doc.Line(at(path, key)...)
	}
	if bad := new(Config).decode(reflect.ValueOf(&t.Guards).Elem(), keys, path); bad != nil {
		return bad
	}
	if len(keys) > 0 {
		r.Tables[strings.Join(path, ".")] = t
	}
	return validateGuards(t.Guards, path)
}

// declare takes a server's launch keys out of its table.
func (r *policyReader) declare(keys map[string]any, path []string) *keyError {
	if r.admin {
		r.ignore(keys, path, keysIn[Launch]())
	}
	launch := take(keys, keysIn[Launch]())
	if len(launch) == 0 {
		return nil
	}
	if sandbox, is := launch["sandbox"].(map[string]any); is {
		sandbox = maps.Clone(sandbox)
		r.ignore(sandbox, at(path, "sandbox"), []string{"fixed", "partial"}) // those are of one machine
		launch["sandbox"] = sandbox
	}
	s := &Server{Name: path[1]}
	if bad := new(Config).decode(reflect.ValueOf(&s.Launch).Elem(), launch, path); bad != nil {
		return bad
	}
	r.Declared[s.Name] = s
	return s.validate()
}

// Digest names exactly this definition.
func (l Launch) Digest() string {
	walls, walled := cmp.Or(l.Sandbox, new(Sandbox)), l.Sandbox != nil
	l.Sandbox = nil
	// As a file would have them, so that a key which a later release adds changes no digest.
	keys, _ := pairsOf(reflect.ValueOf(l.normal())) // what was read can be written
	more, _ := pairsOf(reflect.ValueOf(*walls))
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %t", keys, more, walled)))
}

// Local is the server that a project's entry means by a name: the one that was declared so for this folder, or else
// the one of that name.
func (c *Config) Local(name, folder string) string {
	local, nearest := name, ""
	for _, s := range c.Servers {
		if d := s.Declared; d.Name == name && len(d.Folder) > len(nearest) && serves([]string{d.Folder}, folder) {
			local, nearest = s.Name, d.Folder
		}
	}
	return local
}

// Differences yields the guard keys in which g is not as base, but for the rules, each with its value for a reader.
func Differences(g, base settings.Guards) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		names, fields := keysOf(reflect.TypeFor[settings.Guards]())
		for i, name := range names {
			value := reflect.ValueOf(g).FieldByIndex(fields[i].Index).Interface()
			if name == "rules" || reflect.DeepEqual(value, reflect.ValueOf(base).FieldByIndex(fields[i].Index).Interface()) {
				continue
			}
			if list, is := value.([]string); is {
				value = tomledit.Strings(list)
			}
			if !yield(name, fmt.Sprint(value)) {
				return
			}
		}
	}
}
