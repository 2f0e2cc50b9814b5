// Package oauth speaks the client's side of MCP authorization: discovery, registration, login,
// refresh, revocation and token exchange. It stores nothing and opens no browser.
//
// Its errors are safe to show: they hold no code, token or secret, and of a URL only the host, unless it
// is an issuer's name.
package oauth

import "strings"

// Challenge is what a server's 401 or 403 asks for.
type Challenge struct {
	Error            string // such as "invalid_token" or "insufficient_scope"; the server's own text
	ResourceMetadata string
	Scopes           []string
}

// ParseChallenge reads the first Bearer challenge in the values of WWW-Authenticate.
// Without one, the result is empty.
func ParseChallenge(wwwAuthenticate []string) Challenge {
	params := bearerParams(strings.Join(wwwAuthenticate, ","))
	return Challenge{
		Error: params["error"], ResourceMetadata: params["resource_metadata"], Scopes: splitScopes(params["scope"]),
	}
}

func bearerParams(rest string) map[string]string {
	var params map[string]string // nil until the Bearer scheme is met
	for rest != "" {
		var word string
		word, rest = cutAny(strings.TrimLeft(rest, ", \t"), "=, \t")
		word, rest = strings.ToLower(word), strings.TrimLeft(rest, " \t")
		after, isParam := strings.CutPrefix(rest, "=")
		switch {
		case isParam:
			var value string
			value, rest = cutValue(strings.TrimLeft(after, " \t"))
			if _, seen := params[word]; params != nil && !seen {
				params[word] = value
			}
		case params != nil: // the next scheme
			return params
		case word == "bearer":
			params = map[string]string{}
		}
	}
	return params
}

// cutValue takes a quoted or bare value. One whose quote never closes is empty.
func cutValue(text string) (value, rest string) {
	if !strings.HasPrefix(text, `"`) {
		return cutAny(text, ", \t")
	}
	var unquoted strings.Builder
	for at := 1; at < len(text); at++ {
		if text[at] == '"' {
			return unquoted.String(), text[at+1:]
		}
		if text[at] == '\\' && at+1 < len(text) {
			at++
		}
		unquoted.WriteByte(text[at])
	}
	return "", ""
}

func cutAny(text, stops string) (before, rest string) {
	if at := strings.IndexAny(text, stops); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}

// splitScopes keeps each well-formed scope once, so that none can act on a terminal.
func splitScopes(list string) []string {
	var scopes []string
	seen := map[string]bool{}
	for scope := range strings.FieldsSeq(list) {
		if visibleASCII(scope) && !strings.ContainsAny(scope, `"\`) && !seen[scope] {
			scopes, seen[scope] = append(scopes, scope), true
		}
	}
	return scopes
}

func visibleASCII(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
