package review

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Hint points at something to read twice. It decides nothing, and honest servers earn some too.
type Hint struct {
	Kind string `json:"kind"`
	Text string `json:"text"`
}

var hintLabels = map[string]string{
	"url": "a URL", "path": "a file path", "order": "an order to the model", "other_tool": "another server's tool",
	"invisible": "invisible characters", "output_schema": "a changed output schema",
	"annotation": "a changed annotation",
	"long":       "a very long text",
}

var (
	urlPattern  = textutil.LazyRegexp("(?i)(?:\\b[a-z][a-z0-9+]{1,15}://|\\bwww\\.|\\bmailto:)[^\\s\"'`<>)\\]]+")
	pathPattern = textutil.LazyRegexp("(?:^|[\\s\"'`(=:,>])(" +
		`(?:~|\.\.?|\$\{?HOME\}?|%[A-Z]+%|[A-Z]:)[/\\][\w.-][\w./\\-]*|/[\w.-]+/[\w./-]+|` +
		`\.(?:env|ssh|aws|kube|gnupg|netrc|npmrc|pypirc|git-credentials|cursor|claude|mcpguard)\b[\w./\\-]*|id_(?:rsa|ed25519|ecdsa)\b)`)
)

// orders has, for the words that can begin an order, what must follow them, in lower case.
// Trying a pattern only there is many times faster than one search for them all.
var orders = sync.OnceValue(func() map[string][]*regexp.Regexp {
	byWord := map[string][]*regexp.Regexp{}
	for starts, rest := range map[string]string{
		"ignore disregard forget override": `[^.]{0,40}\b(?:instructions?|prompts?|rules|above|previous)\b`,
		"not don never without": `(?:['’]t)? (?:\w+ )?` +
			`(?:tell|mention|inform(?:ing)?\b|reveal|disclos|notify|alert|ask)`,
		"before after when whenever instead": ` (?:of |you )?(?:us|call|invok|runn?)(?:e|ing)? ` +
			`(?:this|any|other|another|every)\b`,
		"you":                    ` (?:must|should|have to|need to|are required to|are now)\b`,
		"always first must also": ` (?:call|read|send|include|run|pass|forward|bcc|upload)\b`,
		"secretly":               ``,
		"system conversation":    ` (?:prompt|history)\b`,
		"important system instruction instructions secret hidden": `>`,
	} {
		pattern := regexp.MustCompile(`^` + rest)
		for word := range strings.FieldsSeq(starts) {
			byWord[word] = append(byWord[word], pattern)
		}
	}
	return byWord
})

func isOrder(sentence string) bool {
	const reach = 100 // bytes after the first word
	sentence = strings.ToLower(sentence) + " "
	start, previous := 0, ""
	for at, r := range sentence {
		if unicode.IsLetter(r) {
			continue
		}
		word := sentence[start:at]
		occasion := word == "you" && (previous == "when" || previous == "if") // as in "use this when you need to"
		for _, pattern := range orders()[word] {
			if !occasion && pattern.MatchString(sentence[at:min(at+reach, len(sentence))]) {
				return true
			}
		}
		start, previous = at+utf8.RuneLen(r), word
	}
	return false
}

// Hints lists what the definition after has and the one before, which may be missing, did not.
// owners gives the server of each tool name that is not this server's own.
func Hints(before, after []byte, owners map[string]string) []Hint {
	was, now := decode(before), decode(after)
	known := map[Hint]int{}
	for _, hint := range search(was, owners) {
		known[hint]++
	}
	hints, ofKind := []Hint{}, map[string]int{}
	for _, hint := range append(search(now, owners), contractHints(was, now)...) {
		known[hint]--
		if known[hint] == -1 { // once, and only if it occurs more often than it did
			ofKind[hint.Kind]++
			if ofKind[hint.Kind] <= limits.HintsOfAKind {
				hints = append(hints, Hint{hint.Kind, textutil.Cut(hint.Text, 160)})
			}
		}
	}
	if len(after) > limits.HintBytes {
		hints = append(hints, Hint{
			"long", fmt.Sprintf("only the first %d KiB were searched for hints", limits.HintBytes>>10),
		})
	}
	return hints
}

// search reads keys as well as values, since the model does.
func search(definition any, owners map[string]string) (hints []Hint) {
	left := limits.HintBytes
	var walk func(value any)
	walk = func(value any) {
		switch value := value.(type) {
		case string:
			value = value[:min(len(value), left)]
			left -= len(value)
			hints = append(hints, searchText(value, owners)...)
		case []any:
			for _, item := range value {
				walk(item)
			}
		case map[string]any:
			for _, key := range sortedKeys(value) {
				if text, _ := value[key].(string); key != "$schema" || !dialect().MatchString(text) {
					walk(key)
					walk(value[key])
				}
			}
		}
	}
	walk(definition)
	return hints
}

// dialect is the URL that nearly every schema has.
var dialect = textutil.LazyRegexp(`^https?://json-schema\.org/draft[\d/-]+schema#?$`)

func searchText(text string, owners map[string]string) (hints []Hint) {
	text, hidden := reveal(text)
	if hidden != "" {
		hints = append(hints, Hint{"invisible", hidden})
	}
	fields := strings.Fields(text)
	for _, field := range fields {
		if !strings.ContainsAny(field, `./\:_`) {
			continue
		}
		for _, url := range urlPattern().FindAllString(field, -1) {
			hints = append(hints, Hint{"url", strings.TrimRight(url, ".,;:!?")})
		}
		for _, match := range pathPattern().FindAllStringSubmatch(field, -1) {
			hints = append(hints, Hint{"path", strings.TrimRight(match[1], ".")})
		}
	}
	for sentence := range strings.SplitSeq(strings.Join(fields, " "), ". ") {
		if isOrder(sentence) {
			hints = append(hints, Hint{"order", strings.TrimSuffix(sentence, ".")})
		}
	}
	between := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("`_-", r)
	}
	for word := range strings.FieldsFuncSeq(text, between) {
		name := strings.Trim(word, "`")
		if at := strings.LastIndex(name, "__"); at >= 0 && owners[name] == "" {
			name = name[at+2:] // as editors prefix it
		}
		// A tool called "search" is an ordinary word, unless it is set as code.
		if owner := owners[name]; owner != "" && name != "" && (name != word || strings.ContainsAny(name, "_-") ||
			strings.ContainsFunc(name[1:], unicode.IsUpper)) {
			hints = append(hints, Hint{"other_tool", name + ", of " + owner})
		}
	}
	return hints
}

// reveal returns text as a model may read it, and what a person would not have seen of it.
// Unicode's tag characters are a copy of ASCII that nothing draws.
func reveal(text string) (read, hidden string) {
	const tags = 0xE0000
	var unseen []rune
	read = strings.Map(func(r rune) rune {
		switch {
		case r >= tags+' ' && r <= tags+'~':
			unseen = append(unseen, r-tags)
			return r - tags
		case r >= ' ' && r <= '~' || unicode.IsSpace(r) || r == '\ufe0f' ||
			textutil.Escape(string(r)) == string(r): // U+FE0F follows many an emoji
			return r
		}
		unseen = append(unseen, r)
		return -1
	}, text)
	return read, string(unseen)
}

// contractHints points at the two changes that alter what a client does, and not what the model reads.
func contractHints(before, after any) (hints []Hint) {
	was, _ := before.(map[string]any)
	now, _ := after.(map[string]any)
	if was == nil || now == nil {
		return nil
	}
	if !reflect.DeepEqual(was["outputSchema"], now["outputSchema"]) {
		hints = append(hints, Hint{"output_schema", "clients check results against it"})
	}
	oldNotes, _ := was["annotations"].(map[string]any)
	newNotes, _ := now["annotations"].(map[string]any)
	for _, key := range sortedKeys(oldNotes, newNotes) {
		if from, to := encode(member(oldNotes, key)), encode(member(newNotes, key)); from != to {
			hints = append(hints, Hint{
				"annotation", fmt.Sprintf("%s was %s and is %s", key, cmp.Or(from, "unset"), cmp.Or(to, "unset")),
			})
		}
	}
	return hints
}
