package detect

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Credentials finds, in order, the credentials in a text that a model reads or writes. Beyond Formats it knows
// a few by what stands before them. It passes over examples, and over links that work only with what they carry.
func Credentials(text []byte) (matches []Match) {
	for m := range contentIndex().matches(text) {
		if passes(text, m) {
			continue
		}
		matches = append(matches, m)
		if flooded(matches, text) {
			return matches
		}
	}
	return withNamed(text, matches)
}

// flooded ends a search that is past limits.Hits. Its last match then takes in the rest of the text.
func flooded(matches []Match, text []byte) bool {
	if len(matches) <= limits.Hits {
		return false
	}
	matches[len(matches)-1].End = len(text)
	return true
}

// MayHoldCredential is false only if Credentials finds nothing in the strings of a JSON text, provided
// that its \u escapes stand for no ASCII but <, > and &, and that it has no \/.
func MayHoldCredential(doc []byte) bool {
	for range shortcutIndex().matches(doc) {
		return true
	}
	return false
}

// Names lists the formats that Credentials and Personal report.
func Names() []string {
	names := []string{Named, "telegram", "twilio", urlPassword, email, phone, card, iban}
	for _, f := range slices.Concat(formats, labelled) {
		names = append(names, f.name)
	}
	return names
}

const urlPassword, privateKey = "url-password", "private-key"

// labelled credentials have no prefix of their own. Each is its pattern's group.
var labelled = []format{
	{"aws-secret-key",
		"secret_access_key,SECRET_ACCESS_KEY,SecretAccessKey,secretAccessKey,AWS_SECRET_KEY,aws_secret_key",
		`(?:\\[nrt]|\\u003[eE]|[\s"':=>\\\x{fffd}])+(` + base64Std + `{40})`},
	{"azure-key", "AccountKey=,SharedAccessKey=", `(` + base64Std + `{43}=|` + base64Std + `{86}==)`},
	{"discord-webhook", "discord.com/api/webhooks/,discordapp.com/api/webhooks/", `\d{17,20}/(` + base64URL + `{60,})`},
	{"slack-webhook", ".slack.com/services/", `T\w{8,12}/B\w{8,12}/(` + alnum + `{24})`},
}

var (
	contentIndex  = sync.OnceValue(newContentIndex)
	shortcutIndex = sync.OnceValue(func() *index { return withNames(newContentIndex()) }) // one pass for both
)

func newContentIndex() *index {
	x := newIndex()
	for _, f := range labelled {
		rest := textutil.LazyRegexp(`^` + f.rest)
		x.add(f.name, f.prefixes, func(text []byte, _, _, body int) (from, to int) {
			if m := rest().FindSubmatchIndex(text[body:]); m != nil && endsWord(text, body+m[3]) {
				return body + m[2], body + m[3]
			}
			return 0, 0
		})
	}
	x.add("telegram", ":AA", botToken)
	for _, first := range "0123456789abcdef" {
		x.add("twilio", "SK"+string(first), func(text []byte, _, start, _ int) (from, to int) {
			if key := twilioKey().Find(text[start:]); key != nil && startsWord(text[:start]) &&
				endsWord(text, start+len(key)) {
				return start, start + len(key)
			}
			return 0, 0
		})
	}
	x.add(urlPassword, "://", passwordInURL)
	x.add(privateKey, "-----BEGIN ", startOfKey)
	x.add(privateKey, "-END ", endOfKey)
	return x
}

var (
	twilioKey = textutil.LazyRegexp(`^SK` + hex + `{32}`)
	botSecret = textutil.LazyRegexp(`^` + base64URL + `{32,34}`)
)

// botToken finds Telegram's, which starts with the bot's number.
func botToken(text []byte, done, start, body int) (from, to int) {
	const fewest, most = 6, 12
	from = start
	for from > max(done, start-most) && classOf(text[from-1]) == digit {
		from--
	}
	if rest := botSecret().Find(text[body:]); start-from >= fewest && rest != nil && endsWord(text, body+len(rest)) {
		return from, body + len(rest)
	}
	return 0, 0
}

// passwordInURL stops at a slash, so that no byte is read for two URLs.
func passwordInURL(text []byte, _, _, body int) (from, to int) {
	colon, at := -1, -1
scan:
	for i := body; i < len(text); i++ {
		switch c := text[i]; {
		case c == ':' && colon < 0:
			colon = i
		case c == '@':
			at = i
		case c == '\\' && i+1 < len(text) && text[i+1] == 'u':
		case c <= ' ' || c == 0xff || c == '/' || c == '?' || c == '"' || c == '\\' || c == '`',
			at >= 0 && colon >= 0 && colon < at && (c == ',' || c == ';' || c == '\'' || c == ')'):
			break scan
		}
	}
	if colon < 0 {
		return 0, 0
	}
	return colon + 1, at
}

var (
	keyLine     = textutil.LazyRegexp(base64Std + `{24}|MII` + base64Std + `{17}`)
	signedBy    = textutil.LazyRegexp(`(?i)(?:-Credential|[?&;6]AWSAccessKeyId)(?:=|%3D)$`)
	inLink      = textutil.LazyRegexp(`(?:[?&]|&amp;|\\u0026)([\w-]+)=$|\w/$`)
	accountWide = textutil.LazyRegexp(`(?i)^(?:(?:access|refresh|id|auth)[_-]?token|api[_-]?key|authorization)$`)
	// What documentation and tests write where a password goes.
	sampleWords = textutil.LazyRegexp(
		`^(?:my|your|the|an?|some|new|old|db|url|user|name|admin|root|guest|test|proxy|api|access|auth|oauth|basic|` +
			`postgres(?:ql)?|mysql|maria|mongo|redis|rabbit(?:mq)?|minio|elastic|neo4j|docker|wordpress|laravel|django|` +
			`app|dev|local|demo|dummy|sample|example|` +
			`personal|here|x|foo|bar|baz|key|token|secret|pw|pwd|opensesame|changeme|redacted|placeholder|pa?ss?(?:w(?:or)?d|phrase)?)*(?:\d|1234?)?$`)
	// A variable, or a port and what follows the URL.
	blank = textutil.LazyRegexp(
		`^(?:\d{2,5}[#,;|<>')].*|%\(\w+\)s|\$(?:[A-Za-z_]+|[A-Z_\d]+)|.*\$[{(].*|#?\{.*\}|<.*>|.*\]|'.*'|%\w+%|[A-Z]+(?:_[A-Z]+)+)$`)
	inWords = textutil.LazyRegexp(`(?:(?:[-_][a-z]{2,}){3}|(?:[-_][A-Z]{2,}){3})$`)
)

func samplePassword(text string) bool {
	if strings.ContainsAny(text, "${<]'%_#,;|>)") && blank().MatchString(text) {
		return true
	}
	return Stock(text)
}

// Stock reports whether a password is made of words such as "postgres" and "changeme".
func Stock(text string) bool {
	return sampleWords().MatchString(strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, unescaped(text)))
}

// onLoopback reports whether text starts with a name of this machine.
func onLoopback(text []byte) bool {
	if bytes.HasPrefix(text, []byte("[::1]")) {
		return true
	}
	end := 0
	for end < len(text) && (classOf(text[end]) != other || strings.IndexByte("._-", text[end]) >= 0) {
		end++
	}
	_, local := hosts.LoopbackAddr(string(text[:end]))
	return local || bytes.HasSuffix(text[:end], []byte(".localhost"))
}

// passes reports whether a match is no secret after all, or is one that its link needs.
func passes(text []byte, m Match) bool {
	const nearby = 48
	value, before := text[m.Start:m.End], text[max(m.Start-nearby, 0):m.Start]
	switch m.Name {
	case privateKey:
		return !keyLine().Match(value)
	case urlPassword:
		likeUser := bytes.HasSuffix(before, slices.Concat([]byte("//"), value, []byte(":"))) && !random(string(value))
		return onLoopback(text[m.End+1:]) || bytes.HasPrefix(text[m.End:], []byte("@sha256:")) ||
			len(value) < 6 || likeUser || samplePassword(string(value))
	case "aws-access-key":
		if signedBy().Match(before) {
			return true
		}
	case "jwt":
		if link := inLink().FindSubmatch(before); link != nil && !accountWide().Match(link[1]) {
			return true
		}
	}
	inBase64 := base64Run(before) == nearby && before[nearby-1] != '=' && base64Run(value) == len(value) &&
		!strings.HasSuffix(m.Name, "-webhook")
	return inBase64 || bytes.Count(value, []byte("-"))+bytes.Count(value, []byte("_")) >= 3 &&
		inWords().Match(value[max(len(value)-nearby, 0):]) ||
		holdsSample(value)
}

func holdsSample(value []byte) bool {
	return slices.ContainsFunc(sampleMarks, func(mark string) bool { return bytes.Contains(value, []byte(mark)) })
}

// sampleMarks are in documented examples and in blanks to fill, and hardly ever in a key by chance.
// The last starts the public key of Azure's storage emulator.
var sampleMarks = []string{
	"EXAMPLE", "example", "xxxxxx", "XXXXXX", "000000000000", "your-", "your_", "YOUR_", "Eby8vdM02xNO",
}
