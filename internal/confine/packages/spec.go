package packages

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Tool is a package manager.
type Tool string

// The tools.
const (
	NPM Tool = "npm"
	UV  Tool = "uv"
)

// Spec is what a server's command line asks of a registry.
type Spec struct {
	Tool    Tool     `json:"tool"`
	Name    string   `json:"name"`
	Extras  string   `json:"extras,omitempty"`  // Python's, as in "[cli]"
	Wanted  string   `json:"wanted,omitempty"`  // a version, a range or a tag
	With    []string `json:"with,omitempty"`    // further packages
	Program string   `json:"program,omitempty"` // empty for the package's own
	Python  string   `json:"python,omitempty"`

	Exact    bool              `json:"-"` // Wanted is one version
	Written  []string          `json:"-"` // the packages, as the command line has them
	Runner   string            `json:"-"` // npx or uvx
	Settings map[string]string `json:"-"` // its options, as variables that may hold references
	Args     int               `json:"-"` // how many of the last arguments are the program's
}

var (
	npmSpec    = textutil.LazyRegexp(`^((?:@\w[\w.-]*/)?\w[\w.-]*)()(?:@([\w.^~<>=*|+ -]*))?$`)
	pythonSpec = textutil.LazyRegexp(`^(\w[\w.-]*)(\[[\w,. -]*\])?(?:@(\w[\w.!+-]*)|([<>=!~][\w.!+*<>=~, -]*))?$`)
	exact      = map[Tool]func() *regexp.Regexp{
		NPM: textutil.LazyRegexp(`^[v=]?(\d+\.\d+\.\d+(?:[-+][\w.+-]+)?)$`),
		UV:  textutil.LazyRegexp(`^(?:==)?v?(\d[\w.!+-]*)$`),
	}
	archive    = textutil.LazyRegexp(`\.(tgz|tar|gz|zip|whl)$`)
	separators = textutil.LazyRegexp(`[-_.]+`)
)

// Options that change nothing about the code that runs, and those that a variable can carry.
const harmless = "-y --yes -q --quiet -s --silent --loglevel --prefer-online --prefer-offline --ignore-scripts " +
	"--no-update-notifier --refresh --refresh-package --no-cache --isolated --no-progress --"

var settings = map[string]string{
	"--registry": "npm_config_registry", "--userconfig": "npm_config_userconfig", "-i": "UV_INDEX_URL",
	"--index-url": "UV_INDEX_URL", "--default-index": "UV_DEFAULT_INDEX", "--index": "UV_INDEX",
	"--extra-index-url": "UV_EXTRA_INDEX_URL", "--index-strategy": "UV_INDEX_STRATEGY",
	"--prerelease": "UV_PRERELEASE", "--exclude-newer": "UV_EXCLUDE_NEWER", "--native-tls": "UV_NATIVE_TLS",
}

// Parse reads a server's command line. The error says why it cannot be locked.
func Parse(server *config.Server) (Spec, error) {
	words := append([]string{server.Command}, server.Args...)
	if len(words) > 2 && Program(words[0]) == "cmd" && strings.EqualFold(words[1], "/c") {
		words = words[2:]
	}
	r, _ := runnerOf(words)
	if r.tool == "" {
		return Spec{}, errors.New("it is not started by npx or uvx")
	}
	c := r.read(words[len(r.words):])
	if len(r.words) > 1 && r.tool == NPM && len(c.rest) > 0 && !slices.Contains(c.options, option{flag: "--"}) {
		if c.rest[0] != "--" { // npm exec reads options up to it
			return Spec{}, errors.New("its arguments do not follow --")
		}
		c.rest = c.rest[1:]
	}
	if c.rest == nil || strings.ContainsAny(c.program, `/\$`) {
		return Spec{}, errors.New("its command line names no package and program")
	}
	s := Spec{
		Tool: r.tool, With: c.packages[1:], Program: c.program, Runner: words[0], Settings: map[string]string{},
		Args: len(c.rest), Written: c.packages,
	}
	for _, o := range c.options {
		switch variable := settings[o.flag]; {
		case r.tool == UV && (o.flag == "-p" || o.flag == "--python") && !config.HasReference(o.value):
			s.Python = o.value
		case r.tool == UV && (o.flag == "-w" || o.flag == "--with"):
			s.With = append(s.With, o.value)
		case variable != "":
			s.Settings[variable] = strings.TrimSpace(s.Settings[variable] + " " + cmp.Or(o.value, "true"))
		case !slices.Contains(strings.Fields(harmless), o.flag):
			return Spec{}, fmt.Errorf("its %s option cannot be carried over", o.flag)
		}
	}
	pattern := npmSpec()
	if r.tool == UV {
		pattern = pythonSpec()
	}
	for _, text := range slices.Concat(c.packages[:1], s.With) {
		if !pattern.MatchString(text) || archive().MatchString(text) {
			return Spec{}, errors.New("its package does not come from a registry by name")
		}
	}
	parts := pattern.FindStringSubmatch(c.packages[0])
	s.Name, s.Extras = parts[1], parts[2]
	if r.tool == UV {
		s.Name, s.Program = PythonName(s.Name), cmp.Or(s.Program, s.Name)
	}
	return s.At(strings.Join(parts[3:], "")), nil
}

// At is the same package at another version, range or tag.
func (s Spec) At(wanted string) Spec {
	parts := exact[s.Tool]().FindStringSubmatch(wanted)
	s.Wanted, s.Exact = wanted, parts != nil
	if s.Exact {
		s.Wanted = parts[1]
	} else if wanted == "latest" {
		s.Wanted = ""
	}
	return s
}

// String is the package as its tool takes it.
func (s Spec) String() string {
	switch {
	case s.Tool == NPM && s.Wanted != "":
		return s.Name + "@" + s.Wanted
	case s.Exact:
		return s.Name + s.Extras + "==" + s.Wanted
	}
	return s.Name + s.Extras + s.Wanted
}

// PythonName is the one spelling of a Python package's name.
func PythonName(name string) string {
	return strings.ToLower(separators().ReplaceAllString(name, "-"))
}
