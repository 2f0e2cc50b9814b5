package oauthtest

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// Consent visits an authorization URL and returns the redirect without following it, as for a user
// who pastes it.
func Consent(authURL string) (*url.URL, error) {
	status, location, page, err := visit(authURL)
	if err != nil {
		return nil, err
	}
	if location == "" {
		return nil, fmt.Errorf("the issuer showed HTTP %d and did not redirect: %s", status, page)
	}
	return url.Parse(location)
}

// Browser consents, follows the redirect, and returns the page that the user would see.
func Browser(authURL string) (page string, err error) {
	redirect, err := Consent(authURL)
	if err != nil {
		return "", err
	}
	_, _, page, err = visit(redirect.String())
	return page, err
}

func visit(address string) (status int, location, page string, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return 0, "", "", err
	}
	if _, ok := hosts.LoopbackAddr(u.Hostname()); !ok {
		return 0, "", "", fmt.Errorf("the test browser stays on loopback, and %q is not", u.Host)
	}
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		Timeout:       30 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Get(address)
	if err != nil {
		return 0, "", "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, resp.Header.Get("Location"), string(body), err
}
