package logins

import (
	"errors"
	"net/url"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// openable stands between an issuer's text and the system's opener, which runs any scheme's handler.
func openable(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err == nil && parsed.Hostname() != "" && parsed.User == nil {
		if _, local := hosts.LoopbackAddr(parsed.Hostname()); parsed.Scheme == "https" || parsed.Scheme == "http" && local {
			return parsed, nil
		}
	}
	return nil, errors.New("the issuer's login page is neither https nor on loopback; tell its operator")
}
