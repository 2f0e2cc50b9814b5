package audit

import (
	"fmt"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

// ParseTime reads a time before now such as 2h or 7d, a date or time in now's zone, or RFC 3339.
// With end set, a date means the end of that day.
func ParseTime(text string, now time.Time, end bool) (time.Time, error) {
	if ago, ok := settings.ParseDuration(text); ok {
		return now.Add(-ago), nil
	}
	if at, err := time.ParseInLocation(time.DateOnly, text, now.Location()); err == nil {
		if end {
			at = at.AddDate(0, 0, 1)
		}
		return at, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write 2h, 7d, 2026-01-31 or 2026-01-31T09:00:00Z", text)
}
