package mask

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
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
	case len(value) >= 16:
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

// spellings lists the ways in which a secret comes back from a server.
func spellings(value string, variables []string) []needle {
	var needles []needle
	add := func(before, secret, after string) {
		// A server that prints JSON as text escapes the secret once before the wire does.
		quoted := quote(secret)
		texts := []string{secret, quoted, htmlSafe.Replace(quoted), asciiOnly(quoted), strings.ReplaceAll(quoted, "/", `\/`),
			url.QueryEscape(secret), strings.TrimPrefix(url.UserPassword("", secret).String(), ":")}
		for _, kept := range []string{"", "/", "!'()*"} { // by RFC 3986, by Python, by JavaScript
			texts = append(texts, percent(secret, kept, "%%%02X"), percent(secret, kept, "%%%02x"))
		}
		for _, text := range texts {
			needles = append(needles, needle{text: before + text + after, before: len(before), after: len(after)})
		}
		if before == "" {
			if lower := strings.ToLower(secret); Distinctive(lower) { // as in a host name
				needles = append(needles, needle{text: lower})
			}
			for _, text := range inBase64(secret) {
				needles = append(needles, needle{text: text, wraps: len(text) >= shortestWrapped})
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
			}
		}
	}
	addSecret(strings.TrimSpace(value), variables)
	// A key of several lines may come back with each line in a log record of its own.
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= 32 && !strings.Contains(line, " ") {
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
	quoted, _ := jsontext.AppendQuote(nil, text) // on invalid UTF-8 it still writes what a client would see
	return string(quoted[1 : len(quoted)-1])
}

// htmlSafe escapes what Go's JSON encoder adds to quote.
var htmlSafe = strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`)

// asciiOnly escapes what Python's JSON encoder adds to quote.
func asciiOnly(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < unicode.MaxASCII {
			out = append(out, byte(unit))
		} else {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return string(out)
}
