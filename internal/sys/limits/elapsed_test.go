package limits

import (
	"testing"
	"time"
	"unsafe"
)

func TestElapsedGoesByTheClockThatHasGoneFurther(t *testing.T) {
	from := time.Now()
	for _, c := range []struct{ wall, monotonic, want time.Duration }{
		{time.Hour, time.Second, time.Hour},    // slept
		{-time.Hour, time.Second, time.Second}, // set back
	} {
		to := from.Add(c.wall)
		(*[2]time.Duration)(unsafe.Pointer(&to))[1] += c.monotonic - c.wall //nolint:gosec // nothing else parts the two readings
		if got := Elapsed(from, to); got != c.want || to.Sub(from) != c.monotonic {
			t.Errorf("%+v: %v", c, got)
		}
	}
}
