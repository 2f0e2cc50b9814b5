package settings

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Duration is a time such as "30s".
type Duration time.Duration

// Parse reports whether text is one.
func (d *Duration) Parse(text string) bool {
	parsed, ok := ParseDuration(text)
	*d = Duration(parsed)
	return ok && parsed > 0
}

// ParseDuration reads the time of every key and flag: as Go writes it, after any days, as in 90s, 1.5d or 1d12h.
func ParseDuration(text string) (_ time.Duration, ok bool) {
	if count, rest, inDays := strings.Cut(text, "d"); inDays {
		days, err := strconv.ParseFloat(count, 64)
		if err != nil {
			return 0, false
		}
		text = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + rest
	}
	parsed, err := time.ParseDuration(text)
	return parsed, err == nil && parsed >= 0
}

// Example says what is wanted.
func (*Duration) Example() string { return `a time in quotes, as in "30s", "10m", "2h" or "7d"` }

// Size is a number of bytes, such as "8KB". A KB is 1,024 of them.
type Size int

// minSize leaves room for the notice of what was cut.
const minSize = 1 << 10

// Parse reports whether text is one.
func (s *Size) Parse(text string) bool {
	number := strings.TrimRight(strings.ToUpper(text), " KMIB")
	unit := map[string]float64{"B": 1, "KB": 1 << 10, "KIB": 1 << 10, "MB": 1 << 20,
		"MIB": 1 << 20}[strings.ToUpper(strings.TrimSpace(text[min(len(number), len(text)):]))]
	count, err := strconv.ParseFloat(number, 64)
	*s = Size(min(count*unit, math.MaxInt32))
	return err == nil && count*unit >= minSize
}

// Example says what is wanted.
func (*Size) Example() string { return `a size in quotes of 1KB or more, as in "8KB" or "1MB"` }

// Rate is so many calls in any stretch of time, such as "60/m".
type Rate struct {
	Calls int
	Per   time.Duration
}

// maxRate bounds the times of past calls that are kept to enforce a rate.
const maxRate = 1_000_000

// Parse reports whether text is one.
func (r *Rate) Parse(text string) bool {
	count, unit, _ := strings.Cut(text, "/")
	r.Calls, _ = strconv.Atoi(strings.TrimSpace(count))
	r.Per = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour,
		"d": 24 * time.Hour}[strings.TrimSpace(unit)]
	return r.Calls > 0 && r.Calls <= maxRate && r.Per > 0
}

// Example says what is wanted.
func (*Rate) Example() string {
	return `from 1 to a million calls per s, m, h or d, in quotes, as in "60/m"`
}

func (d Duration) String() string { return time.Duration(d).String() }
func (s Size) String() string     { return fmt.Sprintf("%d bytes", int(s)) }
func (r Rate) String() string     { return fmt.Sprintf("%d calls in %v", r.Calls, r.Per) }
