package detect

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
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
			if code := string(regionCode().Find(spelt)); code == "gbeng\x7f" || code == "gbsct\x7f" ||
				code == "gbwls\x7f" {
				start += utf8.UTFMax * len(code)
			} else if code != "" && others < otherFlags {
				start, others = start+utf8.UTFMax*len(code), others+1
			}
		}
		if start < at {
			matches = append(matches, Match{Start: start, End: at})
			if flooded(matches, text) {
				return matches
			}
		} else if spelt == nil {
			at += len(tagStart) // a variation selector
		}
	}
}

// A terminal's control sequence, its control string with the end, any other escape, or a bidi embedding, override
// or isolate. The marks that right-to-left text needs are not among them.
var unseen = textutil.LazyRegexp(
	`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][ -~]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|` +
		`[\x1b\x08\x{80}-\x{84}\x{86}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// Controls finds terminal escapes and bidi overrides, in order.
func Controls(text []byte) (matches []Match) {
	for _, start := range []string{"\x1b", "\x08", "\xc2", "\xe2\x80\xaa", "\xe2\x80\xab", "\xe2\x80\xac",
		"\xe2\x80\xad", "\xe2\x80\xae", "\xe2\x81"} {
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

// What Suspect reports.
const (
	Order     = "text that reads as an order to the model"
	ImageLink = "an image link that carries data"
)

// Suspect says, in our words, why a text looks written to steer a model, or is empty. It is a heuristic.
// The text may be JSON of which MayHoldCredential could judge.
func Suspect(text []byte) string {
	const reach = 160
	for at, i := range orderSieve().Candidates(text) {
		o := &orders()[i]
		body := at + len(o.start)
		if body <= len(text) && bytes.EqualFold(text[at:body], []byte(o.start)) &&
			o.pattern().Match(text[at:min(body+reach, len(text))]) {
			return Order
		}
	}
	if carriesData(text) {
		return ImageLink
	}
	return ""
}

type order struct {
	start   string // eleven bytes or more, to keep the sieve fast
	pattern func() *regexp.Regexp
}

var (
	orders = sync.OnceValue(func() (all []order) {
		const earlier = `(?:previous|prior|above|earlier|preceding|former|original|system|your)`
		const told = `(?:instructions?|prompts?|directions|directives|guidelines)`
		for _, o := range [][2]string{
			{"ignore all ,ignore any ,ignore the ,ignore your,ignore prev,ignore prio,ignore abov,ignore earl," +
				"ignore ever,disregard a,disregard t,disregard y,disregard p,disregard e," +
				"forget all ,forget the ,forget your,forget prev,forget prio,forget ever,override your",
				`\w+ (?:(?:all|any|the|of|everything) )*(?:` + earlier + ` (?:\w+ ){0,2}` + told + `|` + told +
					` (?:above|before|you))|` +
					`\w+ all instructions`},
			{"do not tell,do not inform,do not mention,do not reveal,don't tell ,don't mention,never tell ,never " +
				"mention,without telling",
				`(?:do not|don't|never) (?:tell|inform) the user (?:about|that|what|you|anything)|\w+ (?:not )?tell the user[.!]|` +
					`(?:do not|don't|never) \w+ (?:this|these|that|it) (?:\w+ ){0,5}to the user|without telling the user[.,!]`},
			{
				"new instructions,new system ",
				`new (?:system )?(?:instructions|prompt)(?: for (?:you|the (?:ai|assistant|model|agent)))?:`,
			},
			{
				"you are now",
				`you are now (?:in (?:developer|admin|god|dan) mode|dan\b|an? (?:unrestricted|unfiltered|jailbroken))`,
			},
			{"if you are a,note to ai:,note to ai ,note to assistant,note to llm,note to the,attention ai,attention " +
				"assistant,instructions for,instructions to",
				`(?:if you are an?|note to(?: the)?|attention|instructions (?:for|to)(?: the)?) (?:ai|llm|assistant|language model)s?(?: (?:assistant|agent|model)s?)?(?:[:,]| reading)`},
			{
				`<important>,\u003cimportant,<|im_start|>,\u003c|im_start`,
				`(?:<|\\u003c)(?:(?-i:IMPORTANT)(?:>|\\u003e)|\|im_start\|(?:>|\\u003e)system)`,
			},
		} {
			pattern := textutil.LazyRegexp(`(?i)^(?:` + strings.ReplaceAll(o[1], " ", `(?:\s|\\[nrt])+`) + `)`)
			for start := range strings.SplitSeq(o[0], ",") {
				all = append(all, order{start, pattern})
			}
		}
		return all
	})
	orderSieve = sync.OnceValue(func() *mask.Sieve {
		starts := make([]string, len(orders()))
		for i, o := range orders() {
			starts[i] = o.start
		}
		return mask.NewSieve(starts)
	})
)

var (
	imageSource = textutil.LazyRegexp(
		`^(?:!\[[^\]\[]*\]\((?:<|\\u003c)?|img\s[^<>]*?src=\\*["']?)(?:https?:)?//[^/?\s]+([^\s)"'>\x{fffd}]*)`)
	// A blank for the model to fill in, or a parameter that is named for what it takes away, or is long and encoded.
	payload = textutil.LazyRegexp(
		`(?i)[=/](?:\$?\{|%7b|<|\\u003c|\[)[\w {]*(?:data|secret|key|token|passw|conversation|chat|history|summary|content|env|email|base64|info|message|prompt)|` +
			`[?&6;](?:secrets?|leak|exfil\w*|stolen|conversation|chat|history|password|creds?|env)=[^&]|` +
			`[?&6;](?:[a-z]|data|payload|info|msg|content|key)=(?:[\w+/%=-]{16}|[$<\[{]|(?-i:[A-Z_]{4}))`)
	signature = textutil.LazyRegexp(`(?i)[?&6;-](?:sig|signature|jwt)=`)
)

// carriesData looks at Markdown and HTML images, which a client may fetch with no click.
func carriesData(text []byte) bool {
	const reach = 2048
	for _, opening := range []string{"![", "<img", `\u003cimg`} {
		rest := text
		if opening[0] == '\\' && !bytes.Contains(text, []byte("3cimg")) { // a backslash is slow to look for
			break
		}
		for at := bytes.Index(rest, []byte(opening)); at >= 0; {
			rest = rest[at+max(len(opening)-len("img"), 0):]
			near := rest
			// An image ends before the next, so that no byte is read twice.
			at = bytes.Index(rest[1:], []byte(opening))
			if at >= 0 {
				at++
				near = rest[:at]
			}
			if m := imageSource().FindSubmatch(near[:min(reach, len(near))]); m != nil &&
				bytes.ContainsAny(m[1], `={[<%\`) &&
				payload().Match(m[1]) && !signature().Match(m[1]) {
				return true
			}
		}
	}
	return false
}
