package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// request is one bounded exchange with a server or an issuer.
type request struct {
	url    string
	header http.Header
	body   string // with one, the request is a POST
	hide   secrets
}

func (r request) send(ctx context.Context, client *http.Client) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, limits.IssuerTime)
	defer cancel()
	method := http.MethodGet
	if r.body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, r.url, strings.NewReader(r.body))
	if err != nil {
		return 0, nil, r.unreachable(err)
	}
	if r.header != nil {
		req.Header = r.header
	}
	req.Header.Set("Accept", "application/json")
	careful := *client
	careful.CheckRedirect = checkRedirect
	resp, err := careful.Do(req)
	if err != nil {
		return 0, nil, r.unreachable(err)
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, limits.IssuerBytes+1))
	if err != nil {
		return 0, nil, r.unreachable(err)
	}
	if len(body) > limits.IssuerBytes && resp.StatusCode < http.StatusMultipleChoices {
		return 0, nil, fmt.Errorf("%s answered with more than %d bytes; tell its operator", hostOf(r.url),
			limits.IssuerBytes)
	}
	return resp.StatusCode, body, nil
}

func (r request) unreachable(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return &failure{fmt.Sprintf("cannot reach %s: %s", hostOf(r.url), r.hide.show(err.Error())), err}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // it would carry the server's path and query
	switch {
	case via[0].Method != http.MethodGet:
		return http.ErrUseLastResponse
	case len(via) > limits.IssuerRedirects:
		return errors.New("it redirects too often")
	case !secure(next.URL) && hosts.Origin(next.URL) != hosts.Origin(via[0].URL):
		return errors.New("it redirects to an address that is not https")
	}
	return nil
}

// get reads a metadata document into doc. Only a definite answer counts as absence: were an outage
// to count, it could steer a login to another issuer.
func (r request) get(ctx context.Context, client *http.Client, doc any) (found bool, err error) {
	status, body, err := r.send(ctx, client)
	if err != nil {
		return false, err
	}
	if transient(status) {
		return false, fmt.Errorf("%s answered HTTP %d when asked how to log in; try again later", hostOf(r.url), status)
	}
	if status != http.StatusOK || !json.Valid(body) { // many sites answer any path with a page
		return false, nil
	}
	return true, r.decode(body, doc)
}

// post sends the request and reads the answer into doc, unless that is nil.
func (r request) post(ctx context.Context, client *http.Client, doc any) error {
	status, body, err := r.send(ctx, client)
	if err != nil {
		return err
	}
	var said complaint
	_ = json.Unmarshal(body, &said) // an answer need not be JSON, and some errors come with HTTP 200
	text := fmt.Sprintf("%s answered HTTP %d", hostOf(r.url), status)
	if said.Code != "" {
		text += " (" + r.hide.show(said.String()) + ")"
	}
	switch {
	case transient(status):
		return errors.New(text + "; try again later")
	case status/100 == 3:
		return errors.New(text + ", a redirect, which credentials never follow; tell its operator")
	case status/100 != 2 || said.Code != "":
		return &failure{text, said.verdict()}
	case doc == nil:
		return nil
	}
	return r.decode(body, doc)
}

func (r request) decode(body []byte, doc any) error {
	if json.Unmarshal(body, doc) != nil { // its error may quote the body
		return fmt.Errorf("%s did not answer with the JSON that OAuth specifies; tell its operator", hostOf(r.url))
	}
	return nil
}

func transient(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout
}

func secure(u *url.URL) bool {
	return u.Hostname() != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http" && hosts.OnLoopback(u))
}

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
	return append(slices.DeleteFunc(append(parts, whole...), func(part string) bool { return len(part) < shortestKey }),
		u.RawQuery)
}

// show makes foreign text fit for an error. It hides before it cuts, or half a secret would remain.
func (s secrets) show(text string) string {
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(s),
		func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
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
