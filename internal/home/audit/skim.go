package audit

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// skimmer reads the start of lines. It keeps the names that it has met, so that a line costs no allocation.
type skimmer struct {
	names  map[string]string
	rest   []byte
	failed bool
}

// namesKept bounds what a reader remembers of a log in which every name is new.
const namesKept = 4096

// skim reads a line up to its duration, several times faster than decode, by knowing the order in
// which appendFields writes. It reports false for a line that it cannot read that way, such as one
// with an escape in a name, which is then left to decode.
func (s *skimmer) skim(line []byte) (r Record, ok bool) {
	if len(line) < sealBytes || !bytes.HasPrefix(line[len(line)-sealBytes:], []byte(sealOpen)) {
		return r, false
	}
	s.rest, s.failed = line, false
	if s.names == nil || len(s.names) > namesKept {
		s.names = map[string]string{}
	}
	version := s.whole(linePrefix)
	r.Seq = s.whole(`,"seq":`)
	s.failed = r.Time.UnmarshalText(s.text(`,"time":"`)) != nil || s.failed
	r.Session = s.name(`,"session":"`)
	if s.has(`,"agent":"`) {
		r.Agent = s.name(`,"agent":"`)
	}
	if s.has(`,"folder":"`) {
		r.Folder = s.name(`,"folder":"`)
	}
	r.Client, r.Server, r.Tool = s.name(`,"client":"`), s.name(`,"server":"`), s.name(`,"tool":"`)
	if s.has(`,"call":`) {
		r.Call = s.whole(`,"call":`)
	}
	r.Outcome, r.Reason = Outcome(s.name(`,"outcome":"`)), s.name(`,"reason":"`)
	if s.has(`,"duration_ms":`) {
		millis, err := strconv.ParseFloat(string(s.until(`,"duration_ms":`, ',')), 64)
		r.Duration, s.failed = fromMillis(millis), s.failed || err != nil
	}
	return r, !s.failed && version == format
}

func fromMillis(millis float64) time.Duration {
	return time.Duration(math.Round(millis*1000)) * time.Microsecond
}

func (s *skimmer) has(key string) bool {
	return len(s.rest) >= len(key) && string(s.rest[:len(key)]) == key
}

// until passes key and then a value, which it returns, and stops before end.
func (s *skimmer) until(key string, end byte) (value []byte) {
	if s.has(key) {
		for at := len(key); at < len(s.rest) && s.rest[at] != '\\'; at++ {
			if s.rest[at] == end {
				value, s.rest = s.rest[len(key):at], s.rest[at:]
				return value
			}
		}
	}
	s.failed = true
	return nil
}

func (s *skimmer) whole(key string) uint64 {
	n, err := strconv.ParseUint(string(s.until(key, ',')), 10, 64)
	s.failed = s.failed || err != nil
	return n
}

func (s *skimmer) text(key string) []byte {
	value := s.until(key, '"')
	if !s.failed {
		s.rest = s.rest[1:]
	}
	return value
}

func (s *skimmer) name(key string) string {
	text := s.text(key)
	name, met := s.names[string(text)]
	if !met && len(text) > 0 {
		name = string(text)
		if len(name) <= limits.AuditNameBytes {
			s.names[name] = name
		}
	}
	return name
}
