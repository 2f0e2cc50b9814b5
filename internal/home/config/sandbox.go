package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// Sandbox confines a server's process. References are not filled.
type Sandbox struct {
	Base    string              `toml:"base" oneof:"fence"` // empty starts from nothing
	Profile string              `toml:"profile"`            // what harden drafted it from; empty if the user wrote it
	Read    []string            `toml:"read"`
	Write   []string            `toml:"write"`
	Hosts   []string            `toml:"hosts"`
	Broker  map[string][]string `toml:"broker"` // by secret, the only hosts that get its real value
	Partial bool                `toml:"partial"`
	PassEnv []string            `toml:"pass_env"` // adds to the server's; a name may end in *
	// Fixed replaces those of the caller's variables that decide which code runs, and whom it trusts.
	Fixed map[string]string `toml:"fixed"`
	// Rehearsal is for a trial alone: the server can read all but mcpguard's home, and keep or send nothing.
	Rehearsal bool
	// Beside is for the server of an agent behind `run`: the folders that the agent can write.
	Beside []string
}

// Hardening is the keys of a server that harden sets.
type Hardening struct {
	Sandbox *Sandbox `json:"sandbox"`
	Locked  string   `json:"locked"`
}

// Hardening is what the server has of them now.
func (l Launch) Hardening() Hardening { return Hardening{l.Sandbox, l.Locked} }

// With is a copy of the server that has these keys.
func (s *Server) With(h Hardening) *Server {
	with := *s
	with.Sandbox, with.Locked = h.Sandbox, h.Locked
	return &with
}

// Fenced reports whether the sandbox starts from all that the user can do.
func (b *Sandbox) Fenced() bool { return b != nil && b.Base == "fence" }

// Brokers reports whether the server gets only a stand-in for the secret.
func (b *Sandbox) Brokers(secret string) bool { return b != nil && b.Broker[secret] != nil }

// AllHosts is hosts, and the hosts of the brokered secrets.
func (b *Sandbox) AllHosts() []string {
	all := slices.Concat(append(slices.Collect(maps.Values(b.Broker)), b.Hosts)...)
	slices.Sort(all)
	return slices.Compact(all)
}

func (b *Sandbox) templates() []template {
	if b == nil {
		return nil
	}
	return append(listed(b.Read, "sandbox", "read"), listed(b.Write, "sandbox", "write")...)
}

func listed(texts []string, path ...string) (all []template) {
	for i, text := range texts {
		all = append(all, template{at(path, strconv.Itoa(i)), text})
	}
	return all
}

func (s *Server) validateSandbox(path []string) *keyError {
	b := s.Sandbox
	if b == nil {
		return nil
	}
	if s.Remote() {
		return badKey(at(path, "sandbox"), "confines a process, and a server with a url has none; remove it")
	}
	for _, t := range b.templates() {
		if t.text == "" || refersTo(t.text, secretRef) {
			return badKey(at(path, t.path...),
				`must name a file or folder, with no secret in it, as in "${cwd}" or "~/notes"`)
		}
	}
	for _, t := range listed(b.PassEnv, "sandbox", "pass_env") {
		if !variableName().MatchString(strings.TrimSuffix(t.text, "*")) {
			return badKey(at(path, t.path...), variableNameRule)
		}
	}
	patterns := listed(b.Hosts, "sandbox", "hosts")
	for _, name := range slices.Sorted(maps.Keys(b.Broker)) {
		switch key := at(path, "sandbox", "broker", name); {
		case !slices.Contains(s.SecretNames(), name):
			return badKey(key,
				"is not a secret that this server uses; the key is the NAME of a ${secret:NAME} in its env or args")
		case len(b.Broker[name]) == 0:
			return badKey(key, `must name the hosts that get the secret's real value, as in ["api.example.com"]`)
		}
		patterns = append(patterns, listed(b.Broker[name], "sandbox", "broker", name)...)
	}
	for _, t := range patterns {
		if strings.Contains(t.text, "${") {
			return badKey(at(path, t.path...), "cannot hold a reference; write the host's name")
		}
		parse := hosts.Parse
		if t.path[1] == "broker" {
			parse = hosts.ParseBroker
		}
		if _, err := parse(t.text); err != nil {
			return badKey(at(path, t.path...), "%v", err)
		}
	}
	return nil
}

func refersTo(text, kind string) bool {
	parts, _ := parseTemplate(text) // validate reports a bad one
	return slices.ContainsFunc(parts, func(p part) bool { return p.kind == kind })
}

// grants fills a sandbox's paths. Only the config itself can grant the home folder: an editor that
// has no project open starts its servers there, or in the root. What harden wrote must start
// in any folder, so there a grant that cannot be given is left out.
func (f *filler) grants(texts []string, dir string) (paths []string, err error) {
	drafted := f.server.Sandbox.Profile != ""
	for _, text := range texts {
		path, err := f.path(text, f.expand)
		if err != nil {
			return nil, err
		}
		if path == "" {
			return nil, errors.New("has a path that is empty once it is filled; set the variable or argument that " +
				"it names")
		}
		var chosen []string // by the editor
		if !filepath.IsAbs(path) {
			chosen, path = append(chosen, dir), filepath.Join(dir, path)
		}
		if refersTo(text, cwdRef) {
			chosen = append(chosen, f.Cwd)
		}
		if chosen != nil || HasReference(text) {
			chosen = append(chosen, path)
		}
		i := slices.IndexFunc(chosen, f.holdsHome)
		if _, err := os.Stat(path); drafted && (i >= 0 || err != nil) {
			continue
		}
		if i >= 0 {
			return nil, fmt.Errorf("has %q, which here starts from %s: your home folder, or one above it; open a "+
				"project folder in the editor, or write the whole path in the config", text, chosen[i])
		}
		paths = append(paths, filepath.Clean(path))
		// A whole path that has no reference is the config's; so is a name under the folder, such as .git/hooks.
		if chosen != nil && (HasReference(text) || filepath.Clean(path) == filepath.Clean(dir)) {
			f.chosen = append(f.chosen, filepath.Clean(path))
		}
	}
	return paths, nil
}

func (f *filler) holdsHome(folder string) bool {
	own, _ := os.UserHomeDir() // the shim's word alone will not do
	info, err := os.Stat(folder)
	return err == nil && slices.ContainsFunc([]string{own, f.env.home()}, func(home string) bool {
		home, err := filepath.EvalSymlinks(home)
		for below := ""; err == nil && filepath.IsAbs(home) && home != below; below, home = home, filepath.Dir(home) {
			if other, err := os.Stat(home); err == nil && os.SameFile(info, other) {
				return true
			}
		}
		return false
	})
}
