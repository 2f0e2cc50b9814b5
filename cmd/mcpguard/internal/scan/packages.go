package scan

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
	uvValued = []string{
		"-p", "--python", "-w", "--with", "--with-editable", "--with-requirements", "-i", "--index", "--index-url",
		"--default-index", "--extra-index-url",
		"--index-strategy", "--env-file", "--directory", "--project", "--cache-dir", "--config-file", "-c",
		"--constraints", "--prerelease",
		"--refresh-package", "--exclude-newer", "-f", "--find-links",
	}
	runners = []runner{
		{[]string{"npx"}, npmNaming, npmValued, npmVersion},
		{[]string{"bunx"}, npmNaming, npmValued, npmVersion},
		{[]string{"npm", "exec"}, npmNaming, npmValued, npmVersion},
		{[]string{"pnpm", "dlx"}, npmNaming, npmValued, npmVersion},
		{[]string{"yarn", "dlx"}, npmNaming, npmValued, npmVersion},
		{[]string{"uvx"}, []string{"--from"}, uvValued, pythonVersion},
		{[]string{"uv", "tool", "run"}, []string{"--from"}, uvValued, pythonVersion},
		{[]string{"pipx", "run"}, []string{"--spec"}, []string{"--python", "--index-url", "--pip-args"}, pythonVersion},
	}
)

// program is a command's name on any system, less its folder and ending.
func program(command string) string {
	name := strings.ToLower(command[strings.LastIndexAny(command, `/\`)+1:])
	return strings.TrimSuffix(strings.TrimSuffix(name, ".exe"), ".cmd")
}

// unpinned reports whether a command runs whichever version of a package is the newest.
func unpinned(command []string) bool {
	// The runner may come after cmd /c, env or wsl, or inside a shell's script.
	words := wordsOf(command)
	for i, word := range words {
		for _, r := range runners {
			if end := i + len(r.words); program(word) == r.words[0] && end <= len(words) &&
				slices.Equal(words[i+1:end], r.words[1:]) {
				return slices.ContainsFunc(r.packages(words[end:]), r.floats)
			}
		}
	}
	return false
}

func (r runner) packages(args []string) (named []string) {
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		naming := slices.Contains(r.naming, flag)
		if !joined && i+1 < len(args) && (naming || slices.Contains(r.valued, flag)) {
			i++
			value = args[i]
		}
		switch {
		case flag == "--no-install" || flag == "--no" || flag == "--offline":
			return nil
		case naming:
			named = append(named, value)
		case strings.HasPrefix(flag, "-"):
		case named == nil:
			return args[i : i+1]
		default:
			return named
		}
	}
	return named
}

// floats is false for a folder on this machine, and for what is filled in later.
func (r runner) floats(spec string) bool {
	return !regexp.MustCompile(r.version + `|^([./~$]|file:|[A-Za-z]:[/\\])|\x00`).MatchString(
		strings.Trim(spec, `"';`))
}
