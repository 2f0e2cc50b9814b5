package logins

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/auth/oauth"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// challenge asks the server how to log in. The one that the daemon met stands in for what it leaves out.
func (f *flow) challenge(ctx context.Context) (oauth.Challenge, error) {
	var challenge oauth.Challenge
	// The old HTTP+SSE transport takes only a GET at its url.
	for _, method := range []string{http.MethodPost, http.MethodGet} {
		status, header, err := f.probe(ctx, method)
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err // the url may hold a secret
		}
		if err != nil {
			return challenge, fmt.Errorf("cannot reach %s: %w; check its url and your network", f.server.Origin(), err)
		}
		challenge = oauth.ParseChallenge(header.Values("WWW-Authenticate"))
		if status != http.StatusNotFound && status != http.StatusMethodNotAllowed {
			break
		}
	}
	challenge.ResourceMetadata = cmp.Or(challenge.ResourceMetadata, f.was.Metadata)
	if len(challenge.Scopes) == 0 {
		challenge.Scopes = f.was.Suggested
	}
	return challenge, nil
}

// probe sends a request that changes nothing and opens no session. It follows no redirect.
func (f *flow) probe(ctx context.Context, method string) (int, http.Header, error) {
	const revision = "2026-07-28"
	ctx, cancel := context.WithTimeout(ctx, limits.QuickAnswer)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if peer, ok := got.Conn.RemoteAddr().(*net.TCPAddr); ok {
			f.reached = append(f.reached, peer.AddrPort().Addr())
		}
	}})
	var body io.Reader
	header := http.Header{"Accept": {"application/json, text/event-stream"}}
	if method == http.MethodPost {
		body = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{` +
			`"io.modelcontextprotocol/protocolVersion":"` + revision +
			`","io.modelcontextprotocol/clientCapabilities":{}}}}`)
		header.Set("Content-Type", "application/json")
		header.Set("Mcp-Protocol-Version", revision)
		header.Set("Mcp-Method", "tools/list")
	}
	for name, value := range f.filled.Headers {
		header.Set(name, value)
	}
	request, err := http.NewRequestWithContext(ctx, method, f.filled.URL, body)
	if err != nil {
		return 0, nil, err
	}
	request.Header = header
	response, err := f.base.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	return response.StatusCode, response.Header, response.Body.Close()
}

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
	scopeToken = textutil.LazyRegexp(`^[!#-\[\]-~]+$`) // RFC 6749, section 3.3
	plainScope = textutil.LazyRegexp(`^[A-Za-z0-9_][A-Za-z0-9_.:/@+=-]*$`)
)

// ValidScope reports whether text is one scope.
func ValidScope(text string) bool {
	return len(text) <= limits.ScopeBytes && scopeToken().MatchString(text)
}

// pasteable reports whether scopes can stand unquoted in a command in any shell. No one way of
// quoting is safe in them all, and a model may run what it is shown.
func pasteable(scopes []string) bool {
	return len(scopes) <= limits.DemandedScopes &&
		!slices.ContainsFunc(scopes, func(s string) bool { return !ValidScope(s) || !plainScope().MatchString(s) })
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
