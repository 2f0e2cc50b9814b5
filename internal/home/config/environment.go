package config

import (
	"maps"
	"runtime"
	"slices"
	"strings"
)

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

// passEnv is nil for the whole environment, which a sandbox never gets.
func (s *Server) passEnv() []string {
	if s.Sandbox != nil && s.PassEnv == nil {
		return []string{}
	}
	return s.PassEnv
}

// narrowed is a copy with what pass_env lets through.
func (e environment) narrowed(passEnv []string) environment {
	kept := map[string]bool{}
	names := slices.Concat(alwaysPassed, passEnv)
	if e.windows {
		names = append(names, passedOnWindows...)
	}
	for _, name := range names {
		kept[e.key(name)] = true
	}
	e.variables = maps.Clone(e.variables)
	maps.DeleteFunc(e.variables, func(key string, _ variable) bool {
		return passEnv != nil && !kept[key] && !strings.HasPrefix(key, "LC_")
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
	named = env.narrowed(append(append([]string{}, s.PassEnv...), s.referred(envRef)...)).list()
	return basic, slices.DeleteFunc(named, func(entry string) bool { return slices.Contains(basic, entry) })
}
