package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Slots is what a session brings to a server's definition.
type Slots struct {
	Cwd    string
	Env    []string
	Args   []string
	Secret func(name string) (string, error)
}

// ErrNoVariable is in the error for an ${env:NAME} that is not set.
var ErrNoVariable = errors.New("the editor did not pass")

// Filled is a process ready to start, or a URL ready to call. It holds secrets.
type Filled struct {
	Command string
	Args    []string
	Env     []string // the complete environment, never nil
	Dir     string

	Read, Write []string // the sandbox's paths, absolute
	Chosen      []string // those of them that the caller had a say in
	Code        []string // folders in mcpguard's home that the process runs from, and may only read
	Runtime     string   // the Node or Python that the process is known to start
	Trial       bool     // it only lists its tools, and may never take the place of the process that runs now
	Downloads   bool     // it is npm or uv, and runs no package's code, so it gets the user's registry logins

	URL          string
	Headers      map[string]string
	ClientSecret string
}

// Fill resolves the server's references. No error holds a value, and those of slots.Secret are wrapped.
func (s *Server) Fill(slots Slots) (Filled, error) {
	f := filler{Slots: slots, server: s, env: newEnvironment(slots.Env, runtime.GOOS == "windows")}
	filled, err := f.fill()
	if err != nil {
		return Filled{}, fmt.Errorf("server %s: %w", s.Name, err)
	}
	return filled, nil
}

type filler struct {
	Slots
	server  *Server
	env     environment
	secrets map[string]string // nil until the shim's own slots are known to be good
	chosen  []string
}

func (f *filler) fill() (Filled, error) {
	if wanted := f.server.ArgSlots(); len(f.Args) != wanted {
		return Filled{}, fmt.Errorf("its ${arg:N} slots take %d argument(s) and the editor passed %d; change what "+
			"follows `mcpguard connect %s --`, or the server's args in the config",
			wanted, len(f.Args), f.server.Name)
	}
	// A trial without secrets, since reading one may prompt the user.
	if _, err := f.process(); err != nil {
		return Filled{}, err
	}
	f.secrets = map[string]string{}
	for _, name := range f.server.SecretNames() {
		if f.Secret == nil {
			return Filled{}, errors.New("no keystore is open")
		}
		value, err := f.Secret(name)
		if err != nil {
			return Filled{}, err
		}
		f.secrets[name] = value
	}
	return f.process()
}

func (f *filler) process() (filled Filled, err error) {
	s := f.server
	if s.Remote() {
		return f.remote()
	}
	filled.Command, err = f.path(s.Command, plain)
	if err != nil {
		return Filled{}, fmt.Errorf("command %w", err)
	}
	filled.Dir, err = f.path(s.Cwd, f.expand)
	if err != nil {
		return Filled{}, fmt.Errorf("cwd %w", err)
	}
	if !filepath.IsAbs(filled.Dir) {
		filled.Dir = filepath.Join(f.Cwd, filled.Dir)
	}
	for _, arg := range s.Args {
		arg, err = f.expand(arg)
		if err != nil {
			return Filled{}, fmt.Errorf("args %w", err)
		}
		filled.Args = append(filled.Args, arg)
	}
	env := f.env.narrowed(s.passEnv())
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		value, err := f.expand(s.Env[name])
		if err != nil {
			return Filled{}, fmt.Errorf("env.%s %w", name, err)
		}
		env.set(name, value)
	}
	filled.Env = env.list()
	if s.Sandbox != nil {
		filled.Read, err = f.grants(s.Sandbox.Read, filled.Dir)
		if err != nil {
			return Filled{}, fmt.Errorf("sandbox.read %w", err)
		}
		filled.Write, err = f.grants(s.Sandbox.Write, filled.Dir)
		if err != nil {
			return Filled{}, fmt.Errorf("sandbox.write %w", err)
		}
		filled.Chosen = f.chosen
	}
	return filled, nil
}

// path expands a tilde that the config has, never one that a filled value brings.
func (f *filler) path(text string, expand func(string) (string, error)) (string, error) {
	rest, tilde := strings.CutPrefix(text, "~")
	if !tilde || rest != "" && !os.IsPathSeparator(rest[0]) {
		return expand(text)
	}
	home := f.env.home()
	if home == "" {
		return "", errors.New("starts with ~, but the editor passed no HOME; write the whole path in the config")
	}
	rest, err := expand(rest)
	return filepath.Join(home, rest), err
}

func (f *filler) expand(text string) (string, error) {
	return expand(text, func(ref part) (string, error) {
		value, err := f.lookup(ref)
		if strings.ContainsRune(value, 0) {
			return "", fmt.Errorf("takes a NUL character from ${%s:%s}, which no process can be given; set it again "+
				"as text", ref.kind, ref.text)
		}
		return value, err
	})
}

func (f *filler) lookup(ref part) (string, error) {
	switch ref.kind {
	case secretRef:
		return f.secrets[ref.text], nil
	case argRef:
		n, err := strconv.Atoi(ref.text)
		return f.Args[n-1], err
	case cwdRef:
		if f.Cwd == "" {
			return "", errors.New("needs ${cwd}, but the session has no folder; start the editor in one that exists")
		}
		return f.Cwd, nil
	default:
		value, ok := f.env.get(ref.text)
		if !ok {
			return "", fmt.Errorf("needs ${env:%[1]s}, but %[2]w %[1]s; set it in the env of the editor's entry for "+
				"this server", ref.text, ErrNoVariable)
		}
		return value, nil
	}
}

// What pass_env always keeps, beside LC_*.
var (
	alwaysPassed = strings.Fields(`PATH HOME LANG LANGUAGE
		HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy NODE_USE_ENV_PROXY
		SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA REQUESTS_CA_BUNDLE CURL_CA_BUNDLE`)
	// Programs on Windows fail to start, or to open a socket, without these.
	passedOnWindows = strings.Fields(`SystemRoot SystemDrive windir ComSpec PATHEXT TEMP TMP
		USERPROFILE USERNAME HOMEDRIVE HOMEPATH APPDATA LOCALAPPDATA
		ProgramData ProgramFiles ProgramFiles(x86) ProgramW6432 PROCESSOR_ARCHITECTURE`)
)

// environment is a set of variables, whose names ignore case on Windows.
type environment struct {
	windows   bool
	variables map[string]variable
}

type variable struct{ name, value string }

func newEnvironment(list []string, windows bool) environment {
	env := environment{windows, map[string]variable{}}
	for _, entry := range list {
		// The search starts at 1 because Windows has names such as "=C:".
		if at := strings.IndexByte(entry[min(1, len(entry)):], '=') + 1; at > 0 {
			env.set(entry[:at], entry[at+1:])
		}
	}
	return env
}

func (e environment) key(name string) string {
	if e.windows {
		return strings.ToUpper(name)
	}
	return name
}

func (e environment) set(name, value string) { e.variables[e.key(name)] = variable{name, value} }

func (e environment) get(name string) (string, bool) {
	v, ok := e.variables[e.key(name)]
	return v.value, ok
}

func (e environment) home() string {
	if profile, _ := e.get("USERPROFILE"); e.windows && profile != "" {
		return profile
	}
	home, _ := e.get("HOME")
	return home
}

// passEnv is nil for the whole environment, which a confined server never gets.
func (s *Server) passEnv() []string {
	if s.Sandbox != nil && (s.PassEnv != nil || !s.Sandbox.Fenced()) {
		return append(append([]string{}, s.PassEnv...), s.Sandbox.PassEnv...)
	}
	return s.PassEnv
}

// narrowed is a copy with what pass_env lets through.
func (e environment) narrowed(passEnv []string) environment {
	kept := map[string]bool{"LC_*": true}
	names := slices.Concat(alwaysPassed, passEnv)
	if e.windows {
		names = append(names, passedOnWindows...)
	}
	for _, name := range names {
		kept[e.key(name)] = true
	}
	e.variables = maps.Clone(e.variables)
	maps.DeleteFunc(e.variables, func(key string, _ variable) bool {
		for end := range len(key) + 1 {
			if kept[key[:end]+"*"] {
				return false
			}
		}
		return passEnv != nil && !kept[key]
	})
	return e
}

// list is never nil, which os/exec would take for "the daemon's own environment".
func (e environment) list() []string {
	list := make([]string, 0, len(e.variables))
	for _, v := range e.variables {
		list = append(list, v.name+"="+v.value)
	}
	slices.Sort(list)
	return list
}

// SplitEnvironment picks from an environment what any server needs to run: PATH, HOME, and the locale,
// proxy and CA variables. named has the others that this server's definition asks for.
func (s *Server) SplitEnvironment(list []string) (basic, named []string) {
	env := newEnvironment(list, runtime.GOOS == "windows")
	basic = env.narrowed([]string{}).list()
	named = env.narrowed(append(append([]string{}, s.passEnv()...), s.referred(envRef)...)).list()
	return basic, slices.DeleteFunc(named, func(entry string) bool { return slices.Contains(basic, entry) })
}
