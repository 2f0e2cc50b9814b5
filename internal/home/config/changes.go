package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Loosened names what c allows that was did not. It gives keys and never values, which may be credentials.
func (c *Config) Loosened(was *Config) (found []string) {
	note := func(table string, keys []string) {
		if len(keys) > 0 {
			found = append(found, table+strings.Join(keys, ", "))
		}
	}
	note("", those(map[string]bool{
		"keystore":        was.Keystore == "os" && c.Keystore != "os",
		"allow_origins":   settings.Adds(c.AllowOrigins, was.AllowOrigins),
		"secrets":         len(c.Secrets) > 0 && !reflect.DeepEqual(c.Secrets, was.Secrets),
		"audit.keep_days": c.Audit.KeepDays > 0 && (was.Audit.KeepDays == 0 || c.Audit.KeepDays < was.Audit.KeepDays),
		"audit.hold":      was.Audit.Hold && !c.Audit.Hold,
		"audit.arguments": c.Audit.Arguments != was.Audit.Arguments,
		"scan.ignore":     settings.Adds(c.Scan.Ignore, was.Scan.Ignore),
		"otel":            c.OTel.Endpoint != "" && !reflect.DeepEqual(c.OTel, was.OTel),
	}))
	defaults := c.Defaults.Loosened(was.Defaults)
	note("defaults: ", defaults)
	own := func(now, before *Server) []string {
		return slices.DeleteFunc(now.Loosened(before.Guards), func(key string) bool {
			return slices.Contains(defaults, key)
		})
	}
	note(c.Builtin.Name+": ", own(c.Builtin, was.Builtin))
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		now, before := c.Servers[name], was.Servers[name]
		if before == nil {
			note(name+": is new, and gets the secrets ", now.SecretNames())
			continue
		}
		note(name+": ", append(now.loosened(before.Launch), own(now, before)...))
	}
	return found
}

func (l Launch) loosened(was Launch) []string {
	l, was = l.normal(), was.normal()
	keys := map[string]bool{
		"command": l.Command != was.Command, "args": !slices.Equal(l.Args, was.Args), "cwd": l.Cwd != was.Cwd,
		"env": !maps.Equal(l.Env, was.Env), "url": l.URL != was.URL, "headers": !maps.Equal(l.Headers, was.Headers),
		"oauth": !reflect.DeepEqual(l.OAuth, was.OAuth), "insecure_http": l.InsecureHTTP && !was.InsecureHTTP,
		"pass_env": was.PassEnv != nil && (l.PassEnv == nil || settings.Adds(l.PassEnv, was.PassEnv)),
		"locked":   was.Locked != "" && l.Locked != was.Locked, "sandbox": was.Sandbox != nil && l.Sandbox == nil,
	}
	if now, before := l.Sandbox, was.Sandbox; now != nil && before != nil {
		keys["sandbox.base"] = now.Fenced() && !before.Fenced()
		keys["sandbox.read"] = settings.Adds(now.Read, slices.Concat(before.Read, before.Write))
		keys["sandbox.write"] = settings.Adds(now.Write, before.Write)
		open := func(b *Sandbox) bool { return b.Fenced() && len(b.AllHosts()) == 0 }
		keys["sandbox.hosts"] = !open(before) && (open(now) || settings.Adds(now.AllHosts(), before.AllHosts()))
		keys["sandbox.partial"] = now.Partial && !before.Partial
		keys["sandbox.pass_env"] = settings.Adds(now.PassEnv, before.PassEnv)
		keys["sandbox.fixed"] = before.Hardened() && !maps.Equal(now.Fixed, before.Fixed)
		for secret, hosts := range before.Broker {
			keys["sandbox.broker"] = keys["sandbox.broker"] || !now.Brokers(secret) || settings.Adds(now.Broker[secret], hosts)
		}
	}
	return those(keys)
}

func those(holds map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(holds)), func(key string) bool { return !holds[key] })
}

// signature says which command wrote the file last. A text editor leaves none.
type signature struct {
	Digest string `json:"digest"`
	Caller string `json:"caller"`
}

func signaturePath(config string) string {
	return home.Dir(filepath.Dir(config)).State("config-writer.json")
}

func digest(file []byte) string { return fmt.Sprintf("%x", sha256.Sum256(file)) }

func sign(path string, file []byte) {
	_ = disk.WriteState(signaturePath(path), 1, signature{digest(file), proc.Caller(os.Environ())}) // or it counts as an edit
}

// Change is a config's step from the one that was in force before.
type Change struct {
	Caller   string
	Loosened []string
}

// Act is a change that loosens, as status shows it.
func (c Change) Act() ledger.Act {
	return ledger.Act{Caller: c.Caller, What: "config.toml (" + strings.Join(c.Loosened, "; ") + ")"}
}

func changeOf(path string, was, now *Config, file []byte) Change {
	change := Change{"an edit of the file", now.Loosened(was)}
	if signed, _ := disk.ReadState[signature](signaturePath(path), 1); signed.Digest == digest(file) {
		change.Caller = signed.Caller
	}
	return change
}
