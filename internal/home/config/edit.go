package config

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const lockPatience = 10 * time.Second

// SetKeystore records which keystore holds the secrets.
func SetKeystore(ctx context.Context, path, kind string) error {
	return edit(ctx, path, func(_ *Config, doc *tomledit.Document) ([]byte, error) {
		return doc.Set([]string{"keystore"}, tomledit.String(kind))
	})
}

// AddServer adds a server under a name that is free. Keys at their zero value are left out.
func AddServer(ctx context.Context, path string, s *Server) error {
	if err := s.Validate(); err != nil {
		return err
	}
	pairs, err := s.pairs()
	if err != nil {
		return err
	}
	return edit(ctx, path, func(cfg *Config, doc *tomledit.Document) ([]byte, error) {
		if cfg.Servers[s.Name] != nil {
			return nil, fmt.Errorf("server %[1]s exists already; choose another name, or run "+
				"`mcpguard remove %[1]s` first", s.Name)
		}
		return doc.AddTable([]string{"servers", s.Name}, pairs)
	})
}

// RemoveServer removes a server, however the file spells it.
func RemoveServer(ctx context.Context, path, name string) error {
	return edit(ctx, path, func(cfg *Config, doc *tomledit.Document) ([]byte, error) {
		if _, err := cfg.Server(name); err != nil {
			return nil, err
		}
		return doc.Remove("servers", name)
	})
}

// SetHardening changes a server's hardening in one write. A key that stays the same keeps its text.
func SetHardening(ctx context.Context, path, name string, h Hardening) error {
	return edit(ctx, path, func(cfg *Config, doc *tomledit.Document) ([]byte, error) {
		server, err := cfg.Server(name)
		if err != nil {
			return nil, err
		}
		return bytesOf(relaunch(doc, server, server.With(h)))
	})
}

// Put gives a server these launch keys and `declared` in one write. It is added with its folders if it is not there.
func Put(ctx context.Context, path string, s *Server) error {
	return edit(ctx, path, func(cfg *Config, doc *tomledit.Document) ([]byte, error) {
		return bytesOf(relaunch(doc, cfg.Servers[s.Name], s))
	})
}

// Declare returns a project's file with these launch keys for a server, or with none if s has only its name.
func Declare(path string, file []byte, s *Server) ([]byte, error) {
	if len(file) == 0 {
		file = []byte(Blank)
	}
	policy, err := ParsePolicy(path, file, false)
	if err != nil {
		return nil, err
	}
	doc, _ := tomledit.Parse(file) // it just was
	was := policy.Declared[s.Name]
	if _, guarded := policy.Tables["servers."+s.Name]; guarded {
		was = cmp.Or(was, new(Server))
	} else if s.Equal(Launch{}) {
		return doc.Remove("servers", s.Name)
	}
	file, err = bytesOf(relaunch(doc, was, s))
	if err == nil {
		_, err = ParsePolicy(path, file, false)
	}
	return file, err
}

// Blank is a new file.
const Blank = "version = 1\n"

func bytesOf(doc *tomledit.Document, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return doc.Bytes(), nil
}

// relaunch writes the launch keys in which a server differs from what it was, which is nil if it has no table.
func relaunch(doc *tomledit.Document, was, now *Server) (_ *tomledit.Document, err error) {
	at := []string{"servers", now.Name}
	bare := func(s *Server) Server {
		return Server{Launch: s.With(Hardening{Locked: s.Locked}).normal(), Declared: s.Declared}
	}
	if was == nil {
		was = new(bare(now))
		was.Folders = now.Folders
		doc, err = addTable(doc, at, *was)
	} else {
		doc, err = change(doc, at, bare(was), bare(now))
	}
	at = append(at, "sandbox")
	switch {
	case err != nil || was.Sandbox == nil && now.Sandbox == nil:
		return doc, err
	case now.Sandbox == nil:
		return parsed(doc.Remove(at...))
	case was.Sandbox == nil:
		return addTable(doc, at, *now.Sandbox)
	}
	return change(doc, at, *was.Sandbox, *now.Sandbox)
}

func addTable[T any](doc *tomledit.Document, path []string, table T) (*tomledit.Document, error) {
	pairs, err := pairsOf(reflect.ValueOf(table))
	if err != nil {
		return nil, err
	}
	return parsed(doc.AddTable(path, pairs))
}

func parsed(file []byte, err error) (*tomledit.Document, error) {
	if err != nil {
		return nil, err
	}
	return tomledit.Parse(file)
}

// change writes the keys in which two values of the table at path differ.
func change[T any](doc *tomledit.Document, path []string, was, now T) (*tomledit.Document, error) {
	old, oldErr := pairsOf(reflect.ValueOf(was))
	pairs, err := pairsOf(reflect.ValueOf(now))
	err = errors.Join(oldErr, err)
	for _, pair := range old { // first, since a table with a header of its own cannot be set
		at := slices.IndexFunc(pairs, func(p tomledit.Pair) bool { return p.Key == pair.Key })
		if err == nil && (at < 0 || pairs[at] != pair && pair.Value[0] == '{') {
			doc, err = parsed(doc.Remove(append(slices.Clone(path), pair.Key)...))
		}
	}
	for _, pair := range pairs {
		if err == nil && !slices.Contains(old, pair) {
			doc, err = parsed(doc.Set(append(slices.Clone(path), pair.Key), pair.Value))
		}
	}
	return doc, err
}

// Server returns the server of this name, or an error that suggests another.
func (c *Config) Server(name string) (*Server, error) {
	if server := c.Servers[name]; server != nil {
		return server, nil
	}
	if near := textutil.Nearest(name, slices.Collect(maps.Keys(c.Servers)), 1); len(near) > 0 {
		return nil, fmt.Errorf("there is no server %q; the nearest name is %s", name, near[0])
	}
	return nil, fmt.Errorf("there is no server %q; the config has none", name)
}

// HideTools adds tools to the hide list of each server. A name must hold no * or ?, since the list
// is of globs, which have no escape.
func HideTools(ctx context.Context, path string, tools map[string][]string) error {
	return edit(ctx, path, func(cfg *Config, doc *tomledit.Document) ([]byte, error) {
		for _, name := range slices.Sorted(maps.Keys(tools)) {
			server, err := cfg.Server(name)
			if err != nil {
				return nil, err
			}
			added := slices.DeleteFunc(slices.Clone(tools[name]), func(tool string) bool { return !server.Shows(tool) })
			if at := slices.IndexFunc(added, IsGlob); at >= 0 {
				return nil, fmt.Errorf("cannot hide %q alone: it would match other tools too", added[at])
			}
			file, err := doc.Append([]string{"servers", name, "hide"}, added)
			if err == nil {
				doc, err = tomledit.Parse(file)
			}
			if err != nil {
				return nil, err
			}
		}
		return doc.Bytes(), nil
	})
}

// IsGlob reports whether a name, written to a list of globs, would match more than itself.
func IsGlob(name string) bool { return strings.ContainsAny(name, "*?") }

func (s *Server) pairs() ([]tomledit.Pair, error) {
	return pairsOf(reflect.ValueOf(Server{Launch: s.normal(), Guards: s.Guards}))
}

func pairsOf(table reflect.Value) ([]tomledit.Pair, error) {
	var pairs []tomledit.Pair
	names, fields := keysOf(table.Type())
	for i, name := range names {
		field := table.FieldByIndex(fields[i].Index)
		if field.IsZero() || field.Kind() == reflect.Map && field.Len() == 0 {
			continue
		}
		pair := tomledit.Pair{Key: name}
		switch value := field.Interface().(type) {
		case string:
			pair.Value = tomledit.String(value)
		case bool:
			pair.Value = "true"
		case []string:
			pair.Value = tomledit.Strings(value)
		case map[string]string:
			pair.Value = tomledit.StringMap(value)
		case map[string][]string:
			var inner []tomledit.Pair
			for _, key := range slices.Sorted(maps.Keys(value)) {
				inner = append(inner, tomledit.Pair{Key: key, Value: tomledit.Strings(value[key])})
			}
			pair.Value = tomledit.Inline(inner)
		case OAuth, Declared:
			inner, err := pairsOf(field)
			if err != nil {
				return nil, err
			}
			pair.Value = tomledit.Inline(inner)
		default:
			return nil, fmt.Errorf("cannot write %s; set it in the config by hand", name)
		}
		if !utf8.ValidString(string(pair.Value)) {
			return nil, fmt.Errorf("%s is not UTF-8 text, which a config cannot hold", name)
		}
		pairs = append(pairs, pair)
	}
	return pairs, nil
}

// edit replaces the file with what rewrite makes of it, provided that both load.
func edit(ctx context.Context, path string, rewrite func(*Config, *tomledit.Document) ([]byte, error)) error {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock, err := disk.WaitLock(ctx, path+".lock")
	if err != nil {
		return fmt.Errorf("cannot edit the config: %w", err)
	}
	defer lock.Release()

	before, err := read(path)
	if err != nil {
		return err
	}
	base := before
	if base == nil {
		base = []byte(Blank)
	}
	cfg, doc, err := parse(path, base)
	if err != nil {
		return fmt.Errorf("%w\nFix that first; nothing was changed", err)
	}
	after, err := rewrite(cfg, doc)
	if err != nil {
		return err
	}
	if _, _, err := parse(path, after); err != nil {
		if bad, ok := errors.AsType[*keyError](err); ok {
			return bad // without its line, which the file never had
		}
		return err
	}
	// A text editor does not take the lock.
	if now, err := read(path); err != nil || !bytes.Equal(now, before) {
		return fmt.Errorf("%s was saved by another program just now; run the command again", path)
	}
	sign(path, after)
	if err := disk.Write(path, after); err != nil {
		return fmt.Errorf("cannot write the config: %w; nothing was changed", err)
	}
	return nil
}
