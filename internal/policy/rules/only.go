package rules

import (
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// only admits what is certainly allowed, so it reads addresses strictly.
func only(patterns []string, text string) (fault string) {
	if slices.Contains(patterns, text) || slices.Contains(patterns, "*") {
		return ""
	}
	listed := addresses(text)
	if listed == nil && !slices.ContainsFunc(patterns, func(pattern string) bool { return matchesWhole(pattern, text) }) {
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
	namedAddress = textutil.LazyRegexp(`^(?:"?(` + address + `)"? *|"[^"\\@<>\pC]*" *|[^"\\@<>:\pC]*)<(` + address + `)>$`)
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
		if quoted = quoted != (r == '"'); quoted || r != ',' && r != ';' {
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
