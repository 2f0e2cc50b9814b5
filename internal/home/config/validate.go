package config

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/keystore"
)

// maxKeepDays keeps the audit log's retention within what a time.Duration holds.
const maxKeepDays = 36_500

var (
	serverName    = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9_-])?$`)
	windowsDevice = regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
	variableName  = regexp.MustCompile(`^[^=\s\pC${}*]+$`)
)

const (
	secretNameRule   = "a secret's name is a short run of letters, digits, '.', '_' and '-', and starts with a letter or digit"
	variableNameRule = "must be the name of one environment variable, as in API_TOKEN"
)

// ValidName accepts a server name that is safe in a URL's path, a file name and a terminal.
func ValidName(name string) error {
	if len(name) > 64 || !serverName.MatchString(name) {
		return errors.New("a server's name is up to 64 letters, digits, '.', '_' and '-', starts with a letter or digit, and does not end with '.'")
	}
	if windowsDevice.MatchString(name) {
		return errors.New("that name is a device on Windows; choose another")
	}
	return nil
}

func (c *Config) validate() *keyError {
	if c.Version < 1 {
		return badKey([]string{"version"}, "must be %d", version)
	}
	if c.Audit.KeepDays < 1 || c.Audit.KeepDays > maxKeepDays {
		return badKey([]string{"audit", "keep_days"}, "must be from 1 to %d; to keep everything, set hold = true", maxKeepDays)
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
			return badKey([]string{"servers", name}, "differs from %s only in case, which some file systems ignore; rename one", twin)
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
		if s.Command[i], err = plain(word); err != nil {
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
		return badKey(at(path, "command"), `must name the program to run, as in command = "npx", unless the server has a url`)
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
		if !variableName.MatchString(name) {
			return badKey(at(path, "env"), "each key %s", variableNameRule)
		}
	}
	for i, name := range s.PassEnv {
		if !variableName.MatchString(name) {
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
