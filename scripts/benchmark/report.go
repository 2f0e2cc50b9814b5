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
	direct, relayed, guarded time.Duration
}

// report prints the table, and fails if a bar is missed.
func report(rows []row) error {
	fmt.Printf("%s, %d cores, %s/%s, %s\n", processor(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	fmt.Printf("Median round trip in µs, over %d interleaved rounds. The ratio is mcpguard to relays.\n\n", rounds)
	fmt.Printf("%-6s %6s %8s %8s %9s %6s %4s\n", "result", "calls", "direct", "relays", "mcpguard", "ratio", "bar")
	var missed []string
	for _, r := range rows {
		ratio, verdict := float64(r.guarded)/float64(r.relayed), "met"
		if ratio > r.bar {
			missed, verdict = append(missed, r.name), "MISSED"
		}
		fmt.Printf("%-6s %6d %8.1f %8.1f %9.1f %5.2fx %3gx  %s\n",
			r.name, rounds*r.calls, micros(r.direct), micros(r.relayed), micros(r.guarded), ratio, r.bar, verdict)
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
