package packages

import (
	"regexp"
	"slices"
	"strings"
)

// runner is a program that fetches a package and runs it.
type runner struct {
	words   []string // how it is called
	naming  []string // the flags whose value is the package
	valued  []string // its other flags that take a value
	version string   // what an exact version looks like
	tool    Tool     // which installs the same tree; empty if there is none
}

const (
	npmVersion    = `.@v?\d+\.\d+\.\d+([-+][\w.+-]+)?$|#[0-9a-f]{40}$`
	pythonVersion = `(==|@)v?\d[\w.!+-]*$|@[0-9a-f]{40}(#|$)`
)

var (
	npmNaming = []string{"-p", "--package"}
	npmValued = []string{
		"--registry", "--cache", "--prefix", "--loglevel", "--userconfig", "--node-options", "-w", "--workspace", "-c",
		"--call",
	}
	pipxValued = []string{"--python", "--index-url", "--pip-args"}
	uvNaming   = []string{"--from"}
	uvValued   = []string{
		"-p", "--python", "-w", "--with", "--with-editable", "--with-requirements", "-i", "--index", "--index-url",
		"--default-index", "--extra-index-url",
		"--index-strategy", "--env-file", "--directory", "--project", "--cache-dir", "--config-file", "-c",
		"--constraints", "--prerelease",
		"--refresh-package", "--exclude-newer", "-f", "--find-links",
	}
	runners = []runner{
		{[]string{"npx"}, npmNaming, npmValued, npmVersion, NPM},
		{[]string{"bunx"}, npmNaming, npmValued, npmVersion, ""},
		{[]string{"npm", "exec"}, npmNaming, npmValued, npmVersion, NPM},
		{[]string{"pnpm", "dlx"}, npmNaming, npmValued, npmVersion, ""},
		{[]string{"yarn", "dlx"}, npmNaming, npmValued, npmVersion, ""},
		{[]string{"uvx"}, uvNaming, uvValued, pythonVersion, UV},
		{[]string{"uv", "tool", "run"}, uvNaming, uvValued, pythonVersion, UV},
		{[]string{"pipx", "run"}, []string{"--spec"}, pipxValued, pythonVersion, ""},
	}
)

// Program is a command's name on any system, less its folder and ending.
func Program(command string) string {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}

// Unpinned reports whether a command runs whichever version of a package is the newest.
func Unpinned(command []string) bool {
	// The runner may come after cmd /c, env or wsl, or inside a shell's script.
	words := strings.Fields(strings.Join(command, " "))
	for i := range words {
		if r, found := runnerOf(words[i:]); found {
			c := r.read(words[i+len(r.words):])
			return !slices.ContainsFunc(c.options, option.fetchesNothing) && slices.ContainsFunc(c.packages, r.floats)
		}
	}
	return false
}

// runnerOf finds the runner that words start with.
func runnerOf(words []string) (runner, bool) {
	for _, r := range runners {
		if end := len(r.words); end <= len(words) && Program(words[0]) == r.words[0] &&
			slices.Equal(words[1:end], r.words[1:]) {
			return r, true
		}
	}
	return runner{}, false
}

// call is a runner's arguments, taken apart.
type call struct {
	options  []option
	packages []string
	program  string   // if it is named apart from the packages
	rest     []string // the program's own; nil if there is no program
}

type option struct{ flag, value string }

func (o option) fetchesNothing() bool {
	return o.flag == "--no-install" || o.flag == "--no" || o.flag == "--offline"
}

func (r runner) read(args []string) (c call) {
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		naming := slices.Contains(r.naming, flag)
		if !joined && i+1 < len(args) && (naming || slices.Contains(r.valued, flag)) {
			i++
			value = args[i]
		}
		switch {
		case naming:
			c.packages = append(c.packages, value)
		case strings.HasPrefix(flag, "-"):
			c.options = append(c.options, option{flag, value})
		case c.packages == nil:
			return call{c.options, []string{args[i]}, "", args[i+1:]}
		default:
			return call{c.options, c.packages, args[i], args[i+1:]}
		}
	}
	return c
}

// floats is false for a folder on this machine, and for what is filled in later.
func (r runner) floats(spec string) bool {
	return !regexp.MustCompile(r.version + `|^([./~$]|file:|[A-Za-z]:[/\\])|\x00`).MatchString(
		strings.Trim(spec, `"';`))
}
