package audit

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"
)

// skim reads a line up to its duration, several times faster than decode, by knowing the order in
// which appendFields writes. It reports false for a line that it cannot read that way, such as one
// with an escape in a name, which is then left to decode.
func skim(line []byte) (r Record, ok bool) {
	if len(line) < sealBytes || !bytes.HasPrefix(line[len(line)-sealBytes:], []byte(sealOpen)) {
		return r, false
	}
	s := skimmer{rest: string(line[:min(len(line), skimBytes)])}
	version, seq, stamp := s.number(linePrefix), s.number(`,"seq":`), s.text(`,"time":"`)
	r.Session = s.text(`,"session":"`)
	if s.has(`,"agent":"`) {
		r.Agent = s.text(`,"agent":"`)
	}
	r.Client, r.Server, r.Tool = s.text(`,"client":"`), s.text(`,"server":"`), s.text(`,"tool":"`)
	call, millis := "0", "0"
	if s.has(`,"call":`) {
		call = s.number(`,"call":`)
	}
	r.Outcome, r.Reason = Outcome(s.text(`,"outcome":"`)), s.text(`,"reason":"`)
	if s.has(`,"duration_ms":`) {
		millis = s.number(`,"duration_ms":`)
	}
	// With less left than a key, the duration may have been cut off.
	if s.failed || version != strconv.Itoa(format) || len(s.rest) < len(`,"duration_ms":`) {
		return r, false
	}
	var errs [4]error
	var took float64
	r.Seq, errs[0] = strconv.ParseUint(seq, 10, 64)
	r.Call, errs[1] = strconv.ParseUint(call, 10, 64)
	r.Time, errs[2] = time.Parse(time.RFC3339, stamp)
	took, errs[3] = strconv.ParseFloat(millis, 64)
	r.Duration = fromMillis(took)
	return r, errs == [4]error{}
}

// skimBytes holds the start of any line whose names are of an ordinary length.
const skimBytes = 384

func fromMillis(millis float64) time.Duration {
	return time.Duration(math.Round(millis*1000)) * time.Microsecond
}

type skimmer struct {
	rest   string
	failed bool
}

func (s *skimmer) has(key string) bool { return strings.HasPrefix(s.rest, key) }

func (s *skimmer) until(key string, end byte) (value string) {
	rest, ok := strings.CutPrefix(s.rest, key)
	length := strings.IndexByte(rest, end)
	if !ok || length < 0 {
		s.failed = true
		return ""
	}
	s.rest = rest[length:]
	return rest[:length]
}

func (s *skimmer) number(key string) string { return s.until(key, ',') }

func (s *skimmer) text(key string) string {
	value := s.until(key, '"')
	s.rest = strings.TrimPrefix(s.rest, `"`)
	s.failed = s.failed || strings.IndexByte(value, '\\') >= 0
	return value
}
