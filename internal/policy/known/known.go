// Package known recognises widely used MCP servers, and labels their tools for the flow guard.
package known

import (
	_ "embed"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// Words are kept in strings, which cost a shim nothing at its start.
const (
	launchers = "npx bunx bun npm pnpm pnpx yarn node deno tsx uvx uv pipx python py env cmd wsl sh bash zsh " +
		"mcp-remote exec dlx x run tool"
	containers = "docker podman nerdctl"
	// The launchers' flags that take a value other than the package.
	valued = "--registry --cache --prefix --loglevel --userconfig --node-options -w --workspace -r --require " +
		"--import --env-file --python --with --index --index-url --default-index --extra-index-url --directory " +
		"--project --cache-dir -u -d --header --transport"
	// A container's flags that take none.
	switches = "-i -t -it -ti -d -q --rm --init --interactive --tty --quiet --read-only --privileged"
	// What stands between a package's folder and its script.
	inner = "index cli main server stdio __main__ bin dist build lib src out"
)

func among(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// Identify returns the id of the server that a definition runs or reaches, or "" for one that is not known.
// It goes by names alone: it says what the user meant to run, and proves nothing about the code.
func Identify(server *config.Server) (id string) {
	if server.URL != "" {
		return byHost(server.URL)
	}
	words := append([]string{server.Command}, server.Args...)
	for len(words) > 0 {
		word := strings.Trim(words[0], `"'`)
		words = words[1:]
		flag, value, joined := strings.Cut(word, "=")
		switch {
		case len(words) > 0 && among("-c -lc /c /C", word):
			words = append(strings.Fields(words[0]), words[1:]...)
		case joined && among("--package --from --spec", flag):
			return byProgram(value)
		case len(words) > 0 && (among(valued, word) || word == "-p" && strings.Trim(words[0], "0123456789.") == ""):
			words = words[1:] // -p names npx's package, and uv's Python
		case strings.HasPrefix(word, "https://"):
			return byHost(word)
		case among(containers, stem(word)):
			return byImage(words)
		case !joined && !strings.HasPrefix(word, "-") &&
			!among(launchers, strings.TrimRight(stem(word), "0123456789.")):
			return byProgram(word)
		case joined && strings.HasPrefix(value, "="):
			return byProgram(strings.TrimRight(flag, "<>~"))
		}
	}
	return ""
}

func byHost(address string) string {
	// The rest may hold references, which are no part of a URL.
	scheme, rest, _ := strings.Cut(address, "://")
	origin, _, _ := strings.Cut(rest, "/")
	parsed, err := url.Parse(scheme + "://" + origin)
	if err != nil {
		return ""
	}
	return find(func(e entry) bool { return slices.Contains(e.Hosts, strings.ToLower(parsed.Hostname())) })
}

func byImage(args []string) string {
	for i := slices.Index(args, "run") + 1; i > 0 && i < len(args); i++ {
		switch word := args[i]; {
		case !strings.HasPrefix(word, "-"):
			image, _, _ := strings.Cut(word, "@")
			image, _, _ = strings.Cut(image, ":")
			return byName(strings.TrimPrefix(image, "docker.io/"))
		case !strings.Contains(word, "=") && !among(switches, word):
			i++
		}
	}
	return ""
}

// byProgram reads a package with any version, a Python module, or the path of a binary or script.
func byProgram(word string) string {
	parts := strings.FieldsFunc(word, func(r rune) bool { return r == '/' || r == '\\' })
	for len(parts) > 1 && among(inner, stem(parts[len(parts)-1])) && !strings.HasPrefix(parts[len(parts)-2], "@") {
		parts = parts[:len(parts)-1]
	}
	if len(parts) == 0 {
		return ""
	}
	name := strings.ReplaceAll(stem(parts[len(parts)-1]), "_", "-")
	if len(parts) > 1 && strings.HasPrefix(parts[len(parts)-2], "@") {
		name = parts[len(parts)-2] + "/" + name
	}
	return byName(name)
}

// stem is a program's name on any system, less its folder, version and ending.
func stem(word string) string {
	name := strings.ToLower(word[strings.LastIndexAny(word, `/\`)+1:])
	if end := strings.IndexAny(name, "@["); end > 0 {
		name = name[:end]
	}
	if dot := strings.LastIndexByte(name, '.'); dot > 0 && among("exe cmd js mjs cjs ts py", name[dot+1:]) {
		name = name[:dot]
	}
	return name
}

func byName(name string) string {
	return find(func(e entry) bool { return slices.Contains(e.Names, name) })
}

func find(is func(entry) bool) string {
	for id, e := range servers() {
		if is(e) {
			return id
		}
	}
	return ""
}

//go:embed servers.toml
var data string

type entry struct {
	Names, Hosts, Chatter, Private, Untrusted, Outbound, Reads, Undoable []string

	SQL   map[string]string // by tool: the argument that decides whether it only reads
	Scope string            // in scopes.toml
}

var servers = embedded[entry](&data)

func embedded[T any](text *string) func() map[string]T {
	return sync.OnceValue(func() (byID map[string]T) {
		if err := toml.NewDecoder(strings.NewReader(*text)).DisallowUnknownFields().Decode(&byID); err != nil {
			panic(err) // the data is part of the build
		}
		return byID
	})
}

// Chatter reports whether a server contacts host only for telemetry or to look for updates.
func Chatter(server *config.Server, host string) bool {
	return covers(nil, servers()[Identify(server)].Chatter, host)
}

// Labels says what a call to a tool can do to an agent.
type Labels struct {
	Private   bool // its result may hold what outsiders must not see
	Untrusted bool // its result may hold what an outsider wrote
	Outbound  bool // its arguments may reach an outsider
}

// Label labels a tool of the server that Identify called id, which may be empty.
func Label(id string, guards settings.Guards, tool string, annotations mcp.Value) Labels {
	var builtIn entry
	if id != "" {
		builtIn = servers()[id]
	}
	open, writes := hints(annotations.Object())
	has := func(builtIn []string, pick func(*settings.Guards) []string) bool {
		return covers(pick(&guards), builtIn, tool) || guards.Labelled(tool, pick)
	}
	return Labels{
		Private:   has(builtIn.Private, func(g *settings.Guards) []string { return g.Private }),
		Untrusted: has(builtIn.Untrusted, func(g *settings.Guards) []string { return g.Untrusted }) || open,
		Outbound:  has(builtIn.Outbound, func(g *settings.Guards) []string { return g.Outbound }) || open && writes,
	}
}

// Names lists those that are set.
func (l Labels) Names() (names []string) {
	for i, set := range []bool{l.Private, l.Untrusted, l.Outbound} {
		if set {
			names = append(names, []string{"private", "untrusted", "outbound"}[i])
		}
	}
	return names
}

func covers(own, builtIn []string, tool string) (covered bool) {
	for _, pattern := range own {
		covered = covered || textutil.Glob(pattern, tool)
	}
	if own != nil {
		return covered
	}
	for _, pattern := range builtIn {
		if pattern, except := strings.CutPrefix(pattern, "!"); except == covered && textutil.Glob(pattern, tool) {
			covered = !except
		}
	}
	return covered
}

// hints reads whether a tool says that it deals with the open world, and whether it may write there.
func hints(annotations mcp.Object) (open, writes bool) {
	return says(annotations, "openWorldHint", "true"), !says(annotations, "readOnlyHint", "true")
}

// says passes over mcp-go's defaults, which it spells out for a tool whose author said nothing.
func says(annotations mcp.Object, hint, value string) bool {
	is := func(hint, value string) bool { return string(annotations.Get(hint).Raw) == value }
	return is(hint, value) &&
		(!is("readOnlyHint", "false") || !is("destructiveHint", "true") || !is("idempotentHint", "false"))
}
