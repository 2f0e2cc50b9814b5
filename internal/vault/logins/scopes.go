package logins

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Needed is the error of a request that waits for the user to log in.
type Needed struct {
	Text string // one clause, which ends with the command to run
}

func (n *Needed) Error() string { return n.Text }

func needed(server string, scopes []string) *Needed {
	return &Needed{fmt.Sprintf("the server %q %s; run `%s`", server, need(scopes), command(server, scopes))}
}

func need(scopes []string) string {
	if len(scopes) > 0 {
		return "needs more scope"
	}
	return "needs a login"
}

// command takes only scopes that passed pasteable.
func command(server string, scopes []string) string {
	return strings.Join(append([]string{"mcpguard login " + server}, scopes...), " --scope ")
}

var (
	scopeToken = regexp.MustCompile(`^[!#-\[\]-~]+$`) // RFC 6749, section 3.3
	plainScope = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:/@+=-]*$`)
)

// ValidScope reports whether text is one scope.
func ValidScope(text string) bool {
	return len(text) <= limits.ScopeBytes && scopeToken.MatchString(text)
}

// pasteable reports whether scopes can stand unquoted in a command in any shell. No one way of
// quoting is safe in them all, and a model may run what it is shown.
func pasteable(scopes []string) bool {
	return len(scopes) <= limits.DemandedScopes &&
		!slices.ContainsFunc(scopes, func(s string) bool { return !ValidScope(s) || !plainScope.MatchString(s) })
}

// union keeps the order of first appearance, and is never nil.
func union(lists ...[]string) []string { return without(slices.Concat(lists...), nil) }

func without(scopes, held []string) []string {
	rest, seen := []string{}, map[string]bool{}
	for _, scope := range held {
		seen[scope] = true
	}
	for _, scope := range scopes {
		if !seen[scope] {
			rest, seen[scope] = append(rest, scope), true
		}
	}
	return rest
}

func spell(scopes []string) string { return cmp.Or(strings.Join(scopes, " "), "none named") }
