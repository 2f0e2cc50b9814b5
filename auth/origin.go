package auth

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// The ways in which a request shows that a web page sent it.
var (
	ErrForeignHost   = errors.New("the Host header is not a loopback name")
	ErrForeignOrigin = errors.New("the Origin is not in allow_origins")
)

// CheckOrigin refuses what a browser sends for a foreign page. A page that has rebound its own name to
// 127.0.0.1 shows in Host, and every other in Origin. allowed holds whole origins, in lower case.
func CheckOrigin(r *http.Request, allowed []string) error {
	if _, local := hosts.LoopbackAddr((&url.URL{Host: r.Host}).Hostname()); !local {
		return ErrForeignHost
	}
	switch origins := r.Header.Values("Origin"); len(origins) {
	case 0:
		// Browsers leave Origin out of some GETs, and say this instead.
		if site := r.Header.Get("Sec-Fetch-Site"); site != "cross-site" && site != "same-site" {
			return nil
		}
	case 1:
		if strings.EqualFold(origins[0], "http://"+r.Host) || slices.Contains(allowed, origins[0]) {
			return nil
		}
	}
	return ErrForeignOrigin
}
