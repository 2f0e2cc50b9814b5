package egress

import (
	"crypto/rand"
	"math/big"
	"net/url"
	"strings"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
)

const (
	digits  = "0123456789"
	small   = "abcdefghijklmnopqrstuvwxyz"
	capital = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

	separators    = "-_.:= "
	shortestToken = 16 // a shorter stand-in could occur in a request by chance
)

// split cuts a secret into its credentials and the text around them, which is one piece more.
// A URL keeps its host, and a header's value its scheme, since the server has to read those.
func split(value string) (around, credentials []string) {
	from := 0
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		for _, span := range detect.InURL(value) {
			text := value[span.Start:span.End]
			if plain, err := url.PathUnescape(text); err == nil {
				text = plain
			}
			around, credentials, from = append(around, value[from:span.Start]), append(credentials, text), span.End
		}
		if credentials != nil {
			return append(around, value[from:]), credentials
		}
	}
	for _, scheme := range []string{"Bearer ", "Basic ", "Token ", "token "} {
		if strings.HasPrefix(value, scheme) {
			from = len(scheme)
		}
	}
	return []string{value[:from], ""}, []string{strings.TrimSpace(value[from:])}
}

// imitate returns a random token that passes the checks a server may make of the real one's form.
// It gives away the length, the alphabet, the separators and a vendor's prefix, and no more.
func imitate(token string) string {
	if len(token) < shortestToken {
		return scramble(strings.Repeat("aZ", shortestToken/2))
	}
	if prefix := detect.Prefix(token); prefix != "" {
		return prefix + scramble(token[len(prefix):])
	}
	// As in "ntn_…" or "key-…", but not the first word of a passphrase.
	rest := strings.TrimLeft(token, small)
	if keep := len(token) - len(rest); keep <= 8 && len(rest) > 24 && strings.ContainsAny(rest[:1], "_-") && strings.ContainsAny(rest, digits) {
		return token[:keep] + scramble(rest)
	}
	return scramble(token)
}

func scramble(text string) string {
	alphabet := digits + small + capital
	for _, narrow := range []string{digits, digits + "abcdef", digits + "ABCDEF", digits + small, digits + capital} {
		if strings.Trim(text, narrow+separators) == "" {
			alphabet = narrow
			break
		}
	}
	out := []byte(text)
	for i, c := range out {
		if strings.IndexByte(separators, c) < 0 {
			n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // rand.Reader does not fail
			out[i] = alphabet[n.Int64()]
		}
	}
	if string(out) == text { // nothing but separators
		return rand.Text()
	}
	return string(out)
}
