package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// ParseTime reads a time as people type it, in now's zone. With end set, a day means the end of that day.
func ParseTime(text string, now time.Time, end bool) (time.Time, error) {
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " ")))
	if at, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
		return at, nil
	}
	if at, ok := parseAgo(strings.Join(words, " "), now); ok {
		return at, nil
	}
	if len(words) == 1 && strings.Contains(words[0], "-") {
		words = strings.SplitN(words[0], "t", 2)
	}
	words = slices.DeleteFunc(words, func(word string) bool { return word == "at" })
	for cut := len(words); cut >= 0 && len(words) > 0; cut-- { // a day, and then a time of day
		date, ok := parseDate(strings.Join(words[:cut], " "), now)
		switch clock, timed := parseClock(strings.Join(words[cut:], "")); {
		case ok && timed:
			return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0,
				now.Location()), nil
		case ok && cut == len(words) && end:
			return date.AddDate(0, 0, 1), nil
		case ok && cut == len(words):
			return date, nil
		}
	}
	return time.Time{}, fmt.Errorf(
		`%q is not a time; write 2h, 7d, "2 days ago", yesterday, monday, 14:00 or 2026-01-31`, text)
}

// ParseDay returns the bounds of the day in which a time falls.
func ParseDay(text string, now time.Time) (since, until time.Time, err error) {
	at, err := ParseTime(text, now, false)
	since = midnight(at.In(now.Location()))
	return since, since.AddDate(0, 0, 1), err
}

func midnight(at time.Time) time.Time {
	return time.Date(at.Year(), at.Month(), at.Day(), 0, 0, 0, 0, at.Location())
}

var (
	agoPattern = textutil.LazyRegexp(`^(\d{1,4} ?|an? |one |last )([a-z]+?)s?(?: ago)?$`)
	agoUnits   = map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute,
		"minute": time.Minute, "h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day,
		"w": 7 * day, "week": 7 * day,
	}
)

func parseAgo(text string, now time.Time) (time.Time, bool) {
	if ago, ok := settings.ParseDuration(strings.TrimSuffix(text, " ago")); ok || text == "now" {
		return now.Add(-ago), true
	}
	parts := agoPattern().FindStringSubmatch(text)
	if parts == nil {
		return now, false
	}
	count, err := strconv.Atoi(strings.TrimSpace(parts[1]))
	if err != nil {
		count = 1
	}
	if parts[2] == "month" {
		return now.AddDate(0, -count, 0), true
	}
	unit, known := agoUnits[parts[2]]
	return now.Add(-time.Duration(count) * unit), known
}

// parseDate takes the latest day that fits, up to today. It reads no date whose day and month could be swapped.
func parseDate(text string, now time.Time) (time.Time, bool) {
	today := midnight(now)
	switch text {
	case "", "today":
		return today, true
	case "yesterday":
		return today.AddDate(0, 0, -1), true
	}
	name, last := strings.CutPrefix(text, "last ")
	for back := range 8 {
		date := today.AddDate(0, 0, -back)
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(date.Weekday().String()), name) && (back > 0 || !last) {
			return date, true
		}
	}
	for _, layout := range []string{"2006-1-2", "2006/1/2"} {
		if date, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return date, true
		}
	}
	for _, layout := range []string{"Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006"} {
		for _, year := range []string{"", fmt.Sprint(" ", now.Year()), fmt.Sprint(" ", now.Year()-1)} {
			date, err := time.ParseInLocation(layout, text+year, now.Location())
			if err == nil && (year == "" || !date.After(today)) {
				return date, true
			}
		}
	}
	return today, false
}

func parseClock(text string) (time.Time, bool) {
	text = strings.NewReplacer("noon", "12:00", "midnight", "0:00").Replace(text)
	for _, layout := range []string{"15:04", "15:04:05", "3pm", "3:04pm"} {
		if clock, err := time.Parse(layout, text); err == nil {
			return clock, true
		}
	}
	return time.Time{}, false
}
