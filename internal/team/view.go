// Package team lays an administrator's policy and a project's files over the user's config. They can only tighten.
package team

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/known"
)

// FileName is that of a project's file.
const FileName = ".mcpguard.toml"

// File is an administrator's or a project's, as it is in force.
type File struct {
	Path    string
	Admin   bool
	Digest  string         // of what is on disk; empty if nothing is
	Now     *config.Policy // what that says; nil if it is missing or bad
	Held    []Version      // in force: the present one, and those that it weakens without the user's approval
	Problem error
	Closed  bool // what should be in force is not known, so no server is served
}

// Version is one that a file has had.
type Version struct {
	Digest string         `json:"digest"`
	Text   []byte         `json:"text"`
	Policy *config.Policy `json:"-"`
}

// View is the files that count in one folder, the administrator's first. Nothing changes it.
type View []*File

// Apply returns a server with every layer over it, and why it may not be served, if so. With no layer it is the same.
func (v View) Apply(server *config.Server) (_ *config.Server, barred error) {
	if len(v) == 0 {
		return server, nil
	}
	layered, id := *server, known.Identify(server)
	for _, f := range v {
		// A project's broken file is left for the agent to mend.
		if f.Closed && (f.Admin || !server.Builtin) {
			barred = cmp.Or(barred, fmt.Errorf("no call is passed on until this is fixed: %w", f.Problem))
		}
		for _, version := range f.Held {
			for _, name := range tablesFor(server, id) {
				if table, set := version.Policy.Tables[name]; set {
					layered.Guards = layered.Under(settings.Layer{File: f.name(version), Guards: keysFor(server, name, table)})
				}
			}
			if f.Admin && !server.Builtin {
				barred = cmp.Or(barred, admit(f.Path, version.Policy.Bounds, server))
			}
		}
	}
	return &layered, barred
}

// tablesFor goes also by what a server is known as, so that another name for it escapes nothing.
func tablesFor(server *config.Server, id string) []string {
	if server.Builtin {
		return []string{"defaults", "builtin"}
	}
	names := []string{"servers." + server.Name, "servers." + server.Declared.Name, "servers." + id}
	slices.Sort(names)
	return append([]string{"defaults"}, slices.Compact(names)...)
}

// keysFor leaves to built-in tools what the user's own [defaults] would.
func keysFor(server *config.Server, name string, table config.Table) settings.Guards {
	if !server.Builtin || name != "defaults" {
		return table.Guards
	}
	g := settings.Neutral()
	g.Redact, g.RedactExcept, g.Flow = table.Redact, table.RedactExcept, table.Flow
	return g
}

func (f *File) name(v Version) string {
	if v.Digest == f.Digest {
		return f.Path
	}
	return f.Path + ", as it was before"
}

// Text is what the file holds now, if that is good.
func (f *File) Text() []byte {
	if last := len(f.Held) - 1; last >= 0 && f.Held[last].Digest == f.Digest {
		return f.Held[last].Text
	}
	return nil
}

// Folder is the one that the file is in.
func (f *File) Folder() string { return filepath.Dir(f.Path) }

// Weakened names the keys that stay in force, though the file on disk has given them up.
func (f *File) Weakened() (keys []string) {
	if f.Problem != nil {
		return nil
	}
	for _, v := range f.Held {
		keys = append(keys, weakened(v.Policy, f.Now)...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func weakened(was, now *config.Policy) (keys []string) {
	for name, old := range was.Tables {
		table, set := cmp.Or(now, new(config.Policy)).Tables[name]
		if !set {
			table.Guards = settings.Neutral()
		}
		for _, key := range table.Weakened(old.Guards) {
			keys = append(keys, name+"."+key)
		}
	}
	return keys
}

// Ignored lists the file's keys that count for nothing, with those that would loosen the user's config.
func (f *File) Ignored(cfg *config.Config) []config.Ignored {
	if f.Now == nil {
		return nil
	}
	all := slices.Clone(f.Now.Ignored)
	for name, table := range f.Now.Tables {
		own := cfg.Defaults
		if server := cfg.Servers[cfg.Local(strings.TrimPrefix(name, "servers."), f.Folder())]; name == "builtin" {
			own = cfg.Builtin.Guards
		} else if name != "defaults" && server != nil {
			own = server.Guards
		}
		// A list that adds to the user's can only have been meant to loosen if it is empty.
		adds := map[string]int{
			"hide": len(table.Hide), "ask": len(table.Ask), "rules": len(table.Rules), "serial": len(table.Serial),
			"redact": len(table.Redact), "drop_fields": len(table.DropFields), "private": len(table.Private),
			"untrusted": len(table.Untrusted), "outbound": len(table.Outbound),
		}
		for _, key := range table.Loosened(own) {
			if line, set := table.Lines[key]; set && adds[key] == 0 {
				all = append(all, config.Ignored{Line: line, Key: name + "." + key, Why: "it would loosen the user's config"})
			}
		}
	}
	slices.SortFunc(all, func(a, b config.Ignored) int { return cmp.Or(a.Line-b.Line, cmp.Compare(a.Key, b.Key)) })
	return all
}

// Taken is the user's server that was made from one of the file's, or nil.
func (f *File) Taken(cfg *config.Config, name string) *config.Server {
	for _, s := range cfg.Servers {
		if s.Declared.Name == name && s.Declared.Folder == f.Folder() {
			return s
		}
	}
	return nil
}

// Waiting names the file's servers whose definitions the user has never approved.
func (f *File) Waiting(cfg *config.Config) []string {
	declared := cmp.Or(f.Now, new(config.Policy)).Declared
	return slices.DeleteFunc(slices.Sorted(maps.Keys(declared)), func(name string) bool {
		taken := f.Taken(cfg, name)
		return taken != nil && slices.Contains(taken.Declared.Approved, declared[name].Digest())
	})
}

// Declaring is the nearest file that declares a server, or nil.
func (v View) Declaring(name string) *File {
	for _, f := range slices.Backward(v) {
		if f.Now != nil && f.Now.Declared[name] != nil {
			return f
		}
	}
	return nil
}
