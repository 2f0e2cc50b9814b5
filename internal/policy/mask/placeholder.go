package mask

import (
	"net/url"
	"regexp"
	"strings"
	"sync"
)

// Opening is how every mask begins.
const Opening = "[mcpguard masked "

const closing = "; do not write this back]"

// Placeholder is what stands in for the named secret.
func Placeholder(name string) string { return Opening + "secret:" + name + closing }

// Formal respells the masks in a string that must be an e-mail address or a URL.
func Formal(text string) string {
	if rest, isAddress := strings.CutPrefix(text, Opening+"email:"); isAddress {
		if id, after, _ := strings.Cut(rest, closing); after == "" {
			return "mcpguard-masked-email-" + id + "@do-not-write-this-back.invalid"
		}
	}
	return strings.NewReplacer(Opening, url.PathEscape(Opening), closing, url.PathEscape(closing)).Replace(text)
}

// longestMask bounds how far one is looked for.
const longestMask = 256

var (
	maskStarts = sync.OnceValue(func() []string { return append([]string{"mcpguard"}, inBase64(Opening)...) })
	maskSieve  = sync.OnceValue(func() *Sieve { return NewSieve(maskStarts()) })
	// A model may change a mask's case, wrap it, escape it for a URL, HTML or a string, or drop its end.
	respelt = sync.OnceValue(func() *regexp.Regexp {
		const gap = `(?:[\s\\_+\x{a0}-]|\\[nrt]|%20|&nbsp;)`
		const colon = gap + `*(?::|%3a|&#58;)` + gap + `*`
		return regexp.MustCompile(`(?i)^mcpguard` + gap + `+(?:cut the rest;\sdo not|masked(?:(?:` + gap + `+[\w-]+)?\\?\]|` +
			gap + `+(?:secret` + colon + `([a-z0-9][\w.-]*)|[\w-]+` + colon + `[0-9a-f]{8}|email-[0-9a-f]{8})))`)
	})
)

// Holds reports whether text has a mask in it, or the end of a string that max_result cut.
// A description of one, with NAME or ID in its place, is none.
func Holds(text []byte) bool {
	for at, i := range maskSieve().Candidates(text) {
		near := text[at:min(at+longestMask, len(text))]
		if i > 0 && hasPrefix(near, maskStarts()[i]) {
			return true
		}
		if i == 0 {
			if m := respelt().FindSubmatch(near); m != nil && string(m[1]) != "NAME" {
				return true
			}
		}
	}
	return false
}
