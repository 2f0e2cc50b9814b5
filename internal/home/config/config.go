// Package config reads, checks, edits and follows config.toml.
//
// A key is a struct field with a toml tag, and an optional oneof tag that lists its values. Its
// default goes in Default, and any further rule in validate.go.
package config

import (
	"reflect"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

// version is the newest config format that this build reads.
const version = 1

// Config is a loaded file with its defaults applied. It is shared, so nothing may change it.
type Config struct {
	Version      int               `toml:"version"`
	Keystore     string            `toml:"keystore" oneof:"os file"` // empty until one is chosen
	Listen       string            `toml:"listen"`
	AllowOrigins []string          `toml:"allow_origins"`
	Secrets      map[string]Secret `toml:"secrets"`
	Audit        Audit             `toml:"audit"`
	Scan         Scan              `toml:"scan"`
	OTel         OTel              `toml:"otel"`
	// Defaults comes before Servers because keys are read in this order, and a server starts from it.
	Defaults settings.Guards    `toml:"defaults"`
	Servers  map[string]*Server `toml:"servers"`
	Builtin  *Server            `toml:"builtin"` // the agents' own tools
}

// Secret is a secret that a command prints.
type Secret struct {
	Command []string `toml:"command"`
}

// Audit is what the audit log keeps.
type Audit struct {
	KeepDays  int    `toml:"keep_days"`
	Hold      bool   `toml:"hold"`
	Arguments string `toml:"arguments" oneof:"masked names"`
}

// Scan is what `mcpguard scan` leaves out.
type Scan struct {
	Ignore []string `toml:"ignore"`
}

// Server is one [servers.NAME] table.
type Server struct {
	Name    string
	Builtin bool `json:"-"`
	Launch
	settings.Guards
	Declared Declared `toml:"declared"`
}

// Declared ties a server to the project's file that it was taken from.
type Declared struct {
	Name     string   `toml:"name"`     // there
	Folder   string   `toml:"folder"`   // of that file
	Approved []string `toml:"approved"` // the digests of the definitions that the user has seen; the last is this one's
}

// Launch holds the keys that take effect when the server's process starts. References are not filled.
type Launch struct {
	Command string            `toml:"command"`
	Args    []string          `toml:"args"`
	Env     map[string]string `toml:"env"`
	Cwd     string            `toml:"cwd"`
	PassEnv []string          `toml:"pass_env"` // nil passes the whole environment; empty narrows it
	Sandbox *Sandbox          `toml:"sandbox"`
	Locked  string            `toml:"locked" json:",omitempty"` // the installed package that runs in the command's place

	URL          string            `toml:"url"`
	Headers      map[string]string `toml:"headers"`
	Transport    string            `toml:"transport" oneof:"http sse"` // empty tells by what the server sends
	InsecureHTTP bool              `toml:"insecure_http"`
	OAuth        OAuth             `toml:"oauth"`
}

// Default is the config of an empty file.
func Default() *Config {
	c := &Config{
		Version: version,
		Audit:   Audit{KeepDays: 30, Arguments: "masked"},
		Defaults: settings.Guards{
			List: "auto", Pin: "keep", NewTools: "hold", Redact: []string{"secrets"}, Sampling: "allow", Flow: "log",
			Loop: 5, Join: true, Start: "lazy", Harden: true,
		},
	}
	c.Builtin = c.builtin()
	return c
}

// Equal reports whether a process started from l may go on serving other.
func (l Launch) Equal(other Launch) bool { return reflect.DeepEqual(l.normal(), other.normal()) }

func (l Launch) normal() Launch {
	if len(l.Args) == 0 {
		l.Args = nil
	}
	if len(l.Env) == 0 {
		l.Env = nil
	}
	if len(l.Headers) == 0 {
		l.Headers = nil
	}
	return l
}

// SameLaunch reports whether a process of the named server, started under was, may go on serving under c.
func (c *Config) SameLaunch(was *Config, name string) bool {
	if was == nil || was.Servers[name] == nil || c.Servers[name] == nil {
		return was != nil && was.Builtin.Name == name && c.Builtin.Name == name
	}
	return was.Servers[name].Equal(c.Servers[name].Launch) &&
		!slices.ContainsFunc(c.Servers[name].SecretNames(), func(secret string) bool {
			return !slices.Equal(was.Secrets[secret].Command, c.Secrets[secret].Command)
		})
}
