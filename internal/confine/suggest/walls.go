package suggest

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// Generic is the profile of a fence round a server that is not known.
const Generic = "generic"

// Walls is the tightest sandbox in which a server is expected to go on working: confined by its profile, or else
// fenced. filled has its real secrets, and the result none. It is nil for a remote server and for a container.
func Walls(server *config.Server, filled config.Filled) *config.Sandbox {
	if WhyFenced(server, filled) != "" {
		return Fence(server, filled)
	}
	d := read(server, &filled).confined(new(config.Sandbox))
	d.addPrivateAddresses()
	return d.sandbox()
}

// WhyFenced says why Walls does not confine a server, as in "it drives a browser". It is empty if Walls does.
func WhyFenced(server *config.Server, filled config.Filled) string {
	e := read(server, &filled)
	if e.id == "" || server.Remote() || InContainer(server) {
		return "it has no profile"
	}
	return cmp.Or(e.Fence, e.confined(new(config.Sandbox)).doubt)
}

// Fence is the sandbox to fall back to. It opens the closed places that the server's profile or entry names.
func Fence(server *config.Server, filled config.Filled) *config.Sandbox {
	if server.Remote() || InContainer(server) {
		return nil
	}
	return read(server, &filled).fenced(new(config.Sandbox)).sandbox()
}

// Again is the sandbox that a server has, and if harden wrote it, also the files and hosts that its entry has
// come to name. What the user has taken out of the profile's own grants stays out.
func Again(server *config.Server, filled config.Filled) *config.Sandbox {
	walls, e := new(*server.Sandbox), read(server, &filled)
	draft := entry.confined
	if walls.Fenced() {
		draft = entry.fenced
	}
	now := draft(e, new(config.Sandbox))
	if walls.Profile == "" || now.doubt != "" {
		return walls
	}
	now.addPrivateAddresses()
	usual := draft(entry{profile: e.profile, server: new(config.Server)}, new(config.Sandbox))
	d, known := e.newDraft(walls), slices.Concat(walls.Read, walls.Write, usual.Read, usual.Write, usual.Hosts)
	named := func(list []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(known, item) })
	}
	for secret, api := range now.Broker {
		if had := d.Broker[secret]; had != nil {
			d.Broker[secret] = slices.Concat(had, slices.DeleteFunc(named(api), func(host string) bool {
				return slices.Contains(had, host)
			}))
			walls.Broker = d.Broker
		}
	}
	walls.Read, walls.Write = slices.Concat(d.Read, named(now.Read)), slices.Concat(d.Write, named(now.Write))
	walls.Hosts = slices.Concat(d.Hosts, slices.DeleteFunc(named(now.sandbox().AllHosts()), d.allows))
	return walls
}

func (d *Draft) sandbox() *config.Sandbox {
	d.tidy()
	b := &config.Sandbox{
		Base: d.Base, Profile: cmp.Or(d.Profile, Generic), Read: append([]string(nil), d.Read...),
		Write: append([]string(nil), d.Write...), Hosts: append([]string(nil), d.Hosts...),
		PassEnv: append([]string(nil), d.PassEnv...),
	}
	if len(d.Broker) > 0 {
		b.Broker = d.Broker
	}
	return b
}

func (e entry) fenced(has *config.Sandbox) *Draft {
	d := e.newDraft(has)
	d.Base = "fence"
	if e.Fence != "" {
		d.Read, d.Write = append(d.Read, existing(e.Read)...), append(d.Write, existing(e.Change)...)
	}
	named := slices.Clone(e.settings)
	for _, s := range e.settings {
		if list := filepath.SplitList(s.value); s.name == "KUBECONFIG" && s.secrets() == nil && len(list) > 1 {
			for _, path := range list {
				named = append(named, setting{text: config.Literal(path), value: path})
			}
		}
	}
	for _, s := range named {
		s.text, s.value = strings.TrimPrefix(s.text, "unix://"), strings.TrimPrefix(s.value, "unix://")
		switch info, err := os.Stat(inHome(s.value)); {
		case err != nil || s.secrets() != nil || !filepath.IsAbs(inHome(s.value)) || !e.walled(inHome(s.value)):
		case info.Mode().IsRegular():
			d.Read = append(d.Read, s.text)
		default:
			d.Write = append(d.Write, s.text)
		}
	}
	for _, folder := range []string{scriptFolder(e.server), e.server.Cwd} { // as of a server kept in ~/.claude
		if whole := inHome(folder); filepath.IsAbs(whole) && e.walled(filepath.Dir(whole)) {
			d.Read = append(d.Read, folder)
		}
	}
	d.Write = append(d.Write, e.helpersIn(d.Read)...)
	return d
}

// helpersIn lists the places of the login helpers that some files name.
func (p profile) helpersIn(files []string) (places []string) {
	if p.Helpers == nil {
		return nil
	}
	for _, file := range files {
		text, _ := os.ReadFile(inHome(file))
		for word := range strings.FieldsSeq(strings.NewReplacer(`"`, " ", "/", " ").Replace(string(text))) {
			if place, named := p.Helpers[strings.TrimPrefix(word, ".")]; named {
				places = append(places, place)
			}
		}
	}
	return existing(places)
}

// walled reports whether a path is a place that the fence closes, or lies in one.
func (e entry) walled(path string) bool {
	path, _ = filepath.EvalSymlinks(path)
	return slices.ContainsFunc(sandbox.Places(e.env), func(place sandbox.Place) bool {
		closed, err := filepath.EvalSymlinks(place.Path)
		return err == nil && place.Closed && settings.Within(path, closed)
	})
}

func (e entry) confined(has *config.Sandbox) *Draft {
	d := e.newDraft(has)
	if s, found := e.find(e.Unless); found {
		d.doubt = "its profile does not cover " + s.name
	}
	for _, word := range append([]string{e.server.Command}, e.server.Args...) {
		name, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(word), ".exe"), "@")
		if e.id != "" && slices.Contains(strings.Fields("sh bash zsh env cmd wsl mcp-remote --env-file"), name) {
			d.doubt = "it is started through " + name
		}
	}
	d.PassEnv = slices.DeleteFunc(append(d.PassEnv, e.variables()...), func(name string) bool {
		_, set := e.server.Env[name]
		return set
	})
	e.grantHosts(d)
	e.grantFiles(d)
	return d
}

func (e entry) grantHosts(d *Draft) {
	api, secure := e.API, true
	if base, found := e.find(e.Base); found {
		if base.secrets() == nil && !strings.Contains(base.text, "://") {
			base.text = "https://" + base.text
		}
		switch to, ok := target(base.url()); {
		case !ok: // which rules out the usual host too: the secret is for another
			api, d.doubt = nil, "the host in "+base.name+" cannot be read"
		case strings.HasSuffix("."+to.Entry(), "."+e.API[0]): // the same service, as for an organisation's own name
			api = slices.Compact(append([]string{to.Entry()}, api...))
		default:
			api = []string{to.Entry()}
		}
		secure = base.url().Scheme == "https"
	}
	mayBeGo := e.Native && !slices.Contains([]string{"npx", "node"}, filepath.Base(e.server.Command))
	for _, name := range e.server.SecretNames() {
		if api != nil && secure && d.Broker[name] == nil && e.brokers(name) && (!mayBeGo || runtime.GOOS != "darwin") {
			d.Broker[name] = api
		}
	}
	wanted := slices.Concat(e.Hosts, api)
	for _, s := range e.settings {
		if to, ok := target(s.url()); ok && !strings.HasSuffix(strings.ToUpper(s.name), "_PROXY") {
			wanted = append(wanted, to.Entry())
		}
	}
	if e.Database != "" {
		to, ok := e.database()
		_, local := hosts.LoopbackAddr(to.Host)
		switch {
		case !ok:
			d.doubt = "its database is not at one host and port that the config names"
		case e.Direct && !local:
			d.doubt = "its driver cannot reach another machine through the proxy"
		default:
			wanted = append(wanted, to.Entry())
		}
	}
	for _, host := range wanted {
		if !d.allows(host) {
			d.Hosts = append(d.Hosts, host)
		}
	}
}

// brokers reports whether a secret is one token, which the server gets only where its profile expects one.
func (e entry) brokers(secret string) bool {
	return !strings.Contains(e.server.Cwd, "${secret:") && !slices.ContainsFunc(e.settings, func(s setting) bool {
		document := config.Blanked(s.text) == "\x00" && s.value != s.text && strings.ContainsAny(s.value, ` {"`)
		return slices.Contains(s.secrets(), secret) && (document || !slices.Contains(e.Secrets, s.name))
	})
}

// database is where the server's connection string, or else its host and port, lead.
func (e entry) database() (hosts.Target, bool) {
	host, port, _ := net.SplitHostPort(e.Database)
	unread := false
	for _, s := range e.settings {
		u := s.url()
		if usualPorts[u.Scheme] == port {
			to, ok := target(u)
			_, portElsewhere := e.find([]string{"PGPORT"})
			return to, ok && !u.Query().Has("host") && !u.Query().Has("port") && (u.Port() != "" || !portElsewhere)
		}
		unread = unread || strings.Contains(s.text, "://") && u.Scheme == "" || config.Blanked(s.text) == "\x00" &&
			(s.argument || strings.Contains(s.name, "_UR"))
	}
	if s, found := e.find(e.Host); found {
		host = config.Blanked(s.text)
	}
	if s, found := e.find(e.Port); found {
		port = config.Blanked(s.text)
	}
	to, err := hosts.ParseTarget(net.JoinHostPort(host, port))
	return to, err == nil && !unread && port != "5432" // PostgreSQL's own default is a socket file
}

func (e entry) grantFiles(d *Draft) {
	// It saves by replacing the file, which takes the folder.
	if s, found := e.find([]string{sandbox.DataVariable(e.server)}); found && !s.argument {
		at := strings.LastIndexAny(s.text, `/\`)
		switch {
		case at > 0 && s.secrets() == nil && (filepath.IsAbs(s.text) || strings.HasPrefix(s.text, "${")):
			d.Write = append(d.Write, s.text[:at])
		case config.HasReference(s.text):
			d.doubt = "the folder of its data is not the same for every session"
		}
	}
	if e.Project && !slices.Contains(d.Read, "${cwd}") {
		d.Write = append(d.Write, "${cwd}")
	}
	d.Read = append(d.Read, existing(e.Read)...)
	_, given := e.find(slices.Concat(e.Secrets, e.Keys))
	for _, s := range e.settings {
		_, password := s.url().User.Password()
		given = given || password
		for _, values := range s.url().Query() { // such as a database's certificate
			if filepath.IsAbs(values[0]) && e.Database != "" && len(existing(values[:1])) > 0 {
				d.Read = append(d.Read, config.Literal(values[0]))
			}
		}
		isPath, isFolder := s.path()
		switch {
		case slices.Contains(d.Read, s.text) || slices.Contains(d.Write, filepath.Dir(s.text)):
		case e.Write && s.own && s.secrets() == nil && !strings.HasPrefix(s.text, "-") && (isFolder || !isPath):
			d.Write = append(d.Write, s.text)
		case isPath:
			d.Read = append(d.Read, s.text)
		}
		if isPath && holdsHome(inHome(s.value)) && !strings.HasPrefix(s.text, "${") {
			d.doubt = "it is given your whole home folder"
		}
	}
	if folder := scriptFolder(e.server); folder != "" {
		d.Read = append(d.Read, folder)
	}
	if slices.ContainsFunc(d.Write, holdsHome) {
		d.doubt = "it is given your whole home folder"
	}
	if !given && slices.Contains(e.Login, ".env") {
		d.doubt = "its entry gives it no login, so it may read one from a file"
	} else if !given {
		d.Read = append(d.Read, existing(e.Login)...)
	}
}

// resolve is replaced by tests.
var resolve = net.DefaultResolver.LookupNetIP

// addPrivateAddresses lists those of the hosts that the entry names, since the proxy reaches none that is not listed.
func (d *Draft) addPrivateAddresses() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	p := profiles()[d.Profile]
	for _, text := range (&config.Sandbox{Hosts: d.Hosts, Broker: d.Broker}).AllHosts() {
		host, _ := hosts.Parse(text)
		if _, err := netip.ParseAddr(host.Host); err == nil || host.Loopback() || host.Wildcard ||
			slices.Contains(slices.Concat(p.API, p.Hosts), text) {
			continue
		}
		addrs, _ := resolve(ctx, "ip", host.Host) // a company's proxy may know a name that this machine does not
		for _, addr := range addrs {
			if outbound.IsPrivate(addr) {
				to := hosts.Target{Host: addr.Unmap().String(), Port: cmp.Or(host.Port, 443)}
				d.Hosts = append(d.Hosts, to.Entry())
			}
		}
	}
}
