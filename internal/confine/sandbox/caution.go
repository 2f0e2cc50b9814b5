package sandbox

import (
	"path/filepath"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
)

// Grantable returns the place that a path leads to, or why no sandbox may be given it.
func Grantable(h home.Dir, path string) (string, error) {
	r, err := follow(path)
	if err != nil {
		return "", err
	}
	own, _ := follow(string(h))
	return r.end, (&view{Home: own.end}).check(r, nil)
}

// Caution says what is at stake in opening a place, for a user with this environment. Most often that is nothing.
func Caution(env []string, path string, write bool) (caution string) {
	const keys = "This place holds keys or logins: a server that can read it can act as you."
	if matchesAny(strings.Fields(".env .env.* *.pem *.key id_rsa id_ed25519"), filepath.Base(path)) {
		return keys
	}
	for _, place := range Places(env, filepath.Dir(path)) {
		r, err := follow(place.Path)
		switch {
		case !within(path, r.end) && (err != nil || !within(r.end, path)):
		case place.Closed:
			return keys
		case write:
			caution = "What is written here may run later, outside any sandbox."
		}
	}
	return caution
}
