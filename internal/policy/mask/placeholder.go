package mask

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Opening is how every mask begins.
const Opening = "[mcpguard masked "

const closing = "; do not write this back]"

// Placeholder is what stands in for the named secret.
func Placeholder(name string) string { return Opening + "secret:" + name + closing }

// Formal respells the masks in a string that must be an e-mail address or a URL.
func Formal(text string) string {
	if rest, isAddress := strings.CutPrefix(text, Opening+"email:"); isAddress {
		if id, after, _ := strings.Cut(rest, closing); after == "" {
			return "mcpguard-masked-email-" + id + "@do-not-write-this-back.invalid"
		}
	}
	return strings.NewReplacer(Opening, url.PathEscape(Opening), closing, url.PathEscape(closing)).Replace(text)
}

// longestMask bounds how far one is looked for.
const longestMask = 256

var (
	maskStarts = sync.OnceValue(func() []string { return append([]string{"mcpguard"}, inBase64(Opening)...) })
	maskSieve  = sync.OnceValue(func() *Sieve { return NewSieve(maskStarts()) })
	// A model may change a mask's case, wrap it, escape it for a URL, HTML or a string, or drop its end.
	respelt = sync.OnceValue(func() *regexp.Regexp {
		const gap = `(?:[\s\\_+\x{a0}-]|\\[nrt]|%20|&nbsp;)`
		const colon = gap + `*(?::|%3a|&#58;)` + gap + `*`
		return regexp.MustCompile(`(?i)^mcpguard` + gap + `+(?:cut the rest;\sdo not|masked(?:(?:` + gap +
			`+[\w-]+)?\\?\]|` +
			gap + `+(?:secret` + colon + `([a-z0-9][\w.-]*)|[\w-]+` + colon + `[0-9a-f]{8}|email-[0-9a-f]{8})))`)
	})
)

// Holds reports whether text has a mask in it, or the end of a string that max_result cut.
// A description of one, with NAME or ID in its place, is none.
func Holds(text []byte) bool {
	for at, i := range maskSieve().Candidates(text) {
		near := text[at:min(at+longestMask, len(text))]
		if i > 0 && hasPrefix(near, maskStarts()[i]) {
			return true
		}
		if i == 0 {
			if m := respelt().FindSubmatch(near); m != nil && string(m[1]) != "NAME" {
				return true
			}
		}
	}
	return false
}

// memory is what a Set needs for values that were recognised by their format, and are not its secrets.
type memory struct {
	sync.Mutex
	key     []byte
	servers map[string]*remembered
}

// remembered is values by their masks. When the newer half is full, the older one goes.
type remembered struct {
	newer, older map[string]string
	bytes        int
}

// SetKey sets the key from which the masks of recognised values are made. Without one it is random.
func (s *Set) SetKey(key []byte) {
	s.memory.Lock()
	defer s.memory.Unlock()
	s.memory.key = bytes.Clone(key)
}

// Mask is what stands in for a recognised value. It is keyed, so that it cannot be checked against a guess.
func (s *Set) Mask(format string, value []byte) string {
	const idBytes = 6
	s.memory.Lock()
	if len(s.memory.key) == 0 {
		s.memory.key = []byte(rand.Text())
	}
	sum := hmac.New(sha256.New, s.memory.key)
	s.memory.Unlock()
	sum.Write(value)
	return Opening + format + ":" + hex.EncodeToString(sum.Sum(nil)[:idBytes]) + closing
}

// Remember keeps the value that a mask stands for in what a server sent.
func (s *Set) Remember(server, mask string, value []byte) {
	s.memory.Lock()
	defer s.memory.Unlock()
	if s.memory.servers == nil {
		s.memory.servers = map[string]*remembered{}
	}
	r := s.memory.servers[server]
	if r == nil {
		r = &remembered{newer: map[string]string{}}
		s.memory.servers[server] = r
	}
	if r.newer[mask] != "" || len(value) > limits.SecretBytes {
		return
	}
	if len(r.newer) == limits.RememberedValues || r.bytes+len(value) > limits.RememberedBytes {
		*r = remembered{newer: map[string]string{}, older: r.newer}
	}
	r.newer[mask], r.bytes = string(value), r.bytes+len(value)
}

// Recall finds the masks in plain text whose values the server sent, each with its value. It stops at
// what no message could hold.
func (s *Set) Recall(server string, text []byte) (spans []Span) {
	for at, room := 0, limits.MessageBytes-len(text); ; at += len(Opening) {
		next := bytes.Index(text[at:], []byte(Opening))
		if next < 0 || room < 0 || len(spans) == limits.Hits {
			return spans
		}
		at += next
		size := bytes.IndexByte(text[at:min(at+longestMask, len(text))], ']') + 1
		if value := s.Value(server, text[at:at+size]); value != "" {
			spans, room = append(spans, Span{Start: at, End: at + size, With: value}), room+size-len(value)
		}
	}
}

// Value is what a server sent in the place of a mask, or empty. It is never a secret.
func (s *Set) Value(server string, mask []byte) string {
	// It may have become one since. A weak one is known only by its place in a URL.
	if value := s.recall(server, mask); value != "" && s.Find([]byte(":"+value+"@")) == nil {
		return value
	}
	return ""
}

func (s *Set) recall(server string, mask []byte) string {
	s.memory.Lock()
	defer s.memory.Unlock()
	r := s.memory.servers[server]
	if r == nil {
		return ""
	}
	return cmp.Or(r.newer[string(mask)], r.older[string(mask)])
}
