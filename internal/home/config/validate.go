package config

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/keystore"
)

// maxKeepDays keeps the audit log's retention within what a time.Duration holds.
const maxKeepDays = 36_500

var (
	serverName    = textutil.LazyRegexp(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9_-])?$`)
	windowsDevice = textutil.LazyRegexp(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
	variableName  = textutil.LazyRegexp(`^[^=\s\pC${}*]+$`)
)

const (
	secretNameRule = "a secret's name is a short run of letters, digits, '.', '_' and '-', and starts with a " +
		"letter or digit"
	variableNameRule = "must be the name of one environment variable, as in API_TOKEN"
)

// ValidName accepts a server name that is safe in a URL's path, a file name and a terminal.
func ValidName(name string) error {
	if len(name) > 64 || !serverName().MatchString(name) {
		return errors.New("a server's name is up to 64 letters, digits, '.', '_' and '-', starts with a letter or " +
			"digit, and does not end with '.'")
	}
	if windowsDevice().MatchString(name) {
		return errors.New("that name is a device on Windows; choose another")
	}
	return nil
}

func (c *Config) validate() *keyError {
	if c.Version < 1 {
		return badKey([]string{"version"}, "must be %d", version)
	}
	if c.Audit.KeepDays < 1 || c.Audit.KeepDays > maxKeepDays {
		return badKey([]string{"audit", "keep_days"}, "must be from 1 to %d; to keep everything, set hold = true",
			maxKeepDays)
	}
	if bad := validateGuards(c.Defaults, []string{"defaults"}); bad != nil {
		return bad
	}
	if bad := cmp.Or(c.validateHTTP(), c.OTel.validate()); bad != nil {
		return bad
	}
	for _, name := range slices.Sorted(maps.Keys(c.Secrets)) {
		if bad := c.Secrets[name].validate(name); bad != nil {
			return bad
		}
	}
	folded := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		if bad := c.Servers[name].validate(); bad != nil {
			return bad
		}
		if twin, ok := folded[strings.ToLower(name)]; ok {
			return badKey([]string{"servers", name},
				"differs from %s only in case, which some file systems ignore; rename one", twin)
		}
		folded[strings.ToLower(name)] = name
	}
	return nil
}

// validate also undoes the escapes in the command, which nothing fills later.
func (s Secret) validate(name string) *keyError {
	path := []string{"secrets", name, "command"}
	if !keystore.ValidName(name) {
		return badKey(path[:2], secretNameRule)
	}
	if len(s.Command) == 0 || s.Command[0] == "" {
		return badKey(path, `must name a program that prints the secret, as in ["op", "read", "op://dev/api/token"]`)
	}
	for i, word := range s.Command {
		var err error
		s.Command[i], err = plain(word)
		if err != nil {
			return badKey(at(path, strconv.Itoa(i)), "%v", err)
		}
	}
	return nil
}

// Validate fails if a config could not hold the server.
func (s *Server) Validate() error {
	if bad := s.validate(); bad != nil {
		return bad
	}
	return nil
}

func (s *Server) validate() *keyError {
	path := []string{"servers", s.Name}
	if err := ValidName(s.Name); err != nil {
		return badKey(path, "%v", err)
	}
	if strings.TrimSpace(s.Command) == "" && !s.Remote() {
		return badKey(at(path, "command"),
			`must name the program to run, as in command = "npx", unless the server has a url`)
	}
	if bad := validateGuards(s.Guards, path); bad != nil {
		return bad
	}
	if bad := s.validateKind(path); bad != nil {
		return bad
	}
	if _, err := plain(s.Command); err != nil {
		return badKey(at(path, "command"), "%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if !variableName().MatchString(name) {
			return badKey(at(path, "env"), "each key %s", variableNameRule)
		}
	}
	for i, name := range s.PassEnv {
		if !variableName().MatchString(name) {
			return badKey(at(path, "pass_env", strconv.Itoa(i)), variableNameRule)
		}
	}
	for _, t := range s.templates() {
		if _, err := parseTemplate(t.text); err != nil {
			return badKey(at(path, t.path...), "%v", err)
		}
	}
	if bad := s.validateSandbox(path); bad != nil {
		return bad
	}
	if s.Remote() {
		return s.validateRemote(path)
	}
	return nil
}

// replaceable is g without the keys that add up.
func replaceable(g settings.Guards) settings.Guards {
	g.Hide, g.Ask, g.Rules = nil, nil, nil
	return g
}

// addUp puts the defaults' hide, ask and rules before g's own.
func addUp(g *settings.Guards, defaults settings.Guards) {
	// Unlike Concat this keeps an empty list empty, so a server with none of its own equals the defaults.
	g.Hide = append(slices.Clip(defaults.Hide), g.Hide...)
	g.Ask = append(slices.Clip(defaults.Ask), g.Ask...)
	g.Rules = append(slices.Clip(defaults.Rules), g.Rules...)
}

func validateGuards(g settings.Guards, path []string) *keyError {
	for i, rule := range g.Rules {
		if bad := validateRule(rule, at(path, "rules", strconv.Itoa(i))); bad != nil {
			return bad
		}
	}
	if g.Scope != nil && path[0] == "defaults" {
		return badKey(at(path, "scope"), "names what one server holds; move it to that server's table")
	}
	if g.Scope != nil && (len(g.Scope) == 0 || slices.Contains(g.Scope, "")) {
		return badKey(at(path, "scope"), `must name repositories, projects or channels, as in ["acme/shop"]`)
	}
	if g.Loop < 0 {
		return badKey(at(path, "loop"), "must be how many failures are allowed, or 0 for any number")
	}
	return cmp.Or(validateRedaction(g, path), validateFolders(g, path))
}

func validateRule(r settings.Rule, path []string) *keyError {
	if r.Tool == "" {
		return badKey(at(path, "tool"), `must name a tool, or be "*" for every one`)
	}
	if slices.Contains(strings.Split(r.Arg, "."), "") {
		return badKey(at(path, "arg"), `must name an argument, as in "owner" or "message.to"`)
	}
	matchers := 0
	for _, set := range []bool{r.Only != nil, r.Never != nil, r.Under != nil, r.SQL != ""} {
		if set {
			matchers++
		}
	}
	if matchers != 1 {
		return badKey(path, "must have exactly one of only, never, under and sql; write a rule for each")
	}
	if r.SQL == "" && len(r.Only)+len(r.Never)+len(r.Under) == 0 {
		return badKey(path, "has an empty list; fill it, or use hide to refuse the whole tool")
	}
	for i, folder := range r.Under {
		first, rest, _ := strings.Cut(filepath.ToSlash(folder), "/")
		if first != "~" && first != "${cwd}" && !filepath.IsAbs(folder) || strings.Contains(rest, "${") ||
			strings.Contains(rest, "*") {
			return badKey(at(path, "under", strconv.Itoa(i)),
				"must be a folder, with no *: a whole path, or one that starts with ~ or ${cwd}")
		}
	}
	return nil
}

func validateRedaction(g settings.Guards, path []string) *keyError {
	for i, kind := range g.Redact {
		if kind != "secrets" && kind != "pii" {
			return badKey(at(path, "redact", strconv.Itoa(i)), `must be "secrets" or "pii"`)
		}
	}
	for i, entry := range g.RedactExcept {
		if name, isFormat := strings.CutPrefix(entry, "format:"); isFormat && !slices.Contains(settings.Formats, name) {
			return badKey(at(path, "redact_except", strconv.Itoa(i)), "there is no format %q; the nearest is %q",
				name, textutil.Nearest(name, settings.Formats, 1)[0])
		}
	}
	return nil
}

// Serves reports whether a shim in cwd may have the server. It follows symlinks on both sides.
func (s *Server) Serves(cwd string) bool { return len(s.Folders) == 0 || serves(s.Folders, cwd) }

func serves(folders []string, cwd string) bool {
	cwd, err := filepath.EvalSymlinks(cwd)
	return err == nil && slices.ContainsFunc(folders, func(folder string) bool {
		if rest, tilde := strings.CutPrefix(folder, "~"); tilde {
			user, _ := os.UserHomeDir() // the daemon's: a shim does not get to say where that is
			folder = user + rest
		}
		folder, err := filepath.EvalSymlinks(folder)
		return err == nil && settings.Within(cwd, folder)
	})
}

func validateFolders(g settings.Guards, path []string) *keyError {
	if g.Folders != nil && len(g.Folders) == 0 {
		return badKey(at(path, "folders"), "must name a folder; to allow every one, remove the key")
	}
	for i, folder := range g.Folders {
		if !filepath.IsAbs(folder) && !strings.HasPrefix(filepath.ToSlash(folder), "~/") {
			return badKey(at(path, "folders", strconv.Itoa(i)), "must be a whole path, or start with ~/")
		}
	}
	return nil
}

// ListenAddress is where the HTTP front listens. Port 0 stands for a free one, remembered.
// It is false for a `listen` that is not on loopback, which no loaded config has.
func (c *Config) ListenAddress() (netip.AddrPort, bool) {
	host, port := "localhost", "0"
	if c.Listen != "" {
		host, port, _ = net.SplitHostPort(c.Listen)
	}
	addr, local := hosts.LoopbackAddr(host)
	number, err := strconv.ParseUint(port, 10, 16)
	return netip.AddrPortFrom(addr, uint16(number)), local && err == nil
}

// validateHTTP also spells each allowed origin as browsers do.
func (c *Config) validateHTTP() *keyError {
	if _, ok := c.ListenAddress(); !ok {
		return badKey([]string{"listen"},
			`must be a loopback address and a port, as in "127.0.0.1:7483"; mcpguard listens nowhere else`)
	}
	for i, text := range c.AllowOrigins {
		origin, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
		if err != nil || origin.Scheme == "" || origin.Hostname() == "" || strings.Contains(text, "*") ||
			origin.String() != origin.Scheme+"://"+origin.Host {
			return badKey([]string{"allow_origins", strconv.Itoa(i)},
				`must be one whole origin, as in "http://localhost:6274", with no path or wildcard`)
		}
		usual := map[string]string{"http": ":80", "https": ":443"}[origin.Scheme]
		c.AllowOrigins[i] = strings.TrimSuffix(origin.String(), usual)
	}
	return nil
}
