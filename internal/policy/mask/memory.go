package mask

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"sync"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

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
