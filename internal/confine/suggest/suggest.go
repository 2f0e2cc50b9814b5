// Package suggest drafts a server's sandbox from a built-in profile, its definition and its log. It changes nothing.
package suggest

import (
	"cmp"
	_ "embed" // the profiles
	"fmt"
	"github.com/pelletier/go-toml/v2"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/home/tomledit"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed profiles.toml
var profileText string

type profile struct {
	API, Base, Secrets, Hosts []string
	Write                     bool
	Note                      string
}

func profiles() (all map[string]profile, err error) {
	err = toml.NewDecoder(strings.NewReader(profileText)).DisallowUnknownFields().Decode(&all)
	return all, err
}

// Draft is a sandbox table to start from. It keeps what the server's table has already.
type Draft struct {
	Server  string              `json:"server"`
	Profile string              `json:"profile,omitempty"`
	Read    []string            `json:"read"`
	Write   []string            `json:"write"`
	Hosts   []string            `json:"hosts"`
	Broker  map[string][]string `json:"broker"`
	Partial bool                `json:"partial"`
	// Refused is kept out of Hosts: the server chose these, and may have meant harm.
	Refused    []string `json:"refused"`
	Unbrokered []string `json:"unbrokered"` // secrets that the server would still hold
	Notes      []string `json:"notes"`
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
	all, err := profiles()
	if err != nil {
		return nil, err
	}
	has := cmp.Or(server.Sandbox, new(config.Sandbox))
	d := &Draft{
		Server: name, Read: has.Read, Write: has.Write, Hosts: has.Hosts, Broker: map[string][]string{},
		Partial: has.Partial,
	}
	maps.Copy(d.Broker, has.Broker)
	id := known.Identify(server)
	p, found := all[id]
	if found {
		d.Profile = id
	}
	// It saves by replacing the file, which takes the folder.
	if file := server.Env[sandbox.DataVariable(server)]; filepath.IsAbs(file) || strings.HasPrefix(file, "${") {
		d.Write = append(d.Write, cmp.Or(file[:max(0, strings.LastIndexAny(file, `/\`))], file))
	}
	d.fromDefinition(settingsOf(server), p)
	if folder := scriptFolder(server); folder != "" && !slices.Contains(d.Write, folder) {
		d.Read = append(d.Read, folder)
	}
	if err := d.fromLog(h); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(slices.Concat(d.Read, d.Write), holdsHome) {
		d.Notes = append(d.Notes,
			"This grants your whole home folder, with ~/.ssh in it. Name only the folders that the server needs.")
	}
	d.Unbrokered = slices.DeleteFunc(server.SecretNames(), func(name string) bool { return d.Broker[name] != nil })
	for _, list := range []*[]string{&d.Read, &d.Write, &d.Hosts, &d.Refused, &d.Unbrokered, &d.Notes} {
		*list = append([]string{}, slices.Compact(slices.Sorted(slices.Values(*list)))...)
	}
	return d, nil
}

func holdsHome(path string) bool {
	user, _ := os.UserHomeDir()
	below, err := filepath.Rel(path, user)
	return filepath.Clean(path) == "~" || err == nil && filepath.IsLocal(below)
}

// InContainer reports whether a server's command only asks a container runtime to run it.
func InContainer(server *config.Server) bool {
	return slices.Contains([]string{"docker", "podman", "nerdctl"}, strings.TrimSuffix(filepath.Base(server.Command),
		".exe"))
}

// setting is a value of the definition, and the variable or flag that it belongs to, if any.
type setting struct {
	name, value string
	argument    bool
}

func settingsOf(server *config.Server) (all []setting) {
	for name, value := range server.Env {
		if !strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			all = append(all, setting{name, value, false})
		}
	}
	before := ""
	for _, arg := range server.Args {
		if flag, value, joined := strings.Cut(arg, "="); joined && strings.HasPrefix(flag, "-") {
			all = append(all, setting{flag, value, true})
		} else {
			all = append(all, setting{before, arg, true})
		}
		before = arg
	}
	return all
}

func (d *Draft) fromDefinition(all []setting, p profile) {
	api := p.API
	for _, s := range all {
		if slices.Contains(p.Base, s.name) {
			if !strings.Contains(s.value, "://") {
				s.value = "https://" + s.value
			}
			// Even one that cannot be read rules out the usual host: its secret is for another.
			api = nil
			if hostIn(s.value) != "" {
				api = []string{hostIn(s.value)}
			}
		}
	}
	wanted := slices.Concat(p.Hosts, api)
	for _, s := range all {
		secrets := (&config.Server{Launch: config.Launch{Args: []string{s.value}}}).SecretNames()
		if len(secrets) == 1 && api != nil && slices.Contains(p.Secrets, s.name) && d.Broker[secrets[0]] == nil {
			d.Broker[secrets[0]] = api
		}
		if host := hostIn(s.value); host != "" {
			wanted = append(wanted, host)
		}
		switch isPath, isFolder := pathKind(s.value); {
		case secrets != nil || slices.Contains(d.Read, s.value) || slices.Contains(d.Write, s.value):
		case slices.Contains(d.Write, filepath.Dir(s.value)):
		case p.Write && s.argument && (isFolder || strings.HasPrefix(s.value, "${arg:")):
			d.Write = append(d.Write, s.value)
		case isPath:
			d.Read = append(d.Read, s.value)
		}
	}
	if p.Write && len(d.Write) == 0 && !slices.Contains(d.Read, "${cwd}") {
		d.Write = []string{"${cwd}"}
	}
	for _, host := range wanted {
		if !d.allows(host) {
			d.Hosts = append(d.Hosts, host)
		}
	}
	if p.Note != "" {
		d.Notes = append(d.Notes, p.Note)
	}
}

// pathKind takes a value for a path only if it exists or starts in the project, so it never takes a key for one.
func pathKind(value string) (isPath, isFolder bool) {
	if value == "." || strings.HasPrefix(value, "${cwd}") || strings.HasPrefix(value, "./") {
		return true, filepath.Ext(strings.TrimSuffix(value, ".")) == ""
	}
	if user, err := os.UserHomeDir(); err == nil && strings.HasPrefix(value+"/", "~/") {
		value = user + value[1:]
	}
	info, err := os.Stat(value)
	isPath = err == nil && filepath.IsAbs(value)
	return isPath, isPath && info.IsDir()
}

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

// hostIn returns the entry for a URL's host, or nothing.
func hostIn(value string) string {
	u, err := url.Parse(strings.ReplaceAll(config.Blanked(value), "\x00", "%00")) // which no host may hold
	if err != nil {
		return ""
	}
	usual := map[string]string{
		"https": "443", "wss": "443", "http": "80", "ws": "80", "postgres": "5432", "postgresql": "5432",
		"mysql": "3306", "redis": "6379", "mongodb": "27017",
	}
	to, err := hosts.ParseTarget(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usual[u.Scheme])))
	if err != nil {
		return ""
	}
	return to.Entry()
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
			d.Profile == "" {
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
	if len(d.Unbrokered) > 0 {
		line("# The server still holds these secrets. If it sends one in an HTTPS header, name the API's host:")
	}
	for _, name := range d.Unbrokered {
		line(`# %s = ["api.example.com"]`, tomledit.Key("broker", name))
	}
	if d.Partial {
		line("partial = true")
	}
	return out.String()
}
