package detect

import (
	"bytes"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Tag characters, U+E0000 to U+E007F, spell ASCII that a model reads and no screen shows.
const firstTag, lastTag, tagStart = 0xe0000, 0xe007f, "\xf3\xa0"

// MayHoldTags is false only if text has no tag character as UTF-8.
func MayHoldTags(text []byte) bool { return bytes.Contains(text, []byte(tagStart)) }

// Regions' flags are a black flag and a code in tag characters. A row of made-up ones could spell
// anything, so beyond the three that Unicode recommends a text may have only a few.
const blackFlag, otherFlags = "\U0001f3f4", 4

var regionCode = textutil.LazyRegexp(`^[a-z]{2}[a-z0-9]{1,3}\x7f`)

// Tags finds the runs of tag characters that are no part of a flag, in order.
func Tags(text []byte) (matches []Match) {
	for at, others := 0, 0; ; {
		next := bytes.Index(text[at:], []byte(tagStart))
		if next < 0 {
			return matches
		}
		start := at + next
		var spelt []byte
		for at = start; ; at += utf8.UTFMax {
			r, _ := utf8.DecodeRune(text[at:])
			if r < firstTag || r > lastTag {
				break
			}
			spelt = append(spelt, byte(r-firstTag))
		}
		if bytes.HasSuffix(text[:start], []byte(blackFlag)) {
			if code := string(regionCode().Find(spelt)); code == "gbeng\x7f" || code == "gbsct\x7f" || code == "gbwls\x7f" {
				start += utf8.UTFMax * len(code)
			} else if code != "" && others < otherFlags {
				start, others = start+utf8.UTFMax*len(code), others+1
			}
		}
		if start < at {
			if matches = append(matches, Match{Start: start, End: at}); flooded(matches, text) {
				return matches
			}
		} else if spelt == nil {
			at += len(tagStart) // a variation selector
		}
	}
}

// A terminal's control sequence, its control string with the end, any other escape, or a bidi embedding, override
// or isolate. The marks that right-to-left text needs are not among them.
var unseen = textutil.LazyRegexp(`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][ -~]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|` +
	`[\x1b\x08\x{80}-\x{84}\x{86}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// Controls finds terminal escapes and bidi overrides, in order.
func Controls(text []byte) (matches []Match) {
	for _, start := range []string{"\x1b", "\x08", "\xc2", "\xe2\x80\xaa", "\xe2\x80\xab", "\xe2\x80\xac", "\xe2\x80\xad", "\xe2\x80\xae", "\xe2\x81"} {
		if bytes.Contains(text, []byte(start)) {
			for _, m := range unseen().FindAllIndex(text, limits.Hits+1) {
				matches = append(matches, Match{Start: m[0], End: m[1]})
			}
			flooded(matches, text)
			break
		}
	}
	return matches
}
