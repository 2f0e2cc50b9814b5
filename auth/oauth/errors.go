package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// The issuer's verdicts, for errors.Is. A network failure or an HTTP 5xx is never one of them.
var (
	ErrInvalidGrant  = errors.New("the issuer no longer accepts this login")
	ErrInvalidClient = errors.New("the issuer does not know this client")
)

// errDeclined is any other OAuth error by which an issuer says no.
var errDeclined = errors.New("the issuer declined")

var errScope = fmt.Errorf("%w a scope", errDeclined)

// failure shows a text that was made safe, and keeps its cause for errors.Is.
type failure struct {
	text  string
	cause error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

// complaint is an OAuth error as an issuer sends it.
type complaint struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (c complaint) String() string {
	if c.Description == "" {
		return c.Code
	}
	return c.Code + ": " + c.Description
}

func (c complaint) verdict() error {
	switch c.Code {
	case "invalid_grant", "bad_refresh_token": // the second is GitHub's word for the first
		return ErrInvalidGrant
	case "invalid_client":
		return ErrInvalidClient
	case "invalid_scope", "not_allowed": // the second is Keycloak's, for a user who may not stay logged in
		return errScope
	case "", "server_error", "temporarily_unavailable":
		return nil
	}
	return errDeclined
}

// secrets are the values that the far side must not be able to echo into an error.
type secrets []string

// urlSecrets lists the parts of a URL that may be a key.
func urlSecrets(raw string) secrets {
	const shortestKey = 8 // hiding "mcp" or "v1" would only garble the message
	u, err := url.Parse(raw)
	if err != nil {
		return secrets{raw}
	}
	whole := []string{u.Path, u.EscapedPath(), u.RawQuery}
	parts := strings.FieldsFunc(strings.Join(whole, "/"), func(r rune) bool { return strings.ContainsRune("/&=", r) })
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	return append(slices.DeleteFunc(append(parts, whole...), func(part string) bool { return len(part) < shortestKey }), u.RawQuery)
}

// show makes foreign text fit for an error. It hides before it cuts, or half a secret would remain.
func (s secrets) show(text string) string {
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(s), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		if secret != "" {
			pairs = append(pairs, secret, "[hidden]", url.QueryEscape(secret), "[hidden]")
		}
	}
	return textutil.Line(strings.NewReplacer(pairs...).Replace(text), limits.IssuerText)
}

// hostOf is all that an error says of a URL.
func hostOf(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return "an address with no host"
	}
	return textutil.Line(u.Host, limits.IssuerText)
}
