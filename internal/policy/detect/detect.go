// Package detect finds secrets in a server's definition: by name, by format and by randomness. It does no I/O.
//
// A NUL byte in the input stands for a placeholder that someone else fills, and no span holds one. Spans are
// ordered and do not overlap.
package detect

import (
	"cmp"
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
	if scheme := authScheme().FindString(p.text); scheme != "" && (named || !strings.Contains(p.text[len(scheme):], " ")) {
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
