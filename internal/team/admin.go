package team

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
)

// AdminPath is where an administrator's policy is. No variable moves it.
func AdminPath(root string) string {
	return filepath.Join(root, adminFolder(), "policy.toml")
}

// readAdmin keeps no earlier version: a policy that cannot be trusted or read stops everything.
func readAdmin(path string) *File {
	f := read(path, true)
	if f.Digest == "" && exists(path) {
		f.Problem = fmt.Errorf("%s is a link to a file that is not there", path)
	} else if f.Digest != "" {
		target, _ := filepath.EvalSymlinks(path)
		for _, place := range []string{path, filepath.Dir(path), filepath.Dir(target)} {
			f.Problem = cmp.Or(f.Problem, administrators(place))
		}
	}
	if f.Problem != nil {
		f.Problem = fmt.Errorf("the administrator's policy cannot be used, and only they can mend it: %w", f.Problem)
		f.Now, f.Held, f.Closed = nil, nil, true
	}
	return f
}

// admit holds a server to the administrator's lists, and to the protection that they require.
func admit(file string, b config.Bounds, server *config.Server) error {
	runs, named := identify(server)
	denied := slices.ContainsFunc(named, func(name string) bool { return matches(b.DenyServers, name) })
	allowed := len(runs) > 0 && !slices.ContainsFunc(runs, func(spellings []string) bool {
		return !slices.ContainsFunc(spellings, func(name string) bool { return matches(b.AllowServers, name) })
	})
	if denied || b.AllowServers != nil && !allowed {
		return refusal.Final{Text: fmt.Sprintf("the administrator does not allow what the server %q runs (%s in %s)",
			server.Name, map[bool]string{true: "deny_servers", false: "allow_servers"}[denied], file)}
	}
	if b.Require == "" || server.Remote() || server.Sandbox != nil && server.Sandbox.Rehearsal {
		return nil
	}
	if told := sandbox.Describe(server); told == nil || told.Level != "confined" && told.Level != b.Require {
		return fmt.Errorf("the administrator requires every server to be %s (%s), and %q is not; the user can run "+
			"`mcpguard harden %[3]s`", b.Require, file, server.Name)
	}
	return nil
}

// identify returns each thing that a server surely runs, in its spellings; and all that its definition names.
func identify(server *config.Server) (runs [][]string, named []string) {
	if server.Remote() {
		return [][]string{{server.URL}}, []string{server.URL}
	}
	line := strings.Join(append([]string{server.Command}, server.Args...), " ")
	named = []string{line, packages.Program(server.Command)}
	for _, word := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n=;&|'\"", r) }) {
		word = strings.TrimPrefix(word[strings.LastIndex(word, "@npm:")+1:], "npm:")
		named = append(named, word, unversioned().ReplaceAllString(word, "$1"))
	}
	spec, err := packages.Parse(server)
	if err == nil {
		named = append(named, spec.Name, spec.String())
	}
	switch {
	case slices.ContainsFunc(slices.Collect(maps.Keys(server.Env)), config.Steers): // its name then says nothing
		return nil, named
	case err != nil || len(spec.Settings) > 0 || spec.Program != "" && spec.Program != spec.Name:
		return [][]string{{commandLine + line}}, named
	}
	runs = [][]string{{spec.Name, spec.String()}}
	for _, other := range spec.With {
		runs = append(runs, []string{other, unversioned().ReplaceAllString(other, "$1")})
	}
	return runs, named
}

var unversioned = textutil.LazyRegexp(`^(@?[^@\[<>=~!:]+)(?:[@\[<>=~!]|:[^/]).*`)

// commandLine marks what only a pattern for a command line may match, and none for a package.
const commandLine = "\x00"

func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		line, isLine := strings.CutPrefix(name, commandLine)
		switch {
		case pattern == "*":
			return true
		case isLine:
			return (filepath.IsAbs(pattern) || strings.Contains(pattern, " ")) && !strings.Contains(line, "..") &&
				textutil.Glob(pattern, line)
		case strings.Contains(pattern, "://") && !strings.Contains(pattern, " "):
			return matchesURL(pattern, name)
		}
		return !strings.Contains(name, "://") && textutil.Glob(strings.ToLower(pattern), strings.ToLower(name))
	})
}

// matchesURL matches the host and the path apart, so that no * reaches from one into the other.
func matchesURL(pattern, address string) bool {
	split := func(text string) (scheme, host, rest string) {
		scheme, text, _ = strings.Cut(text, "://")
		text, _, _ = strings.Cut(text, "#")
		text, _, _ = strings.Cut(text, "?")
		host, rest, _ = strings.Cut(text, "/")
		host = strings.ToLower(host[strings.LastIndexByte(host, '@')+1:])
		host = strings.TrimSuffix(host, map[string]string{"https": ":443", "http": ":80"}[strings.ToLower(scheme)])
		if plain, err := url.PathUnescape(rest); err == nil {
			rest = plain
		}
		return strings.ToLower(scheme), strings.TrimSuffix(host, "."), path.Clean("/" + rest)
	}
	wantScheme, wantHost, wantPath := split(pattern)
	scheme, host, rest := split(address)
	return textutil.Glob(wantScheme, scheme) && textutil.Glob(wantHost, host) &&
		(wantPath == "/" || textutil.Glob(wantPath, rest))
}
