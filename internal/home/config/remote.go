package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// OAuth is how to log in to a remote server. Most servers need none of it.
type OAuth struct {
	Scopes            []string `toml:"scopes"`
	ClientID          string   `toml:"client_id"`
	ClientSecret      string   `toml:"client_secret"`
	ClientMetadataURL string   `toml:"client_metadata_url"`
	Redirect          string   `toml:"redirect"`
	Issuer            string   `toml:"issuer"`
	AssumePKCE        bool     `toml:"assume_pkce"`
	Exchange          bool     `toml:"exchange"`
}

var (
	headerName = textutil.LazyRegexp("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	// With an Idempotency-Key, Go's HTTP client would send a call again by itself.
	ownHeader = textutil.LazyRegexp(
		`(?i)^(host|accept|connection|upgrade|te|transfer-encoding|content-.*|mcp-.*|last-event-id|(x-)?idempotency-key)$`)
	scopeName = textutil.LazyRegexp(`^[!#-\[\]-~]+$`)
	// origin is a URL's start, up to its path or query.
	origin = textutil.LazyRegexp(`^[^/?#]*//[^/?#]*`)
)

// Remote reports whether the server is a URL, and not a command.
func (s *Server) Remote() bool { return s.URL != "" }

// HasAuthorization reports whether the config gives the server's credential, so that OAuth is not used.
func (s *Server) HasAuthorization() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.Headers)), func(name string) bool {
		return strings.EqualFold(name, "Authorization")
	})
}

// Origin is a remote server's scheme, host and port: the part of its URL that can hold no secret.
func (s *Server) Origin() string { return origin().FindString(s.URL) }

// validateKind keeps each kind of server to its own keys, since one that is ignored would mislead.
func (s *Server) validateKind(path []string) *keyError {
	l := s.normal()
	local := map[string]bool{
		"command": l.Command != "", "args": l.Args != nil, "env": l.Env != nil, "cwd": l.Cwd != "",
		"pass_env": l.PassEnv != nil,
	}
	remote := map[string]bool{
		"headers": l.Headers != nil, "insecure_http": l.InsecureHTTP, "oauth": !l.OAuth.empty(),
		"transport": l.Transport != "",
	}
	foreign, kind := remote, "a server with a url"
	if s.Remote() {
		foreign, kind = local, "a server that has no url"
	}
	for _, key := range slices.Sorted(maps.Keys(foreign)) {
		if foreign[key] {
			return badKey(at(path, key), "is only for %s; remove one of the two", kind)
		}
	}
	return nil
}

func (o OAuth) empty() bool {
	return len(o.Scopes) == 0 && o.ClientID+o.ClientSecret+o.ClientMetadataURL+o.Redirect+o.Issuer == "" &&
		!o.Exchange && !o.AssumePKCE
}

// localRedirect reports whether `login` can listen at an address.
func localRedirect(text string) bool {
	address, err := url.Parse(text)
	if err != nil {
		return false
	}
	port, err := strconv.ParseUint(cmp.Or(address.Port(), "80"), 10, 16)
	return hosts.OnLoopback(address) && err == nil && port > 0 && address.Scheme == "http" && address.User == nil &&
		!strings.ContainsAny(text, "?#")
}

func (s *Server) validateRemote(path []string) *keyError {
	if err := s.validateURL(); err != nil {
		return badKey(at(path, "url"), "%v", err)
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		switch {
		case !headerName().MatchString(name) || seen[strings.ToLower(name)]:
			return badKey(at(path, "headers"), "each key must be a header's name, given once")
		case ownHeader().MatchString(name):
			return badKey(at(path, "headers", name), "is mcpguard's to set; remove it")
		}
		seen[strings.ToLower(name)] = true
	}
	path = at(path, "oauth")
	for i, scope := range s.OAuth.Scopes {
		if !scopeName().MatchString(scope) {
			return badKey(at(path, "scopes", strconv.Itoa(i)), `must be one scope, as in ["read", "write"]`)
		}
	}
	document, err := url.Parse(s.OAuth.ClientMetadataURL)
	switch {
	case s.HasAuthorization() && !s.OAuth.empty():
		return badKey(path, "is not used beside an Authorization header; remove one of the two")
	case s.OAuth.ClientSecret != "" && s.OAuth.ClientID == "":
		return badKey(at(path, "client_secret"), "needs a client_id")
	case s.OAuth.ClientMetadataURL != "" && (err != nil || document.Scheme != "https" || document.Host == "" ||
		len(document.Path) < 2):
		return badKey(at(path, "client_metadata_url"), "must be an https URL with a path")
	case s.OAuth.Redirect != "" && !localRedirect(s.OAuth.Redirect):
		return badKey(at(path, "redirect"), `must be an http URL on loopback, as in "http://localhost:3118/callback"`)
	case s.OAuth.Issuer != "" && !origin().MatchString(s.OAuth.Issuer):
		return badKey(at(path, "issuer"), `must be the issuer's URL, as in "https://id.example.com"`)
	}
	return nil
}

func (s *Server) validateURL() error {
	if strings.Contains(s.Origin(), "${") {
		return errors.New("cannot have a reference before its path: credentials are bound to the host")
	}
	sample, _ := expand(s.URL, func(part) (string, error) { return "x", nil })
	address, err := url.Parse(sample)
	if err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http" ||
		address.Fragment != "" {
		return errors.New(`must be an http or https URL, as in "https://mcp.example.com/mcp"`)
	}
	if address.User != nil {
		return errors.New(`cannot hold a user or password; use headers = { Authorization = "Basic ${secret:NAME}" }`)
	}
	if address.Scheme == "http" && !hosts.OnLoopback(address) && !s.InsecureHTTP {
		return errors.New("is plain http beyond loopback, where anyone on the way can read it; use https, or set " +
			"insecure_http = true")
	}
	return nil
}

func (f *filler) remote() (filled Filled, err error) {
	s := f.server
	filled.URL, err = f.url()
	if err != nil {
		return Filled{}, fmt.Errorf("url %w", err)
	}
	filled.Headers = map[string]string{}
	for name, text := range s.Headers {
		value, err := f.expand(text)
		if err == nil && strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			err = errors.New("has a line break or a control character; set its value again")
		}
		if err != nil {
			return Filled{}, fmt.Errorf("headers.%s %w", name, err)
		}
		filled.Headers[name] = strings.TrimSpace(value)
	}
	filled.ClientSecret, err = f.expand(s.OAuth.ClientSecret)
	if err != nil {
		return Filled{}, fmt.Errorf("oauth.client_secret %w", err)
	}
	return filled, nil
}

// url escapes each filled value, so that it stays one segment or one parameter.
func (f *filler) url() (string, error) {
	path, query, hasQuery := strings.Cut(f.server.URL, "?")
	escaped := func(escape func(string) string) func(part) (string, error) {
		return func(p part) (string, error) {
			value, err := f.lookup(p)
			if value == ".." {
				err = errors.New(`cannot be filled with ".."`)
			}
			return escape(value), err
		}
	}
	path, err := expand(path, escaped(url.PathEscape))
	if err != nil || !hasQuery {
		return path, err
	}
	query, err = expand(query, escaped(url.QueryEscape))
	return path + "?" + query, err
}
