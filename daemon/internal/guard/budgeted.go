package guard

import (
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// budgeted stops a loop, and calls beyond the user's rate.
func budgeted(_ *mcp.Message, facts Facts) Verdict {
	switch {
	case facts.Stuck != Stuck{}:
		how := map[bool]string{true: "failed in the same way", false: "had the same answer"}[facts.Stuck.Failing]
		return refuse(refusal.Refusal{Reason: refusal.Loop, Retryable: true, Text: fmt.Sprintf("this very call has %s %d times within a minute, "+
			"so it did not run. Change the arguments or the approach, or ask the user. The same call can be tried again in %s.",
			how, facts.Stuck.Times, seconds(facts.Stuck.Wait))})
	case facts.RateWait > 0:
		return refuse(OverRate(facts.Guards.Rate, facts.RateWait))
	}
	return allow
}

// OverRate refuses a call for which the rate has no room.
func OverRate(rate settings.Rate, wait time.Duration) refusal.Refusal {
	return refusal.Refusal{Reason: refusal.Rate, Retryable: true, Text: fmt.Sprintf("the user allows this server %d calls in %s, and they are "+
		"used up. The call did not run. Try again in %s, or tell the user, who can raise its `rate`.", rate.Calls, seconds(rate.Per), seconds(wait))}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%d s", (d+time.Second-1)/time.Second) }
