// Package detect finds secrets in a server's definition: by name, by format and by randomness. It does no I/O.
//
// A NUL byte in the input stands for a placeholder that someone else fills, and no span holds one. Spans are
// ordered and do not overlap.
package detect

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Span is the bytes of one secret.
type Span struct {
	Start, End int
	Label      string // the variable, flag, header or parameter, or "password"
	InURL      bool   // the text is percent-encoded there
}

// InVariable finds the secrets in an environment variable's value.
func InVariable(name, value string) []Span { return inValue(name, piece{text: value}) }

// InHeader finds the secrets in a header's value. A scheme such as "Bearer " is left out.
func InHeader(name, value string) []Span { return InVariable(name, value) }

// InURL finds the secrets in a URL's user, path and query.
func InURL(url string) []Span { return inURL(piece{text: url}) }

// InArgs finds the secrets in each of a command's arguments.
func InArgs(args []string) [][]Span {
	pieces := make([]piece, len(args))
	for i, arg := range args {
		pieces[i].text = arg
	}
	return inArgs(pieces)
}

// maxDepth bounds how often one byte is read. Below it only formats and whole values are found.
const maxDepth = 6

// piece is a part of the input, and where in it the part starts.
type piece struct {
	text      string
	at, depth int
}

func (p piece) cut(start, end int) piece { return piece{p.text[start:end], p.at + start, p.depth} }
func (p piece) from(start int) piece     { return p.cut(start, len(p.text)) }

func (p piece) span(label string) Span {
	return Span{Start: p.at, End: p.at + len(p.text), Label: label}
}

// bare is p less the space, and then the quotes, around it.
func (p piece) bare() piece {
	p = p.from(len(p.text) - len(strings.TrimLeft(p.text, " \t\r\n")))
	p.text = strings.TrimRight(p.text, " \t\r\n")
	if n := len(p.text); n >= 2 && (p.text[0] == '"' || p.text[0] == '\'') && p.text[n-1] == p.text[0] {
		return p.cut(1, n-1)
	}
	return p
}

var authScheme = textutil.LazyRegexp(`(?i)^(bearer|basic|token|bot|api-?key|key|ssws|oauth|sentry-bearer) +`)

// inValue judges a value by what it is called, by what it looks like, and by what is inside it.
func inValue(name string, p piece) []Span {
	p = p.bare()
	p.depth++
	label, named := cmp.Or(name, "token"), CredentialName(name) || settingCredential(name)
	if scheme := authScheme().FindString(p.text); scheme != "" &&
		(named || !strings.Contains(p.text[len(scheme):], " ")) {
		p = p.from(len(scheme))
		named = named || strings.EqualFold(scheme, "bearer ")
	}
	var spans []Span
	switch {
	case urlStart().MatchString(p.text) && !strings.Contains(p.text, " "), jsonStart().MatchString(p.text):
		spans = inside(p)
	case named && !strings.Contains(p.text, "\x00") && (!harmless(name, p.text) || wordPassword(name, p.text)):
		spans = []Span{p.span(label)}
	case named:
		spans = append(besidePlaceholders(label, p), inside(p)...)
	case !identifierName(name) && random(p.text):
		spans = []Span{p.span(label)}
	default:
		spans = inside(p)
	}
	return withFormats(spans, label, p)
}

// besidePlaceholders finds what is random in a credential that is partly filled in later.
func besidePlaceholders(label string, p piece) (spans []Span) {
	if !strings.Contains(p.text, "\x00") {
		return nil
	}
	at := 0
	for part := range strings.SplitSeq(p.text, "\x00") {
		lead := len(part) - len(strings.TrimLeft(part, ": "))
		if text := strings.TrimRight(part[lead:], ": "); random(text) {
			spans = append(spans, p.cut(at+lead, at+lead+len(text)).span(label))
		}
		at += len(part) + 1
	}
	return spans
}

// withFormats adds what the table of formats finds in p, then orders the spans and joins those that overlap.
func withFormats(spans []Span, label string, p piece) []Span {
	for _, match := range Formats([]byte(p.text)) {
		if found := p.cut(match.Start, match.End); !template().MatchString(found.text) {
			spans = append(spans, found.span(label))
		}
	}
	slices.SortStableFunc(spans, func(a, b Span) int { return a.Start - b.Start })
	var joined []Span
	for _, span := range spans {
		if last := len(joined) - 1; last >= 0 && span.Start < joined[last].End {
			joined[last].End = max(joined[last].End, span.End)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

var (
	urlStart  = textutil.LazyRegexp(`^[A-Za-z][A-Za-z0-9+.:-]{0,40}://`)
	hostPort  = textutil.LazyRegexp(`^(\[.*|[^:]*(:[\d\x00]*(,.*)?)?)$`)
	parameter = textutil.LazyRegexp(`[?&#;]([\w.-]+)=([^&#;]*)`)
	// A driver ends a password only at an ampersand.
	driverParameter = textutil.LazyRegexp(`[?&]((?i:password|pwd))=([^&]*)|[?&#;]([\w.-]+)=([^&#;]*)`)
	// The paths of these may have an @.
	webScheme  = textutil.LazyRegexp(`(?i)^(.*\+)?(https?|wss?|git|ssh|file|oci|docker|npm|s3|gs)://$`)
	webTail    = textutil.LazyRegexp(`^[\w.%:\[\]\x00-]*([/?]|$)`)
	driverTail = textutil.LazyRegexp(`^[\w.%:,\[\]\x00-]*(/[^@?#;]*)?([?;][\w .-]+=|$)`)
	segment    = textutil.LazyRegexp(`[^/\x00]+`)
)

const longestLink = 256 // before a document's id

func inURL(p piece) (spans []Span) {
	rest := p.from(len(urlStart().FindString(p.text)))
	web := webScheme().MatchString(p.text[:rest.at-p.at])
	if at := userEnd(rest.text, web); at >= 0 {
		spans = inUser(rest.cut(0, at))
		rest = rest.from(at + 1)
	}
	rest = rest.from(indexOrEnd(rest.text, "/?#;"))
	path := rest.cut(0, indexOrEnd(rest.text, "?#;"))
	for _, m := range segment().FindAllStringIndex(path.text, -1) {
		// Hosted servers hand out URLs in which a UUID is all that lets the caller in.
		part := path.cut(m[0], m[1])
		before := p.text[:part.at-p.at]
		if (random(unescaped(part.text)) || textutil.IsUUID(part.text)) &&
			(len(before) > longestLink || !documentLink().MatchString(before)) {
			spans = append(spans, part.span("token"))
		}
	}
	var settings []Span // those after a semicolon, as JDBC writes them, are not percent-encoded
	if tail := rest.from(len(path.text)); strings.HasPrefix(tail.text, ";") {
		settings, rest = inPairs(setting(), tail), path
	}
	parameters := parameter()
	if !web {
		parameters = driverParameter()
		spans = append(spans, inPairs(listedPassword(), path)...)
	}
	for _, m := range parameters.FindAllStringSubmatchIndex(rest.text, -1) {
		if m[2] < 0 { // the second of driverParameter's forms
			m = m[4:]
		}
		name, value := settingName(rest.text[m[2]:m[3]]), rest.cut(m[4], m[5])
		if text := unescaped(value.text); strings.Contains(value.text, "\x00") {
			spans = append(spans, besidePlaceholders(name, value)...)
		} else if len(inValue(name, piece{text: text, depth: p.depth + 1})) > 0 {
			spans = append(spans, value.span(name))
		}
	}
	spans = withFormats(spans, "token", p.cut(0, rest.at-p.at+len(rest.text)))
	for i := range spans {
		spans[i].InURL = true
	}
	return append(spans, settings...)
}

// userEnd is where the @ after the user and password is, or -1. People leave @, / and # in a password unescaped.
func userEnd(text string, web bool) int {
	const mostAts = 16
	end, tail := indexOrEnd(text, "/?#;"), driverTail()
	at := strings.LastIndexByte(text[:end], '@')
	if web {
		tail = webTail()
	}
	if !strings.Contains(text[:min(end, indexOrEnd(text, "@"))], ":") || text[0] == '[' {
		return at
	}
	// The password goes on for as long as what follows is not a host, a path and parameters.
	for range mostAts {
		next := strings.IndexByte(text[at+1:], '@')
		if next < 0 || tail.MatchString(text[at+1:]) && (at >= 0 || hostPort().MatchString(text[:end])) {
			break
		}
		at += 1 + next
	}
	return at
}

func inUser(p piece) (spans []Span) {
	user, password, _ := strings.Cut(p.text, ":")
	if random(user) {
		spans = append(spans, p.cut(0, len(user)).span("token"))
	}
	return append(spans, inPassword(p.from(len(p.text)-len(password)))...)
}

func inPassword(p piece) []Span {
	if p.text == "" || strings.Contains(p.text, "\x00") || unfilled(p.text) {
		return nil
	}
	return []Span{p.span("password")}
}

func indexOrEnd(text, chars string) int {
	if i := strings.IndexAny(text, chars); i >= 0 {
		return i
	}
	return len(text)
}

func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

var (
	// A call names its document, so that is no secret, however random.
	documentName = textutil.LazyRegexp(`(^|_)((file|sheet|spreadsheet|doc|document|board|issue)_key|` +
		`(figma_file|sheet|spreadsheet|doc|document|board|page|database|calendar|drive)(_id)?)$`)
	documentLink = textutil.LazyRegexp(`(?i)://([\w-]+\.)*((docs|drive)\.google\.com/(\S*/)?(d|folders)|` +
		`figma\.com/(file|design|board|proto)|notion\.(so|site)(/[^/]*)?)/$`)
	lastName     = textutil.LazyRegexp(`([\w.-]+)["']?[=: ]+["']?((?i:bearer|basic|token|bot) )?$`)
	passwordNext = textutil.LazyRegexp(`://[^/@\s]*:$`)
)

func nameBefore(before string) string {
	if m := lastName().FindStringSubmatch(before); m != nil {
		return strings.TrimLeft(m[1], "-")
	}
	return ""
}

// Document reports whether a value is the id of a file, a spreadsheet or the like, by the text before it
// in a server's definition, such as "FIGMA_FILE_KEY=".
func Document(before, value string) bool {
	return (documentName().MatchString(snakeCase(nameBefore(before))) || documentLink().MatchString(before)) &&
		tokenText().MatchString(value) && Formats([]byte(value)) == nil
}

// Certain reports whether a value is a credential by its format or by the text before it, and not only by
// its randomness, which an id has too.
func Certain(before, value string) bool {
	return CredentialName(nameBefore(before)) || passwordNext().MatchString(before) || Formats([]byte(value)) != nil
}

// Given returns the credentials that a variable, a header, an argument or a URL holds under a secret's name.
// spans are what InVariable, InHeader, InArgs or InURL found in text, and before is what leads up to text.
func Given(before, text string, spans []Span) (labels, values []string) {
	for _, span := range spans {
		lead, value := before+text[:span.Start], text[span.Start:span.End]
		if span.InURL {
			value = unescaped(value)
		}
		anyKey := strings.HasSuffix(snakeCase(span.Label), "key") && !secretKey().MatchString(snakeCase(span.Label))
		if Certain(lead, value) && !samplePassword(value) && (!anyKey || random(value)) {
			labels, values = append(labels, span.Label), append(values, value)
		}
	}
	return labels, values
}

// secretKey tells the keys that open something from those that find something, as in a cache or a map.
var secretKey = textutil.LazyRegexp(
	`(api|access|secret|private|account|encryption|signing|master|license|app|auth|service|` +
		`admin|role|subscription)_?key$`)
