package detect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/lazy"
)

const quoted = `"(?:[^"\\]|\\.)*"|'[^']*'`

var (
	jsonStart  = lazy.Regexp(`^(\{\s*"|\[\s*["{])`)
	jsonString = lazy.Regexp(`(?:"([\w.-]+)"\s*:\s*)?("(?:[^"\\]|\\.)*")`)
	// Installers write JSON inside a JSON string, so that it survives a shell.
	escapedJSON = lazy.Regexp(`\\"([\w.-]+)\\"\s*:\s*\\"([^"\\]*)\\"`)

	mysqlStart    = lazy.Regexp(`^[\w.-]+:\S*@(tcp|unix)\(`)
	settingsStart = lazy.Regexp(`^[A-Za-z][\w ]*=[^;]*;\s*([A-Za-z][\w ]*=|$)`)
	setting       = lazy.Regexp(`([A-Za-z][\w ]*)=(` + quoted + `|\{[^{}]*\}|[^;]*)`)

	shellWord  = lazy.Regexp(`(?:[^\s"';&|]|` + quoted + `)+`)
	scriptFlag = lazy.Regexp(`(?i)^(-[eil]*c|/c|-command)$`)
	flagAlone  = lazy.Regexp(`^--?([A-Za-z][\w.-]*)$`)
	assignment = lazy.Regexp(`^(?:--?|\$env:)?([A-Za-z_][\w.-]*)=(?:[^=]|$)`)
	headerFlag = lazy.Regexp(`^(-H|--headers?)$`)
	headerName = lazy.Regexp(`^[A-Za-z][\w-]*$`)
	headerLine = lazy.Regexp(`^([A-Za-z][\w-]*):(?:[^/\\]|$)`)
)

// inside finds the secrets in a value that has parts of its own.
func inside(p piece) []Span {
	if p.depth > maxDepth {
		return nil
	}
	spaced := strings.ContainsAny(p.text, " \t\n")
	switch {
	case jsonStart().MatchString(p.text):
		return inPairs(jsonString(), p)
	case strings.HasPrefix(p.text, `{\"`):
		return inPairs(escapedJSON(), p)
	case urlStart().MatchString(p.text) && (!spaced || strings.Contains(p.text, ";")):
		return inURL(p)
	case mysqlStart().MatchString(p.text):
		return inUser(p.cut(0, strings.LastIndex(mysqlStart().FindString(p.text), "@")))
	case settingsStart().MatchString(p.text):
		return inPairs(setting(), p)
	}
	if m := headerLine().FindStringSubmatch(p.text); m != nil && (CredentialName(m[1]) || strings.Contains(m[1], "-") && spaced) {
		return inValue(m[1], p.from(len(m[1])+1))
	}
	name, value, _ := strings.Cut(p.text, "=")
	isHeader := headerName().MatchString(name) && authScheme().MatchString(value)
	if spaced && !isHeader && shellWord().FindString(p.text) != p.text {
		return inScript(p)
	}
	return inAssignment(p)
}

// inPairs judges each name and value that pattern's two groups find.
func inPairs(pattern *regexp.Regexp, p piece) (spans []Span) {
	for _, m := range pattern.FindAllStringSubmatchIndex(p.text, -1) {
		name := p.text[max(m[2], 0):max(m[3], 0)]
		spans = append(spans, inValue(strings.TrimSpace(name), p.cut(m[4], m[5]))...)
	}
	return spans
}

// inAssignment reads NAME=value and --flag=value.
func inAssignment(p piece) []Span {
	m := assignment().FindStringSubmatchIndex(p.text)
	if m == nil {
		return nil
	}
	return inValue(p.text[m[2]:m[3]], p.from(m[3]+1))
}

func inScript(p piece) []Span {
	if p.depth++; p.depth > maxDepth {
		return nil
	}
	var words []piece
	for _, m := range shellWord().FindAllStringIndex(p.text, -1) {
		words = append(words, p.cut(m[0], m[1]).bare())
	}
	return slices.Concat(inArgs(words)...)
}

func inArgs(args []piece) [][]Span {
	found := make([][]Span, len(args))
	previous := ""
	for i, arg := range args {
		if i >= 2 && headerFlag().MatchString(args[i-2].text) && headerName().MatchString(previous) && !strings.HasPrefix(arg.text, "-") {
			found[i] = inValue(previous, arg) // --headers NAME VALUE
		} else {
			found[i] = inArg(previous, arg)
		}
		previous = arg.text
	}
	return found
}

func inArg(previous string, arg piece) []Span {
	flag := ""
	if m := flagAlone().FindStringSubmatch(previous); m != nil && !flagAlone().MatchString(arg.text) && !strings.HasPrefix(arg.text, "--") {
		flag = m[1]
	}
	switch {
	case scriptFlag().MatchString(previous) && strings.Contains(arg.text, " "):
		return withFormats(inScript(arg), "token", arg)
	case flag == "e" || flag == "env" || strings.HasPrefix(arg.text, "--"):
		// The whole rest is the value, whatever spaces and semicolons it has.
		return withFormats(inAssignment(arg), "token", arg)
	case len(flag) == 1:
		return inValue("", arg)
	}
	return inValue(flag, arg)
}
