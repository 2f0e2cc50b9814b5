package proc

import (
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

var firstBeat = time.Now()

// UntilBeat is how long a chore that repeats is to sleep. All wake together, which spares a battery.
func UntilBeat() time.Duration { return limits.Beat - time.Since(firstBeat)%limits.Beat }
