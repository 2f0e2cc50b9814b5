package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	jsonType   = "application/json"
	eventsType = "text/event-stream"
)

// outgoing is one HTTP request, less its credentials.
type outgoing struct {
	method string
	to     *url.URL
	header http.Header
	body   []byte
	tool   string // that it calls, for a demand for more scope to be traced to
	wrote  func() // may be nil
}

// redirected means that the server sent the request on to where it must not go.
type redirected struct {
	status int
	origin string // empty if it is the server's own
}

func (r redirected) Error() string {
	if r.origin == "" {
		return fmt.Sprintf("redirects with HTTP %d, which a POST cannot follow; check the path of its url, and a "+
			"final slash", r.status)
	}
	return "redirects to " + textutil.Line(r.origin, 100) + ", which mcpguard does not follow; if you trust that " +
		"address, put it in the config as `url`"
}

// stayAtOrigin follows no redirect to another origin, since headers, token, URL and body may all hold
// credentials, nor one that would turn a POST into a GET.
func stayAtOrigin(next *http.Request, via []*http.Request) error {
	if !sameOrigin(next.URL, via[0].URL) {
		return redirected{next.Response.StatusCode, next.URL.Scheme + "://" + next.URL.Host}
	}
	if next.Method != via[0].Method || len(via) > 5 {
		return redirected{status: next.Response.StatusCode}
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool { return hosts.Origin(a) == hosts.Origin(b) }

// authorized sends a request, and once more if the server rejects a token that can be renewed. It
// returns no response with status 401 or 403.
func (r *remote) authorized(ctx context.Context, out outgoing) (*http.Response, *refusal.Failure) {
	for renewed := false; ; renewed = true {
		response, token, failure := r.send(ctx, out)
		if failure != nil || response.StatusCode != http.StatusUnauthorized &&
			response.StatusCode != http.StatusForbidden {
			return response, failure
		}
		_ = response.Body.Close()
		err := r.credential.Rejected(ctx, token, response.StatusCode, response.Header.Values("Www-Authenticate"),
			out.tool)
		if err == nil && renewed {
			err = refusal.NeedsLogin{Text: r.fault("rejects even a new token; run `mcpguard login %s`",
				r.server.Name).Error()}
		}
		if err != nil {
			return nil, notAuthorized(err)
		}
	}
}

func notAuthorized(err error) *refusal.Failure {
	if needed, is := errors.AsType[*logins.Needed](err); is {
		err = refusal.NeedsLogin{Text: needed.Text}
	}
	return &refusal.Failure{Cause: err, Unauthorized: true}
}

// send also returns the OAuth token that it used.
func (r *remote) send(ctx context.Context, out outgoing) (*http.Response, string, *refusal.Failure) {
	token, err := r.credential.Token(ctx)
	if err != nil {
		return nil, "", notAuthorized(err)
	}
	var wrote atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { wrote.Store(true) },
		WroteRequest: func(httptrace.WroteRequestInfo) {
			if out.wrote != nil {
				out.wrote()
			}
		},
	})
	request, err := http.NewRequestWithContext(traced, out.method, out.to.String(), bytes.NewReader(out.body))
	if err != nil {
		return nil, "", &refusal.Failure{Cause: r.fault("has a url that cannot be used")}
	}
	request.Header = out.header.Clone()
	request.Header.Set("User-Agent", "mcpguard/"+strings.TrimPrefix(proc.Version(), "v"))
	request.Header.Set("Accept", eventsType)
	if out.body != nil {
		request.Header.Set("Accept", jsonType+", "+eventsType)
		request.Header.Set("Content-Type", jsonType)
	}
	for name, value := range r.headers {
		request.Header.Set(name, value)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, "", r.broken(ctx, err, wrote.Load())
	}
	return response, token, nil
}

// broken explains an exchange that failed below HTTP.
func (r *remote) broken(ctx context.Context, err error, sent bool) *refusal.Failure {
	if inner, is := errors.AsType[*url.Error](err); is {
		err = inner.Err // the outer one quotes the whole URL
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	words := textutil.Line(err.Error(), 200)
	switch redirect, isRedirect := errors.AsType[redirected](err); {
	case isRedirect:
		sent = mayHaveActed(redirect.status)
	case strings.Contains(words, "Location header"): // which would quote a path
		err = errors.New("redirects to something that is no URL")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		err = fmt.Errorf("is not trusted (%s); if your network has its own authority, name its file in SSL_CERT_FILE",
			words)
	case errors.Is(err, mcp.ErrTooLarge):
		err = fmt.Errorf("sent an answer that is %w", err)
	case errors.Is(err, errOldSSE):
		err = fmt.Errorf("%w; check its `transport`", err)
	case errors.As(err, new(tooSlow)):
	case sent:
		err = fmt.Errorf("broke off (%s)", words)
	default:
		err = fmt.Errorf("cannot be reached (%s); check that it is up, and your network and proxy", words)
		err = proc.ExplainPrivacy(runtime.GOOS, err)
	}
	return &refusal.Failure{Cause: r.fault("%w", err), Sent: sent}
}
