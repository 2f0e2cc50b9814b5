package limits

import "time"

// Elapsed is the time between two readings, by whichever clock makes it longer. The wall clock counts a laptop's
// sleep, and the monotonic one cannot be set back. A time that was stored has only the first.
func Elapsed(from, to time.Time) time.Duration { return max(to.Sub(from), to.Round(0).Sub(from)) }

// Passed reports whether a time has come, by either clock.
func Passed(t time.Time) bool { return Elapsed(t, time.Now()) >= 0 }
