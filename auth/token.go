package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
)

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
