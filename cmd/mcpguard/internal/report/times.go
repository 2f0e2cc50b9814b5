package report

import (
	"maps"
	"slices"
	"time"
)

// times counts durations rounded to three significant digits, so it stays small however long the log is.
type times struct {
	counts  map[time.Duration]int
	total   int
	slowest time.Duration
}

func (t *times) add(d time.Duration) {
	unit := time.Microsecond
	for d/unit >= 1000 {
		unit *= 10
	}
	if t.counts == nil {
		t.counts = map[time.Duration]int{}
	}
	t.counts[d.Round(unit)]++
	t.total++
	t.slowest = max(t.slowest, d)
}

// median is the lower of the middle two, if there are two.
func (t *times) median() time.Duration {
	seen := 0
	for _, d := range slices.Sorted(maps.Keys(t.counts)) {
		if seen += t.counts[d]; 2*seen >= t.total {
			return min(d, t.slowest)
		}
	}
	return 0
}
