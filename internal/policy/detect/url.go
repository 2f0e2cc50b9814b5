package detect

import (
	"net/url"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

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
	uuid       = textutil.LazyRegexp(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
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
		if (random(unescaped(part.text)) || uuid().MatchString(part.text)) &&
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
