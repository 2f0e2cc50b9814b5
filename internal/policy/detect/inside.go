package detect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const quoted = `"(?:[^"\\]|\\.)*"|'[^']*'`

var (
	jsonStart  = textutil.LazyRegexp(`^(\{\s*"|\[\s*["{])`)
	jsonString = textutil.LazyRegexp(`(?:"([\w.-]+)"\s*:\s*)?("(?:[^"\\]|\\.)*")`)
	// Installers write JSON inside a JSON string, so that it survives a shell.
	escapedJSON = textutil.LazyRegexp(`\\"([\w.-]+)\\"\s*:\s*\\"([^"\\]*)\\"`)

	mysqlStart    = textutil.LazyRegexp(`^[\w.-]+:\S*@(tcp|unix)\(`)
	settingsStart = textutil.LazyRegexp(`^(\w+:)?[A-Za-z][\w ]*=[^;]*;\s*([A-Za-z][\w ]*=|$)`)
	setting       = textutil.LazyRegexp(`([A-Za-z][\w ]*)=((?:` + quoted + `)+|\{(?:[^}]|\}\})*\}|[^;]*)`)
	libpqStart    = textutil.LazyRegexp(`^(host|hostaddr|port|dbname|user|password|sslmode)=[^\s;]* +\w+=`)
	libpqSetting  = textutil.LazyRegexp(`(\w+)=('(?:[^'\\]|\\.)*'|\S*)`)
	// As Redis's client for .NET, Teradata, Db2 and H2 have it.
	listedPassword = textutil.LazyRegexp(`(?i)[,:/;](password|pwd)=([^,;]*)`)
	// Oracle's user/password@host, and the user:password@host of Snowflake and others that have no scheme.
	bareLogin = textutil.LazyRegexp(`^(?:jdbc:oracle:\w+:\w+/(\S+)@|\w+/(\S+)@(?://|\(|[\w.-]+:\d{2,5}(?:[/:]|$))|` +
		`[\w.-]+:([^\s/]\S*)@(?:[\w.-]+:\d{2,5}(?:/|$)|(?:[A-Za-z][\w.-]*)?/\w))`)
	packageSource = textutil.LazyRegexp(`^(npm|jsr|github|gitlab|pypi):`)

	shellWord  = textutil.LazyRegexp(`(?:[^\s"';&|]|` + quoted + `)+`)
	scriptFlag = textutil.LazyRegexp(`(?i)^(-[eil]*c|/c|-command)$`)
	flagAlone  = textutil.LazyRegexp(`^--?([A-Za-z][\w.-]*)$`)
	assignment = textutil.LazyRegexp(`^(?:--?|\$env:)?([A-Za-z_][\w.-]*)=(?:[^=]|$)`)
	headerFlag = textutil.LazyRegexp(`^(-H|--headers?)$`)
	headerName = textutil.LazyRegexp(`^[A-Za-z][\w-]*$`)
	headerLine = textutil.LazyRegexp(`^([A-Za-z][\w-]*):(?:[^/\\]|$)`)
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
	case libpqStart().MatchString(p.text):
		return inPairs(libpqSetting(), p)
	case settingsStart().MatchString(p.text):
		return inPairs(setting(), p)
	}
	if spans := inDriverString(p); !spaced && spans != nil {
		return spans
	}
	if m := headerLine().FindStringSubmatch(p.text); m != nil &&
		(CredentialName(m[1]) || strings.Contains(m[1], "-") && spaced) {
		return inValue(m[1], p.from(len(m[1])+1))
	}
	name, value, _ := strings.Cut(p.text, "=")
	isHeader := headerName().MatchString(name) && authScheme().MatchString(value)
	if spaced && !isHeader && shellWord().FindString(p.text) != p.text {
		return inScript(p)
	}
	return inAssignment(p)
}

// inDriverString reads the connection strings that are neither a URL nor a list of settings.
func inDriverString(p piece) []Span {
	m := bareLogin().FindStringSubmatchIndex(p.text)
	for i := 2; i < len(m) && !packageSource().MatchString(p.text); i += 2 {
		if m[i] >= 0 {
			return inPassword(p.cut(m[i], m[i+1]))
		}
	}
	if assignment().MatchString(p.text) {
		return nil
	}
	return inPairs(listedPassword(), p)
}

// settingName reads PWD as a driver does, and not as a shell.
func settingName(name string) string {
	name = strings.TrimSpace(name)
	if name == "PWD" {
		return "pwd"
	}
	return name
}

// inPairs judges each name and value that pattern's two groups find.
func inPairs(pattern *regexp.Regexp, p piece) (spans []Span) {
	for _, m := range pattern.FindAllStringSubmatchIndex(p.text, -1) {
		name, value := p.text[max(m[2], 0):max(m[3], 0)], p.cut(m[4], m[5])
		// ODBC quotes with braces, and its samples have {password}.
		if n := len(value.text); pattern == setting() && n > 2 && value.text[0] == '{' && value.text[n-1] == '}' &&
			!CredentialName(value.text[1:n-1]) && !jsonStart().MatchString(value.text) {
			value = value.cut(1, n-1)
		}
		spans = append(spans, inValue(settingName(name), value)...)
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
	p.depth++
	if p.depth > maxDepth {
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
		if i >= 2 && headerFlag().MatchString(args[i-2].text) && headerName().MatchString(previous) &&
			!strings.HasPrefix(arg.text, "-") {
			found[i] = inValue(previous, arg) // --headers NAME VALUE
		} else if password, ok := afterUser(args[:i+1]); ok {
			found[i] = inValue("password", password)
		} else {
			found[i] = inArg(previous, arg)
		}
		previous = arg.text
	}
	return found
}

// afterUser finds the password with which args end, as in -u root -p secret, or -psecret.
func afterUser(args []piece) (password piece, ok bool) {
	is := func(back int, flag string) bool {
		return back < len(args) && strings.EqualFold(args[len(args)-1-back].text, flag)
	}
	password = args[len(args)-1]
	switch {
	case is(3, "-u") && is(1, "-p") && !strings.HasPrefix(password.text, "-"):
	case is(2, "-u") && strings.HasPrefix(password.text, "-p"):
		password = password.from(2)
	default:
		return password, false
	}
	return password, strings.Trim(password.text, "0123456789.:") != "" // a port
}

var commented = textutil.LazyRegexp(`(?:"?([\w.-]+)"?[ \t]*[:=][ \t]*)?("(?:[^"\\\n]|\\.)*"|\B'[^'\n]*'\B)|` +
	`([A-Za-z][\w+.-]*://[^\s"']+|[A-Z][A-Z\d_]*=[^\s"']+)`)

// InComments finds the secrets in comments, which may be prose, or entries that were commented out.
func InComments(text string) (spans []Span) {
	all, previous := piece{text: text}, ""
	for _, m := range commented().FindAllStringSubmatchIndex(text, -1) {
		switch {
		case m[6] >= 0:
			spans = append(spans, inside(all.cut(m[6], m[7]))...)
		case m[2] >= 0:
			spans = append(spans, inValue(text[m[2]:m[3]], all.cut(m[4], m[5]))...)
		default:
			word := all.cut(m[4], m[5]).bare()
			spans, previous = append(spans, inArg(previous, word)...), word.text
			continue
		}
		previous = ""
	}
	return withFormats(spans, "token", all)
}

func inArg(previous string, arg piece) []Span {
	flag := ""
	if m := flagAlone().FindStringSubmatch(previous); m != nil && !flagAlone().MatchString(arg.text) &&
		!strings.HasPrefix(arg.text, "--") {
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
