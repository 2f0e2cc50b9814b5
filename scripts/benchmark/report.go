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
	spread     string  // of the ratio, if there were rounds
}

// add makes a row that holds got against base.
func (t *table) add(name string, base, got, bar float64) {
	t.rows = append(t.rows, row{name: name, figures: []float64{base, got}, ratio: got / base, bar: bar})
}

// addRounds makes a row of routes that took turns. Each round holds the last route against the one at index base.
func (t *table) addRounds(name string, bar float64, base int, routes ...[]float64) {
	r := row{name: name, bar: bar}
	for _, route := range routes {
		r.figures = append(r.figures, median(route))
	}
	var ratios []float64
	for round, got := range routes[len(routes)-1] {
		ratios = append(ratios, got/routes[base][round])
	}
	r.ratio, r.spread = median(ratios), fmt.Sprintf(" (%.2f to %.2f)", quantile(ratios, 0.1), quantile(ratios, 0.9))
	t.rows = append(t.rows, r)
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
		fmt.Printf(" %.2f%s | %s |\n", r.ratio, r.spread, verdict)
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed the bar for %s", strings.Join(missed, "; "))
	}
	return nil
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

func quantile(samples []float64, share float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(share*float64(len(samples)))]
}

func machine() string {
	processor := "unknown processor"
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		processor = string(model[1])
	}
	return fmt.Sprintf("%s, %d cores, %s/%s, %s", processor, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH,
		runtime.Version())
}
