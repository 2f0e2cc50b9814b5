// Package suggest drafts a server's sandbox, for harden or for its user. It changes nothing.
package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Draft is a sandbox table to start from. It keeps what the server's table has already.
type Draft struct {
	Server  string              `json:"server"`
	Profile string              `json:"profile,omitempty"`
	Base    string              `json:"base,omitempty"`
	Read    []string            `json:"read"`
	Write   []string            `json:"write"`
	Hosts   []string            `json:"hosts"`
	Broker  map[string][]string `json:"broker"`
	PassEnv []string            `json:"pass_env"`
	Partial bool                `json:"partial"`
	// Refused is kept out of Hosts: the server chose these, and may have meant harm.
	Refused    []string `json:"refused"`
	Unbrokered []string `json:"unbrokered"` // secrets that the server would still hold
	Notes      []string `json:"notes"`

	has   *config.Sandbox
	doubt string // why these grants may not be all that the server needs
}

// Run drafts the sandbox of the named server.
func Run(h home.Dir, name string) (*Draft, error) {
	cfg, err := config.Load(h.Config())
	if err != nil {
		return nil, err
	}
	server, err := cfg.Server(name)
	switch {
	case err != nil:
		return nil, err
	case server.Remote():
		return nil, fmt.Errorf("%s is a remote server, so there is no process to confine", name)
	case InContainer(server):
		return nil, fmt.Errorf("%s runs in a container, which a sandbox cannot reach into; start its package or "+
			"binary directly to confine it", name)
	}
	e, has := read(server, nil), cmp.Or(server.Sandbox, new(config.Sandbox))
	d := e.confined(has)
	if has.Fenced() || server.Sandbox == nil && e.Fence != "" {
		d = e.fenced(has)
	}
	if d.doubt != "" {
		d.Notes = append(d.Notes, "`mcpguard harden` would only fence it: "+d.doubt+".")
	}
	if err := d.fromLog(h); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(slices.Concat(d.Read, d.Write), holdsHome) {
		d.Notes = append(d.Notes,
			"This grants your whole home folder, with ~/.ssh in it. Name only the folders that the server needs.")
	}
	d.Unbrokered = slices.DeleteFunc(server.SecretNames(), func(name string) bool { return d.Broker[name] != nil })
	d.tidy()
	return d, nil
}

// newDraft starts from what a sandbox has.
func (e entry) newDraft(has *config.Sandbox) *Draft {
	d := &Draft{
		Server: e.server.Name, Profile: e.id, Read: slices.Clone(has.Read), Write: slices.Clone(has.Write),
		Hosts: slices.Clone(has.Hosts), Broker: map[string][]string{}, PassEnv: slices.Clone(has.PassEnv),
		Partial: has.Partial, has: has,
	}
	maps.Copy(d.Broker, has.Broker)
	if e.Note != "" {
		d.Notes = []string{e.Note}
	}
	return d
}

func (d *Draft) tidy() {
	d.Read = slices.DeleteFunc(d.Read, func(path string) bool { return slices.Contains(d.Write, path) })
	for _, list := range []*[]string{&d.Read, &d.Write, &d.Hosts, &d.PassEnv, &d.Refused, &d.Unbrokered, &d.Notes} {
		*list = append([]string{}, slices.Compact(slices.Sorted(slices.Values(*list)))...)
	}
}

func holdsHome(path string) bool {
	user, _ := os.UserHomeDir()
	below, err := filepath.Rel(path, user)
	return filepath.Clean(path) == "~" || err == nil && filepath.IsLocal(below)
}

// InContainer reports whether a server's command only asks a container runtime to run it.
func InContainer(server *config.Server) bool { return sandbox.IsContainer(server.Command) }

// scriptFolder is where a server's script has its other source files, unless that is the whole home.
func scriptFolder(server *config.Server) string {
	at := slices.IndexFunc(server.Args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if at < 0 || filepath.Base(server.Command) == "npx" { // a package's name may end in .js
		return ""
	}
	folder, file := filepath.Split(server.Args[at])
	user, _ := os.UserHomeDir()
	if !slices.Contains(strings.Fields(".js .mjs .cjs .ts .mts .py .rb"), filepath.Ext(file)) ||
		strings.Contains(folder, "${secret:") ||
		folder == "~/" || filepath.IsAbs(folder) && settings.Within(user, filepath.Clean(folder)) {
		return ""
	}
	return cmp.Or(strings.TrimSuffix(folder, "/"), ".")
}

// allows reports whether the draft has the entry, or a wider one.
func (d *Draft) allows(entry string) bool {
	wanted, _ := hosts.Parse(entry)
	to := hosts.Target{Host: wanted.Host, Port: cmp.Or(wanted.Port, 443)}
	return slices.ContainsFunc(slices.Concat(append(slices.Collect(maps.Values(d.Broker)), d.Hosts)...),
		func(text string) bool {
			p, _ := hosts.Parse(text)
			// An address is in the log because it is private, and then no wildcard opens it.
			return p == wanted || !wanted.Wildcard && p.Match(to) && (!p.Wildcard || net.ParseIP(to.Host) == nil)
		})
}

// fromLog reads details of the form "HOST:PORT (needs ENTRY): reason".
func (d *Draft) fromLog(h home.Dir) error {
	seen := map[string]bool{}
	reader := audit.Reader{Dir: h.Audit(), Filter: audit.Filter{Server: d.Server}}
	return reader.Read(func(r audit.Record) error {
		address, rest, _ := strings.Cut(r.Detail, " ")
		entry, _, _ := strings.Cut(strings.TrimPrefix(rest, "(needs "), ")")
		list := &d.Refused
		if to, err := hosts.ParseTarget(strings.TrimSuffix(address, ":")); r.Event == "egress_allowed" && err == nil &&
			d.Profile == "" && d.Base == "" { // a host would close a fence's network
			entry, list = to.Entry(), &d.Hosts
		} else if r.Event != "egress_refused" || !strings.HasPrefix(rest, "(needs ") {
			return nil
		}
		if p, err := hosts.Parse(entry); err != nil || p.Wildcard || seen[r.Event+entry] {
			return nil //nolint:nilerr // what is no host, as when a secret in it was masked, is left out
		}
		if len(*list) >= limits.SuggestedHosts {
			d.Notes = slices.Compact(append(d.Notes,
				"The log has more destinations than are shown here; see `mcpguard log`."))
		} else if !d.allows(entry) {
			*list, seen[r.Event+entry] = append(*list, entry), true
		}
		return nil
	})
}

// TOML is the draft as a table for config.toml, with its advice in comments.
func (d *Draft) TOML() string {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	if d.Profile != "" {
		line("# A draft from the built-in profile %s. Check it, then put it in config.toml.", d.Profile)
	} else {
		line("# A draft from the server's definition and log. Check it, then put it in config.toml.")
		line("# Once the server has run with it, this command and `mcpguard status` show the hosts that it lacks.")
	}
	for _, note := range d.Notes {
		line("# %s", note)
	}
	line("[%s]", tomledit.Key("servers", d.Server, "sandbox"))
	if d.Base != "" {
		line("base = %s", tomledit.String(d.Base))
	}
	line("read = %s", tomledit.Strings(d.Read))
	line("write = %s", tomledit.Strings(d.Write))
	if len(d.Refused) == 0 {
		line("hosts = %s", tomledit.Strings(d.Hosts))
	} else {
		line("hosts = [")
		for _, host := range d.Hosts {
			line("  %s,", tomledit.String(host))
		}
		line("  # The server tried these and was refused. Allow only those that you recognise.")
		for _, host := range d.Refused {
			line("  # %s,", tomledit.String(host))
		}
		line("]")
	}
	for _, name := range slices.Sorted(maps.Keys(d.Broker)) {
		line("%s = %s", tomledit.Key("broker", name), tomledit.Strings(d.Broker[name]))
	}
	if len(d.PassEnv) > 0 {
		line("pass_env = %s", tomledit.Strings(d.PassEnv))
	}
	if len(d.Unbrokered) > 0 && d.Base == "" {
		line("# The server still holds these secrets. If it sends one in an HTTPS header, name the API's host:")
		for _, name := range d.Unbrokered {
			line(`# %s = ["api.example.com"]`, tomledit.Key("broker", name))
		}
	}
	if d.has.Profile != "" {
		line("profile = %s", tomledit.String(d.has.Profile))
	}
	if len(d.has.Fixed) > 0 {
		line("fixed = %s", tomledit.StringMap(d.has.Fixed))
	}
	if d.Partial {
		line("partial = true")
	}
	return out.String()
}
