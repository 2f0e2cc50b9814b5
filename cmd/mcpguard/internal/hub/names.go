package hub

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	separator  = "__"
	digestMark = "--"
	suffixSize = len(digestMark) + 8
)

// publicName is what the client calls a server's tool or prompt. It depends on nothing else, so it is
// the same in every run. The server's part has no separator and does not end in '_', so the first
// separator is always the hub's.
func publicName(server, name string) string {
	prefix := serverPart(server) + separator
	return prefix + part(name, safe(name), limits.HubName-len(prefix))
}

func serverPart(server string) string {
	words := strings.FieldsFunc(safe(server), func(r rune) bool { return r == '_' })
	return part(server, strings.Join(words, "_"), limits.HubServerName)
}

// part is name where that can stand, and otherwise its readable form with a digest. A name that only
// looks as if it had a digest gets one too, so that it cannot pass for another.
func part(name, readable string, room int) string {
	mimics := len(name) >= suffixSize && strings.HasPrefix(name[len(name)-suffixSize:], digestMark)
	if name == readable && name != "" && len(name) <= room && !mimics {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return readable[:min(len(readable), room-suffixSize)] + digestMark + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:5]))
}

// safe keeps to the characters that every model's API takes in a name.
func safe(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}
