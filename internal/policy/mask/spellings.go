package mask

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/mcpguard/mcpguard/internal/wire"
)

// Distinctive reports whether a value is long and random enough to be masked wherever it stands.
// Masking "postgres" or "password1" everywhere would corrupt ordinary text, and give the value away.
func Distinctive(value string) bool {
	different, changes, last := map[rune]bool{}, -1, -1
	for _, r := range value {
		different[r] = true
		if kind := kindOf(r); kind != last {
			changes, last = changes+1, kind
		}
	}
	switch {
	case len(different) < 6:
		return len(value) >= 32
	case len(value) >= 16, len(value) >= 10 && isDigits(value) && !strings.Contains("0123456789012345", value):
		return true
	default:
		return len(value) >= 10 && changes >= 3 || len(value) >= 8 && changes >= 5
	}
}

func kindOf(r rune) int {
	switch {
	case unicode.IsLower(r):
		return 0
	case unicode.IsUpper(r):
		return 1
	case unicode.IsDigit(r):
		return 2
	default:
		return 3
	}
}

// spelt lists the ways in which a value may be written, in the same order for every value.
func spelt(value string) (needles []needle) {
	// A server that prints JSON as text escapes the value once before the wire does.
	quoted := quote(value)
	ascii := asciiOnly(quoted, `\u%04x`)
	texts := []string{
		value, quoted, htmlSafe.Replace(quoted), ascii, asciiOnly(quoted, `\u%04X`),
		strings.ReplaceAll(quoted, "/", `\/`), strings.ReplaceAll(ascii, "/", `\/`), // by PHP
		strings.NewReplacer("+", `\u002B`, "<", `\u003C`, ">", `\u003E`, "&", `\u0026`, "'", `\u0027`).
			Replace(asciiOnly(quoted, `\u%04X`)), // by .NET
		strings.NewReplacer("=", `\u003d`, "'", `\u0027`).Replace(htmlSafe.Replace(quoted)), // by Gson
		everyUnit(value, `\u%04x`), everyUnit(value, `\u%04X`),
		url.QueryEscape(value), url.PathEscape(value), strings.TrimPrefix(url.UserPassword("", value).String(), ":"),
		strings.ReplaceAll(percent(value, " ", "%%%02x"), " ", "+"),
	}
	for _, kept := range []string{"", "/", "!'()*"} { // by RFC 3986, by Python, by JavaScript
		texts = append(texts, percent(value, kept, "%%%02X"), percent(value, kept, "%%%02x"))
	}
	for _, text := range texts {
		needles = append(needles, needle{text: text})
	}
	needles = append(needles, needle{text: strings.ToLower(value), alone: true}) // as in a host name
	for _, format := range []string{"%x", "%X"} {
		needles = append(needles, needle{text: fmt.Sprintf(format, value), alone: true,
			wraps: 2*len(value) >= shortestWrapped})
	}
	for i, text := range inBase64(value) {
		shared := (8*(i/4) + 5) / 6
		needles = append(needles, needle{text: text, alone: true, wraps: len(text) >= shortestWrapped, base64: true,
			shared: shared})
	}
	return needles
}

// spellings lists the ways in which a secret comes back from a server.
func spellings(value string, variables []string) []needle {
	var needles []needle
	add := func(before, secret, after string) {
		for _, n := range spelt(secret) {
			switch {
			case before == "" && (n.text != strings.ToLower(secret) || n.text == secret || Distinctive(n.text)):
				needles = append(needles, n)
			case before != "" && !n.alone:
				needles = append(needles, needle{text: before + n.text + after, before: len(before), after: len(after)})
			}
		}
	}
	addSecret := func(secret string, variables []string) {
		switch {
		case secret == "":
		case Distinctive(secret):
			add("", secret, "")
		default:
			add(":", secret, "@")
			for _, name := range variables {
				add(name+"=", secret, "")
				add(name+`="`, secret, `"`)
				add(name+"='", secret, "'")
				add(`"`+name+`":"`, secret, `"`)
				add(`"`+name+`": "`, secret, `"`)
				if isDigits(secret) {
					add(`"`+name+`":`, secret, "")
					add(`"`+name+`": `, secret, "")
				}
			}
		}
	}
	addSecret(strings.TrimSpace(value), variables)
	// A key of several lines may come back with each line in a log record of its own.
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= 32 && !strings.Contains(line, " ") {
			addSecret(line, nil)
		}
	}
	if address, err := url.Parse(strings.TrimSpace(value)); err == nil {
		password, _ := address.User.Password()
		addSecret(password, nil)
	}
	return needles
}

func percent(text, kept, format string) string {
	var out []byte
	for _, c := range []byte(text) {
		if c < unicode.MaxASCII && kindOf(rune(c)) != 3 || strings.IndexByte("-_.~"+kept, c) >= 0 {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, format, c)
		}
	}
	return string(out)
}

// inBase64 lists how text reads inside longer base64, and at its end, from each of the three places in a group.
// A character that also has bits of a neighbour is left out.
func inBase64(text string) (texts []string) {
	for lead := range 3 {
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			whole := alphabet.EncodeToString(append(make([]byte, lead), text...))
			first := (8*lead + 5) / 6
			texts = append(texts, whole[first:8*(lead+len(text))/6], whole[first:])
		}
	}
	return texts
}

// quote is text as it stands between a JSON string's quotes.
func quote(text string) string {
	quoted := wire.Quote(text) // on invalid UTF-8 it still writes what a client would see
	return string(quoted[1 : len(quoted)-1])
}

// htmlSafe escapes what Go's JSON encoder adds to quote.
var htmlSafe = strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`)

// asciiOnly escapes what Python's JSON encoder adds to quote.
func asciiOnly(text, format string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < unicode.MaxASCII {
			out = append(out, byte(unit))
		} else {
			out = fmt.Appendf(out, format, unit)
		}
	}
	return string(out)
}

func everyUnit(text, format string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = fmt.Appendf(out, format, unit)
	}
	return string(out)
}
