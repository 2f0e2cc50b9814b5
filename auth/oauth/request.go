package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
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
	if body, err = io.ReadAll(io.LimitReader(resp.Body, limits.IssuerBytes+1)); err != nil {
		return 0, nil, r.unreachable(err)
	}
	if len(body) > limits.IssuerBytes && resp.StatusCode < http.StatusMultipleChoices {
		return 0, nil, fmt.Errorf("%s answered with more than %d bytes; tell its operator", hostOf(r.url), limits.IssuerBytes)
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
	case !secure(next.URL) && origin(next.URL) != origin(via[0].URL):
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
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func secure(u *url.URL) bool {
	return u.Hostname() != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http" && onLoopback(u))
}

func onLoopback(u *url.URL) bool {
	_, is := hosts.LoopbackAddr(u.Hostname())
	return is
}

// origin is scheme, host and port in one spelling.
func origin(u *url.URL) string {
	usual := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usual)
}
