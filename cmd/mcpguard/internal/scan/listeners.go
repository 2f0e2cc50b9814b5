package scan

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// process is one of this user's. Its arguments may hold secrets.
type process struct {
	pid, parent int
	args        []string
	listens     []netip.AddrPort
}

// wordsOf splits the arguments too: one may be a script, or the title that npm writes over them all.
func wordsOf(args []string) []string { return strings.Fields(strings.Join(args, " ")) }

func (s *scanner) listeners(all []process, err error) {
	if err != nil {
		s.add(unreadable, Finding{
			Place: "sockets", Detail: err.Error(), Fix: "Look for servers that listen beyond loopback with netstat.",
		})
	}
	byPID := map[int]process{}
	for _, p := range all {
		byPID[p.pid] = p
	}
	for _, p := range all {
		for _, address := range p.listens {
			if !address.Addr().IsLoopback() && s.looksLikeServer(p, byPID) {
				s.add(listener, Finding{
					Place: p.name(), Subject: address.String(), Detail: fmt.Sprint("pid ", p.pid),
					Fix: "Make it listen on 127.0.0.1, or run it over stdio with `mcpguard add`.",
				})
			}
		}
	}
}

// name is the program alone. A title may go on with arguments, so the name ends at the first space.
func (p process) name() string {
	words := wordsOf(p.args)
	switch {
	case len(words) == 0:
		return "unknown"
	case len(p.args) > 1 && filepath.IsAbs(p.args[0]): // no title, but perhaps a folder with a space
		words = p.args
	}
	return textutil.Cut(packages.Program(words[0]), 32)
}

func (s *scanner) looksLikeServer(p process, byPID map[int]process) bool {
	if strings.Contains(strings.ToLower(strings.Join(p.args, " ")), "mcp") {
		return true
	}
	const ancestors = 64 // Windows reuses a dead parent's pid, which can close a loop
	for range ancestors {
		if slices.ContainsFunc(s.commands, p.runs) {
			return true
		}
		p = byPID[p.parent]
	}
	return false
}

// aliases holds the names under which a launcher shows once it runs.
var aliases = map[string][]string{"npx": {"npm", "npx-cli.js"}, "uvx": {"uv"}}

// runs reports whether p was started as command. Flags are not compared, since launchers drop some.
func (p process) runs(command []string) bool {
	name := packages.Program(command[0])
	named := func(word string) bool {
		return packages.Program(word) == name || slices.Contains(aliases[name], packages.Program(word))
	}
	have := wordsOf(p.args)
	// The program is second where an interpreter runs it.
	if !slices.ContainsFunc(p.args[:min(2, len(p.args))], named) && (len(have) == 0 || !named(have[0])) {
		return false
	}
	want := slices.DeleteFunc(wordsOf(command[1:]), func(word string) bool {
		return word[0] == '-' || strings.Contains(word, "\x00")
	})
	if len(want) == 0 && slices.Contains(interpreters, strings.TrimRight(name, "0123456789.")) {
		return false // it would match all that the interpreter runs
	}
	return !slices.ContainsFunc(want, func(word string) bool { return !slices.Contains(have, word) })
}

var interpreters = []string{
	"node", "deno", "bun", "npx", "python", "uv", "uvx", "ruby", "java", "dotnet", "sh", "bash", "zsh", "cmd", "pwsh",
	"powershell",
}
