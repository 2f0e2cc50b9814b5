// Package registrytest is an npm registry and a Python index on loopback. It serves made-up packages, and the
// real ones of an installed node_modules, so that npm and uv can install with no network.
package registrytest

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

// Registry is safe for concurrent use. npm takes its URL as the registry, and uv its URL and "/simple".
type Registry struct {
	*httptest.Server

	mu       sync.Mutex
	login    string
	npm      map[string][]*release
	python   map[string][]*release
	requests []string
}

// Package is one release of a made-up package.
type Package struct {
	Name, Version string
	Age           time.Duration     // since it was released; zero is a year
	Program       string            // the source of its command, which has the package's name less any scope
	Dependencies  map[string]string // each with its range, as in "^1.0.0" for npm and ">=1" for Python
	Install       string            // the source of an install script; a Python package then has no wheel
	Files         map[string]string
}

type release struct {
	version, file string
	published     time.Time
	manifest      []byte // package.json
	archive       func() ([]byte, error)
}

func (p Package) release(file string, archive func() ([]byte, error)) *release {
	if p.Age == 0 {
		p.Age = 365 * 24 * time.Hour
	}
	return &release{
		version: p.Version, file: file, published: time.Now().Add(-p.Age).UTC(), archive: sync.OnceValues(archive),
	}
}

// New starts an empty registry, which the caller closes.
func New() *Registry {
	r := &Registry{npm: map[string][]*release{}, python: map[string][]*release{}}
	r.Server = httptest.NewServer(http.HandlerFunc(r.serve))
	return r
}

// Require makes every request need this bearer token, or password.
func (r *Registry) Require(login string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.login = login
}

// NPMRC is the text of an .npmrc that leads here, with the login if one is required.
func (r *Registry) NPMRC() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	text := "registry=" + r.URL + "/\n"
	if r.login != "" {
		text += strings.TrimPrefix(r.URL, "http:") + "/:_authToken=" + r.login + "\n"
	}
	return text
}

// Requests lists the paths that were asked for. Those of downloads start with /files/.
func (r *Registry) Requests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	path := request.URL.Path
	name, file, download := strings.Cut(strings.TrimPrefix(path, "/files"), "/-/")
	name, simple := strings.CutPrefix(name, "/simple")
	name = strings.Trim(name, "/")

	r.mu.Lock()
	r.requests = append(r.requests, path)
	login, releases := r.login, r.npm[name]
	if simple {
		releases = r.python[name]
	}
	r.mu.Unlock()

	_, password, _ := request.BasicAuth()
	at := slices.IndexFunc(releases, func(each *release) bool { return each.file == file })
	var body []byte
	var err error
	switch {
	case login != "" && password != login && request.Header.Get("Authorization") != "Bearer "+login:
		http.Error(w, "log in", http.StatusUnauthorized)
		return
	case releases == nil || download && at < 0:
		http.NotFound(w, request)
		return
	case download:
		w.Header().Set("Cache-Control", "max-age=3600, immutable")
		body, err = releases[at].archive()
	case simple:
		w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
		w.Header().Set("Cache-Control", "no-cache")
		body, err = r.project(name, releases)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-cache")
		body, err = r.packument(name, releases)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest) // which npm does not try again
		return
	}
	_, _ = w.Write(body)
}
