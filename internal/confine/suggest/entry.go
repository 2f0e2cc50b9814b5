package suggest

import (
	"cmp"
	_ "embed" // the profiles
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

//go:embed profiles.toml
var profileText string

// profile is explained in profiles.toml.
type profile struct {
	Run, Direct, Native, Write, Project    bool
	Fence, Database, Note                  string
	API, Base, Secrets, Keys, Login, Hosts []string
	Unless, Env, Host, Port, Read, Change  []string
	Helpers                                map[string]string
}

var profiles = sync.OnceValue(func() (byID map[string]profile) {
	if err := toml.NewDecoder(strings.NewReader(profileText)).DisallowUnknownFields().Decode(&byID); err != nil {
		panic(err) // the data is part of the build
	}
	return byID
})

// Tried lists the profiles that are marked as run with their servers.
func Tried() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(profiles())), func(id string) bool { return !profiles()[id].Run })
}

// variables are those that the server is known to read.
func (p profile) variables() []string {
	return slices.DeleteFunc(slices.Concat(p.Base, p.Secrets, p.Keys, p.Host, p.Port, p.Env),
		func(name string) bool { return strings.HasPrefix(name, "-") })
}

// entry is a server's definition, read beside its profile.
type entry struct {
	profile
	id       string // empty if it has no profile
	server   *config.Server
	settings []setting
	env      []string
}

// setting is a value that the server gets, and the variable or flag that it belongs to, if any.
type setting struct {
	name     string
	text     string // as the config has it
	value    string // as filled, which may be a secret; or else the text
	argument bool
	own      bool // an argument of the server, and not of its launcher
}

// read takes nil for a definition that was not filled.
func read(server *config.Server, filled *config.Filled) entry {
	e := entry{server: server, id: known.Identify(server), env: os.Environ()}
	p, found := profiles()[e.id]
	if e.profile = p; !found {
		e.id = ""
	}
	values, args := maps.Clone(server.Env), server.Args
	if filled != nil {
		values, args, e.env = map[string]string{}, filled.Args, filled.Env
		for _, variable := range filled.Env {
			name, value, _ := strings.Cut(variable, "=")
			values[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text, own := server.Env[name]
		reads := func(pattern string) bool { return textutil.Glob(pattern, name) }
		switch {
		case own:
			e.settings = append(e.settings, setting{name: name, text: text, value: values[name]})
		case values[name] != "" && slices.ContainsFunc(append(p.variables(), p.Unless...), reads): // inherited
			text = config.Literal(values[name])
			e.settings = append(e.settings, setting{name: name, text: text, value: values[name]})
		}
	}
	before := ""
	for i, text := range server.Args {
		launch := config.Launch{Command: server.Command, Args: server.Args[:i]}
		s := setting{before, text, text, true, p.Write && known.Identify(&config.Server{Launch: launch}) != ""}
		if len(args) == len(server.Args) {
			s.value = args[i]
		}
		if flag, rest, joined := strings.Cut(text, "="); joined && strings.HasPrefix(flag, "-") {
			s.name, s.text, s.value = flag, rest, strings.TrimPrefix(s.value, flag+"=")
		}
		e.settings, before = append(e.settings, s), text
	}
	return e
}

// find returns the last setting that has one of the names, or is one of them as a flag.
func (e entry) find(names []string) (setting, bool) {
	for _, s := range slices.Backward(e.settings) {
		if slices.Contains(names, s.name) {
			return s, true
		}
		if strings.HasPrefix(s.text, "-") && slices.Contains(names, s.text) {
			return setting{name: s.text}, true
		}
	}
	return setting{}, false
}

func (s setting) secrets() []string {
	return (&config.Server{Launch: config.Launch{Args: []string{s.text}}}).SecretNames()
}

// url reads the setting as a URL whose host is the same for every session, and is not itself a secret.
func (s setting) url() *url.URL {
	text := config.Blanked(s.text)
	if text == "\x00" && s.secrets() != nil { // a whole connection string
		text = s.value
	}
	u, err := url.Parse(strings.ReplaceAll(text, "\x00", "%00")) // which no host may hold
	if err != nil || !strings.Contains(text, "://") {
		return new(url.URL)
	}
	return u
}

var usualPorts = map[string]string{
	"https": "443", "wss": "443", "http": "80", "ws": "80", "postgres": "5432", "postgresql": "5432",
	"mysql": "3306", "redis": "6379", "rediss": "6379", "mongodb": "27017",
}

// target is where a URL leads, if that is one host.
func target(u *url.URL) (hosts.Target, bool) {
	to, err := hosts.ParseTarget(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usualPorts[u.Scheme])))
	return to, err == nil
}

// path takes a setting for one only if it exists or starts in the project, so it never takes a key for one.
func (s setting) path() (isPath, isFolder bool) {
	if s.secrets() != nil {
		return false, false
	}
	if s.text == "." || strings.HasPrefix(s.text, "${cwd}") || strings.HasPrefix(s.text, "./") ||
		strings.HasPrefix(s.text, "../") || s.text == ".." {
		return true, filepath.Ext(strings.TrimRight(s.text, ".")) == ""
	}
	info, err := os.Stat(inHome(s.value))
	isPath = err == nil && filepath.IsAbs(inHome(s.value))
	return isPath, isPath && info.IsDir()
}

// inHome expands a tilde.
func inHome(path string) string {
	if user, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+"/", "~/") {
		return user + path[1:]
	}
	return path
}

func existing(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Stat(inHome(path))
		return err != nil
	})
}
