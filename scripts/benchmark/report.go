package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// A row is the median round trips for one size.
type row struct {
	size
	medians []time.Duration // by route
}

// report prints the table, and fails if a bar is missed.
func report(f front, routes []*client, rows []row) error {
	fmt.Printf("%s, %d cores, %s/%s, %s\n", processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	fmt.Printf("Median round trip in µs, over %d interleaved rounds. The ratio is mcpguard to %s.\n\n", rounds, f.against)
	fmt.Printf("%-6s %6s", "result", "calls")
	for _, c := range routes {
		fmt.Printf(" %12s", c.route)
	}
	fmt.Printf(" %6s %6s\n", "ratio", "bar")
	var missed []string
	for _, r := range rows {
		ratio, verdict := float64(r.medians[len(routes)-1])/float64(f.baseline(r.medians)), "met"
		if ratio > r.bar {
			missed, verdict = append(missed, r.name), "MISSED"
		}
		fmt.Printf("%-6s %6d", r.name, rounds*r.calls)
		for _, median := range r.medians {
			fmt.Printf(" %12.1f", micros(median))
		}
		fmt.Printf(" %5.2fx %5.2fx  %s\n", ratio, r.bar, verdict)
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed the bar for %s", strings.Join(missed, ", "))
	}
	return nil
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		return string(model[1])
	}
	return "unknown processor"
}
