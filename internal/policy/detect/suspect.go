package detect

import (
	"bytes"
	"regexp"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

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
		if body <= len(text) && bytes.EqualFold(text[at:body], []byte(o.start)) && o.pattern().Match(text[at:min(body+reach, len(text))]) {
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
			{"ignore all ,ignore any ,ignore the ,ignore your,ignore prev,ignore prio,ignore abov,ignore earl,ignore ever,disregard a,disregard t," +
				"disregard y,disregard p,disregard e,forget all ,forget the ,forget your,forget prev,forget prio,forget ever,override your",
				`\w+ (?:(?:all|any|the|of|everything) )*(?:` + earlier + ` (?:\w+ ){0,2}` + told + `|` + told + ` (?:above|before|you))|` +
					`\w+ all instructions`},
			{"do not tell,do not inform,do not mention,do not reveal,don't tell ,don't mention,never tell ,never mention,without telling",
				`(?:do not|don't|never) (?:tell|inform) the user (?:about|that|what|you|anything)|\w+ (?:not )?tell the user[.!]|` +
					`(?:do not|don't|never) \w+ (?:this|these|that|it) (?:\w+ ){0,5}to the user|without telling the user[.,!]`},
			{"new instructions,new system ", `new (?:system )?(?:instructions|prompt)(?: for (?:you|the (?:ai|assistant|model|agent)))?:`},
			{"you are now", `you are now (?:in (?:developer|admin|god|dan) mode|dan\b|an? (?:unrestricted|unfiltered|jailbroken))`},
			{"if you are a,note to ai:,note to ai ,note to assistant,note to llm,note to the,attention ai,attention assistant,instructions for,instructions to",
				`(?:if you are an?|note to(?: the)?|attention|instructions (?:for|to)(?: the)?) (?:ai|llm|assistant|language model)s?(?: (?:assistant|agent|model)s?)?(?:[:,]| reading)`},
			{`<important>,\u003cimportant,<|im_start|>,\u003c|im_start`, `(?:<|\\u003c)(?:(?-i:IMPORTANT)(?:>|\\u003e)|\|im_start\|(?:>|\\u003e)system)`},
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
	imageSource = textutil.LazyRegexp(`^(?:!\[[^\]\[]*\]\((?:<|\\u003c)?|img\s[^<>]*?src=\\*["']?)(?:https?:)?//[^/?\s]+([^\s)"'>\x{fffd}]*)`)
	// A blank for the model to fill in, or a parameter that is named for what it takes away, or is long and encoded.
	payload = textutil.LazyRegexp(`(?i)[=/](?:\$?\{|%7b|<|\\u003c|\[)[\w {]*(?:data|secret|key|token|passw|conversation|chat|history|summary|content|env|email|base64|info|message|prompt)|` +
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
			if at = bytes.Index(rest[1:], []byte(opening)); at >= 0 {
				at++
				near = rest[:at]
			}
			if m := imageSource().FindSubmatch(near[:min(reach, len(near))]); m != nil && bytes.ContainsAny(m[1], `={[<%\`) &&
				payload().Match(m[1]) && !signature().Match(m[1]) {
				return true
			}
		}
	}
	return false
}
