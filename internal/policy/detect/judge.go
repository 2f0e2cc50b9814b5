package detect

import (
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var (
	camelHump = textutil.LazyRegexp(`([a-z0-9])([A-Z])`)
	separator = strings.NewReplacer("-", "_", ".", "_", " ", "_")

	credential = textutil.LazyRegexp(
		`(token|secret|passw(or)?d|passphrase|credentials?|(api|access|secret|private|account)key|` +
			`(^|_)(key|pat|pass|pwd|auth|authorization|cookie|bearer|jwt|sig))(_(key|value|header|b64|base64|\d+|prod|dev|test|staging))?$`)
	notCredential = textutil.LazyRegexp(`^(no|use|skip|disable|enable|require|allow|ask|max)_|` +
		`(^|_)(public|publishable|project|space|sort|partition|primary|cache|idempotency)_key$`)
	identifier = textutil.LazyRegexp(
		`(^|_)(ids?|sid|uuid|sha\d*|hash|digest|checksum|commit|rev|ref|fingerprint|address|` +
			`public_key|publishable_key|path|file|dir|folder|host|model|name|version|project|bucket|tenant|account|org|organization)$`)
	passwordName = textutil.LazyRegexp(`(?i)pass|pwd`)

	settingWord = textutil.LazyRegexp(
		`(?i)^(true|false|yes|no|on|off|none|null|auto|default|(en|dis)abled?|required|optional|` +
			`oauth2?|basic|bearer|token|api[_-]?key|jwt|env|include|omit)$`)
	number   = textutil.LazyRegexp(`^[-+]?[\d.]+$`)
	pathLike = textutil.LazyRegexp(
		`^(/|~[/\\]|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\|@[\w.-]+/)|^[\w./\\-]+\.(json|pem|key|p8|p12|txt|env|ya?ml|toml|[cm]?js|ts|py)$`)
	variable = textutil.LazyRegexp(`^(\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$env:\w+|%\w+%|` + "`.*`" +
		`)$|\$\{.*\}|\$\(.*\)|^\$\(`)
	template = textutil.LazyRegexp(
		`(?i)^(<.*>|\[[a-z _-]*\]|\{+[\w .-]*\}+|\*+|x+|change[_-]?me|todo|redacted|placeholder)$|` +
			`(^|[ _-])your[ _-]|^your[a-z]*$|[ _-]here$|^(replace|insert|paste|enter)[ _-]|x{8}|\.\.\.$`)
)

func snakeCase(name string) string {
	return strings.ToLower(separator.Replace(camelHump().ReplaceAllString(name, "${1}_$2")))
}

// CredentialName reports whether a variable, flag, header or parameter of this name usually holds a secret.
func CredentialName(name string) bool {
	words := snakeCase(name)
	return name != "PWD" && credential().MatchString(words) && !notCredential().MatchString(words) &&
		!documentName().MatchString(words)
}

var (
	rarerCredential = textutil.LazyRegexp(`(^|_)(pw|(db|user|admin|smtp|ssh)pass|passcode|creds|mnemonic|` +
		`(seed|recovery)_phrase|session_string|secret_key_base|access_signature)$|` +
		`(^|_)(password|api_?key)_[a-z\d]+$|^(token|secret)_[a-z\d]+$`)
	aboutCredential = textutil.LazyRegexp(
		`_(url|uri|endpoint|type|kind|mode|method|policy|format|prefix|env|var|cmd|command|` +
			`source|store|storage|provider|backend|manager|region|scopes?|param|field|location|in|ttl|expiry|length|limit|` +
			`budget|count|encoding|cache|symbol|issuer|audience|prompt|stdin|hint|required|enabled|scheme|strategy)$`)
	yesOrNo = textutil.LazyRegexp(`(?i)^(true|false|yes|no|on|off|none|null)$`)
)

// settingCredential knows the names that hold a secret in a server's definition, but not surely in any text.
func settingCredential(name string) bool {
	words := snakeCase(name)
	return rarerCredential().MatchString(words) && !notCredential().MatchString(words) &&
		!aboutCredential().MatchString(words) && !identifierName(name)
}

// wordPassword reports whether a password is a word that would be a setting under another name.
func wordPassword(name, text string) bool {
	return strings.HasSuffix(snakeCase(name), "password") &&
		settingWord().MatchString(text) && !yesOrNo().MatchString(text)
}

// identifierName reports whether the name says that its value, however random, is no secret.
func identifierName(name string) bool {
	return identifier().MatchString(snakeCase(name)) || documentName().MatchString(snakeCase(name))
}

// unfilled reports whether text only stands for a value.
func unfilled(text string) bool { return variable().MatchString(text) || template().MatchString(text) }

// harmless reports whether text is no secret although it is named like one.
func harmless(name, text string) bool {
	switch {
	case number().MatchString(text):
		return len(text) < 4 || len(text) < 16 && !passwordName().MatchString(name)
	case pathLike().MatchString(text):
		// One base64 key in 64 starts with a slash.
		return text[0] != '/' || strings.ContainsAny(text, "._-") || !random(strings.TrimLeft(text, "/"))
	}
	return text == "" || settingWord().MatchString(text) || unfilled(text)
}

const (
	minRandom    = 20 // letters and digits in all
	minRandomRun = 12 // of them in a row
)

var (
	tokenText = textutil.LazyRegexp(`^[\w+-][\w+/.~-]*=*$`)
	digest    = textutil.LazyRegexp(`^([[:xdigit:]]{40}|[[:xdigit:]]{64}|0x[[:xdigit:]]{40}|sha\d+-.*)$`)
)

// random reports whether text looks drawn by a machine. Words, names and versions seldom change between
// digits, capitals and small letters; a random string does at about two places in five.
func random(text string) bool {
	if len(text) < minRandom || !tokenText().MatchString(text) || digest().MatchString(text) ||
		pathLike().MatchString(text) ||
		strings.ContainsAny(text, "./") && text == strings.ToLower(text) { // a host, a path or a package
		return false
	}
	var total, changes, run, longest int
	previous := other
	for i := range len(text) {
		class := classOf(text[i])
		if class == other {
			run = 0
		} else {
			total, run = total+1, run+1
			if previous != other && class != previous && (previous != upper || class != lower) {
				changes++
			}
		}
		previous, longest = class, max(longest, run)
	}
	if !strings.ContainsAny(text, "0123456789") && changes*3 < total { // camelCase of short words
		return false
	}
	return total >= minRandom && longest >= minRandomRun && changes*4 >= total
}

type class byte

const (
	other class = iota
	digit
	upper
	lower
)

func classOf(c byte) class {
	switch {
	case '0' <= c && c <= '9':
		return digit
	case 'A' <= c && c <= 'Z':
		return upper
	case 'a' <= c && c <= 'z':
		return lower
	}
	return other
}
