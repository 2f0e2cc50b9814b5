package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A table is printed as Markdown, to be copied into docs/performance.md.
type table struct {
	about   string
	columns []string
	rows    []row
}

type row struct {
	name       string
	figures    []float64
	ratio, bar float64 // a row with no bar is only shown
}

// add makes a row that holds got against base.
func (t *table) add(name string, base, got, bar float64) {
	t.rows = append(t.rows, row{name, []float64{base, got}, got / base, bar})
}

// print fails if a bar is missed.
func (t *table) print() error {
	fmt.Printf("%s\n\n| %s | ratio | bar |\n|%s\n", t.about, strings.Join(t.columns, " | "),
		strings.Repeat("---|", len(t.columns)+2))
	var missed []string
	for _, r := range t.rows {
		fmt.Printf("| %s |", r.name)
		for _, figure := range r.figures {
			fmt.Printf(" %.1f |", figure)
		}
		verdict := fmt.Sprintf("%.3g, met", r.bar)
		if r.bar == 0 {
			verdict = "none"
		} else if met := r.ratio > 0 && r.ratio <= r.bar; !met {
			missed, verdict = append(missed, r.name), fmt.Sprintf("%.3g, **missed**", r.bar)
		}
		fmt.Printf(" %.2f | %s |\n", r.ratio, verdict)
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed the bar for %s", strings.Join(missed, "; "))
	}
	return nil
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func machine() string {
	processor := "unknown processor"
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		processor = string(model[1])
	}
	return fmt.Sprintf("%s, %d cores, %s/%s, %s", processor, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH,
		runtime.Version())
}
