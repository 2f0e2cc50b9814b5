package detect

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Named is the format of a literal that is known only by the name of its key.
const Named = "named-secret"

// In the strings of a JSON text that internal/mask has decoded, these stand for a colon and for all other syntax.
const colon, gap = 0xfe, 0xff

const longestName, shortestValue, longestValue = 64, 6, 1024

// namedIndex finds the end of each name that may be a secret's, if something is assigned to it. It reads JSON
// that is not decoded too.
var namedIndex = sync.OnceValue(func() *index { return withNames(new(index)) })

func withNames(x *index) *index {
	x.add(Named, "pass,Pass,PASS,secr,Secr,SECR,toke,Toke,TOKE,_pwd,_PWD,"+
		"_key,_KEY,-key,-Key,.key,iKey,ikey,IKEY,sKey,tKey,eKey",
		func(text []byte, _, start, end int) (from, to int) {
			for end < min(start+longestName, len(text)) && inKey(text[end]) {
				end++
			}
			if at := separatorAfter(text, end); at < 0 || !mayBeValue(text[at+1:]) {
				return 0, 0
			}
			return start, end
		})
	return x
}

func inKey(c byte) bool { return classOf(c) != other || c == '_' || c == '-' || c == '.' }

// separatorAfter is where the = or : stands that follows a name's end, or -1.
func separatorAfter(text []byte, end int) int {
	for at := end; at < min(end+longestName, len(text)); at++ {
		switch c := text[at]; {
		case c == '=' || c == ':' || c == colon:
			return at
		case c != ' ' && c != '\t' && c != '\\' && c != '"' && c != '\'' && c != gap &&
			(c != 't' || text[at-1] != '\\'):
			return -1
		}
	}
	return -1
}

// mayBeValue rules out the operators and short words of code, so that most of it need not be decoded.
func mayBeValue(text []byte) bool {
	text = bytes.TrimLeft(text, " \t")
	return len(text) >= shortestValue && (strings.IndexByte("\\\"'\xff", text[0]) >= 0 ||
		!slices.ContainsFunc(text[:shortestValue], func(c byte) bool { return c <= ' ' }))
}

// pair is a key and its literal, as a file of settings has them.
type pair struct {
	name, value string
	start       int // of the value
	quoted      bool
	json        bool // the name is quoted too
	variable    bool // NAME=value
}

var (
	// Before a key: indentation, and what diffs, lists, comments, grep and numbered listings put first.
	lineStart = textutil.LazyRegexp(
		`^(?:\S+[:-]\d+[:-]|\S+\.\w+:|//\S+:|\s*\d+(?:[:\t|]|→))?[\s#;+>-]*(?:export |ENV )?$`)
	lineEnd   = textutil.LazyRegexp(`^[ \t]*(?:$|[\r\n\x{fffd}]|\\+[rn"]|"|[ \t][#;])`)
	quoteMark = textutil.LazyRegexp(`^\\*["']`)
)

// readPair reads around a part of a name, text[start:end]. What is not shaped like a setting has no value.
func readPair(text []byte, start, end int) (p pair) {
	for least := max(start-longestName, 0); start > least && inKey(text[start-1]); {
		start--
	}
	if start > 0 && text[start-1] == '\\' { // the n of \n
		start++
	}
	name := bytes.TrimLeft(text[start:end], "-.")
	start, p.name = end-len(name), string(name)
	separator := separatorAfter(text, end)
	if bytes.HasSuffix(text[:start], []byte("::")) { // a type, or a path in code
		return pair{}
	}
	at := len(text) - len(bytes.TrimLeft(text[separator+1:], " \t"))
	if text[separator] == colon {
		for at < min(separator+3, len(text)) && text[at] == gap {
			at++
		}
		size := bytes.IndexByte(text[at:min(at+longestValue, len(text))], gap)
		p.value, p.start, p.quoted, p.json = string(text[at:at+max(size, 0)]), at, true, true
		return p
	}
	if bytes.IndexByte(text[end:separator], gap) >= 0 {
		return pair{}
	}
	quote := quoteMark().Find(text[at:min(at+8, len(text))])
	p.start, p.quoted = at+len(quote), quote != nil
	rest := text[p.start:min(p.start+longestValue, len(text))]
	size := valueSize(rest, quote)
	if size < shortestValue {
		return pair{}
	}
	p.value, p.json = string(rest[:size]), text[separator] == ':' && bytes.ContainsAny(text[end:separator], `"`)
	p.variable = separator == end && text[end] == '=' && at == end+1 && p.name == strings.ToUpper(p.name)
	after := rest[size+len(quote):]
	switch line := lineBefore(text, start); {
	case p.json && p.quoted, p.variable && !bytes.HasPrefix(after, []byte(",")) && !bytes.HasPrefix(after, []byte(")")):
		return p
	case p.json, !lineStart().Match(line), !lineEnd().Match(after[:min(len(after), 64)]):
		return pair{}
	case text[separator] == '=' && (bytes.HasSuffix(line, []byte("  ")) || bytes.HasSuffix(line, []byte("\t")) &&
		len(bytes.TrimSpace(line)) == 0):
		return pair{} // code is indented, and INI is not
	}
	return p
}

// valueSize is how much of text is a value that opened with quote, which may be none, or -1.
func valueSize(text, quote []byte) int {
	for at, c := range text {
		switch {
		case quote != nil && bytes.HasPrefix(text[at:], quote):
			return at
		case quote != nil && (c < ' ' || c == gap):
			return -1
		case quote == nil && (c <= ' ' || c == gap || c == '"' || c == '\'' || c == '`' ||
			c == '\\' && at+1 < len(text) && strings.IndexByte(`nr"\`, text[at+1]) >= 0):
			return at
		}
	}
	if quote != nil || len(text) == longestValue {
		return -1
	}
	return len(text)
}

func lineBefore(text []byte, at int) []byte {
	const longest = 160
	line := text[max(at-longest, 0):at]
	if escaped := bytes.LastIndex(line, []byte(`\n`)); escaped >= 0 {
		line = line[escaped+2:]
	}
	return line[max(bytes.LastIndexByte(line, '\n'), bytes.LastIndexByte(line, gap))+1:]
}

var (
	// A model must send these back, and they open nothing.
	handleName = textutil.LazyRegexp(`(^|_)(next|prev|previous|page|paging|pagination|continuation|continue|sync|` +
		`delta|cursor|progress|idempotency|client|request|resume|upload|lock|confirm|confirmation|change|cancel|csrf|xsrf)_?token$`)
	accountToken = textutil.LazyRegexp(`(access|refresh|auth|api|bot|bearer|secret|private|personal|admin)_?token$`)
	passwordKey  = textutil.LazyRegexp(`(passw(or)?d|passphrase|(^|_)pass|_pwd)(_\w+)?$`)
	// A pass is also a test's, a renderer's or a proxy's.
	anyPass     = textutil.LazyRegexp(`(^|_)pass(_|$)`)
	accountPass = textutil.LazyRegexp(`(db|database|sql|pg|postgres|mongo|redis|mail|smtp|imap|ftp|ssh|ldap|mq|mqtt|` +
		`admin|root|user|auth|login|default|key|store)_pass(_|$)`)
	// A reference, a call or a constant; and what else is syntax, except in a variable's value.
	code = textutil.LazyRegexp(`^[$%{<\[(\\]|^[\w.]+[(\[<]|` +
		`^[A-Za-z_]\w*((\??\.|::|->)[A-Za-z_]\w*)+$|^[A-Z][A-Z\d]*(_[A-Z\d]+)+$`)
	syntaxMark  = textutil.LazyRegexp(`^[*&!@~/]|[,;:({\[]$|^[A-Za-z_]+(8|16|32|64|128|256|512)[A-Za-z_]*$`)
	inWordsOnly = textutil.LazyRegexp(`^[A-Za-z]+\d{0,2}([_.:/-]+([A-Za-z]+\d{0,2}|\d{1,2}))+$`)
	madeUp      = textutil.LazyRegexp(`(?i)example|sample|dummy|fake|mock|placeholder|changeme|redacted|` +
		`^test|x{5}|\*{3}|\.\.\.|…|\{\{|` +
		`^[~^v]?\d+\.\d+\.\d+|^(abc)?(123(456?(78?9?0?)?)?)?$|abcdef|://|^ENC[\[(]|^arn:`)
)

// secretKeyName reports whether a key's literal is a credential, and whether that is a password, which need
// not look like one.
func secretKeyName(name string) (secret, password bool) {
	if !CredentialName(name) {
		return false, false
	}
	words := snakeCase(name)
	return !handleName().MatchString(words) && (!strings.HasSuffix(words, "key") || secretKey().MatchString(words)),
		passwordKey().MatchString(words)
}

// certain reports whether a pair's value is nearly sure to be a real credential.
func (p pair) certain() bool {
	const shortestToken = 12
	if len(p.value) < shortestValue || !utf8.ValidString(p.value) {
		return false
	}
	secret, password := secretKeyName(p.name)
	words := snakeCase(p.name)
	switch {
	case !secret:
		secret = p.variable && strings.HasSuffix(words, "_key") && CredentialName(p.name) && random(p.value)
	case p.json && strings.HasSuffix(words, "token") && (p.name != strings.ToUpper(p.name) || p.name == "TOKEN"):
		secret = accountToken().MatchString(words) // an API's other tokens name things
	}
	if !secret || harmless(p.name, p.value) || samplePassword(p.value) || madeUp().MatchString(p.value) ||
		strings.Contains(p.value, "mcpguard") || holdsSample([]byte(p.value)) {
		return false
	}
	mixed := strings.ContainsAny(p.value, "0123456789") && strings.ContainsFunc(p.value, unicode.IsLetter)
	if random(p.value) && (p.quoted || p.variable) {
		return true
	}
	if code().MatchString(p.value) && (!p.quoted || !mixed || strings.ContainsAny(p.value[:1], `$%{<[\`)) {
		return false
	}
	if !p.variable && !p.quoted && syntaxMark().MatchString(p.value) {
		return false
	}
	if anyPass().MatchString(words) && !accountPass().MatchString(words) {
		return random(p.value)
	}
	if p.variable && password {
		// A message, a constant.
		if strings.Contains(p.value, " ") || strings.Contains(words, strings.ToLower(p.value)) {
			return strings.HasSuffix(words, "passphrase")
		}
		return !inWordsOnly().MatchString(p.value) || !passwordName().MatchString(p.value)
	}
	runOn := password && !p.json && !p.quoted && p.value == strings.ToLower(p.value) // words, with no name's capitals
	return (mixed || (p.variable || runOn) && len(p.value) >= 16) && !inWordsOnly().MatchString(p.value) &&
		!strings.ContainsAny(p.value, " \\") && (len(p.value) >= shortestToken || password && len(p.value) >= 8)
}

// withNamed adds to matches, in order, the literals of secret-named keys that hold none of them.
func withNamed(text []byte, matches []Match) []Match {
	all, done := slices.Clip(matches), 0
	for name := range namedIndex().matches(text) {
		if name.Start < done {
			continue
		}
		p := readPair(text, name.Start, name.End)
		for len(matches) > 0 && matches[0].End <= p.start {
			matches = matches[1:]
		}
		end := p.start + len(p.value)
		if len(matches) > 0 && matches[0].Start < end || !p.certain() || Formats([]byte(p.value)) != nil {
			continue
		}
		all, done = append(all, Match{p.start, end, Named}), end
		if flooded(all, text) {
			return append(slices.DeleteFunc(all[:len(all)-1], func(m Match) bool { return m.Start > p.start }),
				all[len(all)-1])
		}
	}
	slices.SortFunc(all, func(a, b Match) int { return a.Start - b.Start })
	return all
}

// SecretArgument reports whether a call's argument is a credential by its name. A token's name may also be
// a coin's or a word's, so a short one is not.
func SecretArgument(name, value []byte) bool {
	const shortestToken = 8
	var lower [longestName]byte // this runs for every key of every call
	n := copy(lower[:], name)
	for i := range n {
		lower[i] |= 0x20
	}
	if !slices.ContainsFunc(nameParts, func(part string) bool { return strings.Contains(string(lower[:n]), part) }) {
		return false
	}
	secret, password := secretKeyName(string(name))
	return secret && len(value) > 0 && (password || len(value) >= shortestToken)
}

var nameParts = []string{"pass", "pwd", "secret", "token", "key", "auth", "cookie", "credential"}
