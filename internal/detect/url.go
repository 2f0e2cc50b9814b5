package detect

import (
	"net/url"
	"strings"

	"github.com/mcpguard/mcpguard/internal/lazy"
)

var (
	urlStart  = lazy.Regexp(`^[A-Za-z][A-Za-z0-9+.:-]{0,40}://`)
	hostPort  = lazy.Regexp(`^(\[.*|[^:]*(:[\d\x00]*(,.*)?)?)$`)
	parameter = lazy.Regexp(`[?&#;]([\w.-]+)=([^&#;]*)`)
	segment   = lazy.Regexp(`[^/\x00]+`)
	uuid      = lazy.Regexp(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
)

const longestLink = 256 // before a document's id

func inURL(p piece) (spans []Span) {
	rest := p.from(len(urlStart().FindString(p.text)))
	if at := userEnd(rest.text); at >= 0 {
		spans = inUser(rest.cut(0, at))
		rest = rest.from(at + 1)
	}
	rest = rest.from(indexOrEnd(rest.text, "/?#;"))
	path := rest.cut(0, indexOrEnd(rest.text, "?#;"))
	for _, m := range segment().FindAllStringIndex(path.text, -1) {
		// Hosted servers hand out URLs in which a UUID is all that lets the caller in.
		part := path.cut(m[0], m[1])
		before := p.text[:part.at-p.at]
		if (random(unescaped(part.text)) || uuid().MatchString(part.text)) &&
			(len(before) > longestLink || !documentLink().MatchString(before)) {
			spans = append(spans, part.span("token"))
		}
	}
	var settings []Span // those after a semicolon, as JDBC writes them, are not percent-encoded
	if tail := rest.from(len(path.text)); strings.HasPrefix(tail.text, ";") {
		settings, rest = inPairs(setting(), tail), path
	}
	for _, m := range parameter().FindAllStringSubmatchIndex(rest.text, -1) {
		name, value := rest.text[m[2]:m[3]], rest.cut(m[4], m[5])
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
func userEnd(text string) int {
	end := indexOrEnd(text, "/?#;")
	if at := strings.LastIndexByte(text[:end], '@'); at >= 0 || hostPort().MatchString(text[:end]) {
		return at
	}
	if at := strings.IndexByte(text[end:], '@'); at >= 0 {
		return end + at
	}
	return -1
}

func inUser(p piece) (spans []Span) {
	user, password, _ := strings.Cut(p.text, ":")
	if random(user) {
		spans = append(spans, p.cut(0, len(user)).span("token"))
	}
	if password != "" && !strings.Contains(password, "\x00") && !unfilled(password) {
		spans = append(spans, p.from(len(user)+1).span("password"))
	}
	return spans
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
