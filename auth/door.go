package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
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

// NewToken returns a bearer token, and the hash that is all that need be kept of it. With 256 random
// bits behind it, a fast hash is enough, and a look-up by hash leaks nothing through its timing.
func NewToken() (token, hash string) {
	token = "mcpg_" + strings.ToLower(rand.Text()+rand.Text())
	return token, hashToken(token)
}

// BearerHash returns the hash of the token in a request's Authorization header, or "". It looks nowhere
// else: a URL ends up in histories and logs, and a cookie goes to every port of a host.
func BearerHash(r *http.Request) string {
	values := r.Header.Values("Authorization")
	if len(values) != 1 {
		return ""
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return hashToken(strings.TrimSpace(token))
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}
