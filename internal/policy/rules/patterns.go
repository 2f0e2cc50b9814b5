package rules

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// only admits what is certainly allowed, so it reads addresses strictly.
func only(patterns []string, text string) (fault string) {
	if slices.Contains(patterns, text) || slices.Contains(patterns, "*") {
		return ""
	}
	listed := addresses(text)
	if listed == nil &&
		!slices.ContainsFunc(patterns, func(pattern string) bool { return matchesWhole(pattern, text) }) {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return textutil.Glob(pattern, text) }) {
			return quote(text) + " is not a plain list of addresses"
		}
		return quote(text) + " does not"
	}
	for _, address := range listed {
		if !slices.ContainsFunc(patterns, func(pattern string) bool {
			return textutil.Glob(pattern, address) || textutil.Glob(lowerDomain(pattern), lowerDomain(address))
		}) {
			return quote(address) + " does not"
		}
	}
	return ""
}

// matchesWhole matches text that is not a list of addresses, without letting a wildcard swallow one.
func matchesWhole(pattern, text string) bool {
	if !textutil.Glob(pattern, text) {
		return false
	}
	if at := strings.LastIndexByte(pattern, '@'); at >= 0 { // @scope/* and git@host:org/* are no addresses
		return strings.Contains(pattern, "/") && !strings.ContainsAny(pattern[:at], "*?")
	}
	if strings.HasPrefix(pattern, "*") && !strings.HasSuffix(pattern, "*") { // *.example.com may stand for some
		for word := range words(text) {
			if strings.Contains(word, "@") && !textutil.Glob(pattern, word) {
				return false
			}
		}
	}
	return true
}

// lowerDomain folds ASCII alone: other letters fold into domains that belong to someone else.
func lowerDomain(address string) string {
	folded := []byte(address)
	for i := len(folded) - 1; i >= 0 && folded[i] != '@'; i-- {
		if 'A' <= folded[i] && folded[i] <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}

// A local part has no quotes, % or !, with which it could name another host.
const address = `[\pL\pN_][\pL\pM\pN._+'=#&/~-]*@[\pL\pM\pN.-]+`

var (
	bareAddress  = textutil.LazyRegexp(`^` + address + `$`)
	namedAddress = textutil.LazyRegexp(`^(?:"?(` + address + `)"? *|"[^"\\@<>\pC]*" *|[^"\\@<>:\pC]*)<(` +
		address + `)>$`)
)

// addresses returns every address in a list that mail programs all read alike, or nil for any other
// text. A display name that is an address counts as one.
func addresses(text string) []string {
	if len(text) > limits.RuleTextBytes || !strings.Contains(text, "@") {
		return nil
	}
	var found []string
	quoted, start := false, 0
	for i, r := range text + "," {
		quoted = quoted != (r == '"')
		if quoted || r != ',' && r != ';' {
			continue
		}
		entry := strings.TrimSpace(text[start:i])
		start = i + 1
		if parts := namedAddress().FindStringSubmatch(entry); parts != nil {
			entry = parts[1] + " " + parts[2]
		}
		for word := range strings.FieldsSeq(entry) {
			if !bareAddress().MatchString(word) {
				return nil
			}
			found = append(found, word)
		}
	}
	if quoted {
		return nil
	}
	return found
}

// never refuses what may be forbidden, so it ignores case and reads addresses loosely.
func never(patterns []string) func(mcp.Value) string {
	folded := make([]string, len(patterns))
	for i, pattern := range patterns {
		folded[i] = fold(pattern)
	}
	forbidden := func(text string) bool {
		text = fold(text)
		return slices.ContainsFunc(folded, func(pattern string) bool { return textutil.Glob(pattern, text) })
	}
	match := scalars(func(text string) string {
		for _, reading := range []func(string) iter.Seq[string]{plainReadings, mailReadings} {
			for part := range reading(text) {
				if forbidden(part) {
					return quote(part) + " does"
				}
			}
		}
		return ""
	})
	return func(value mcp.Value) string {
		if number, err := strconv.ParseFloat(string(value.Raw), 64); err == nil &&
			forbidden(strconv.FormatFloat(number, 'f', -1, 64)) {
			return quote(string(value.Raw)) + " does"
		}
		return match(value)
	}
}

func fold(text string) string { return strings.ToLower(strings.ToUpper(text)) }

// plainReadings yields the text, what servers trim it to, and the items of a list written as text.
func plainReadings(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		trimmed, _, _ := strings.Cut(text, "\x00")
		trimmed = strings.TrimFunc(trimmed, blank)
		if !yield(text) || trimmed != text && !yield(trimmed) {
			return
		}
		for _, item := range (mcp.Value{Raw: []byte(trimmed)}).Items() { // Python servers parse this
			if inner, ok := item.Text(); ok && !yield(inner) {
				return
			}
		}
		items := strings.FieldsFuncSeq(trimmed, func(r rune) bool { return r == ',' || r == ';' })
		for item := range items {
			if strings.ContainsFunc(strings.TrimSpace(item), unicode.IsSpace) {
				return // prose
			}
		}
		for item := range items {
			if !yield(strings.TrimSpace(item)) {
				return
			}
		}
	}
}

// mailReadings yields whatever a lenient mail program could take for an address.
func mailReadings(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !strings.Contains(text, "@") {
			return
		}
		for word := range words(text + "," + tighten(text)) {
			local, domain, ok := strings.Cut(strings.Trim(word, ".'"), "@")
			untagged, _, tagged := strings.Cut(local, "+")
			if ok && (!yield(local+"@"+domain) || tagged && !yield(untagged+"@"+domain)) {
				return
			}
		}
	}
}

// tighten drops what mail syntax allows inside an address: comments, quoting, and space around @ and dots.
func tighten(text string) string {
	var out strings.Builder
	depth, spaced, last := 0, false, '.'
	for _, r := range text {
		switch {
		case r == '(':
			depth++
		case r == ')' && depth > 0:
			depth--
		case depth > 0 || r == '"' || r == '\\' || unicode.Is(unicode.Cf, r):
		case blank(r):
			spaced = true
		default:
			if spaced && r != '@' && r != '.' && last != '@' && last != '.' {
				out.WriteByte(' ')
			}
			out.WriteRune(r)
			spaced, last = false, r
		}
	}
	return out.String()
}

func words(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool { return blank(r) || strings.ContainsRune(`,;:<>()[]"?`, r) })
}

func blank(r rune) bool { return r <= ' ' || r == '\ufeff' || unicode.IsSpace(r) }
