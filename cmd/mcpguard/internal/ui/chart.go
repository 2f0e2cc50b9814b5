package ui

import (
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
)

// chart counts calls and refusals in equal stretches of time, of which the last has now in it.
type chart struct {
	Bars           []bar
	Labels         []string // of equal parts of the axis, at their starts
	Calls, Refused int
	Per            string // what one bar covers
	step           time.Duration
}

type bar struct {
	Start          time.Time
	Calls, Refused int
}

func newChart(span string, now time.Time) chart {
	step, per, bars, labels, format := 30*time.Minute, "30 minutes", 48, 6, "15:04"
	switch span {
	case "1h":
		step, per, bars = time.Minute, "a minute", 60
	case "7d":
		step, per, bars, labels, format = 3*time.Hour, "3 hours", 56, 7, "Mon 15:04"
	}
	c := chart{Bars: make([]bar, bars), Per: per, step: step}
	for i := range c.Bars {
		if c.Bars[i].Start = now.Truncate(step).Add(time.Duration(i+1-bars) * step); i%(bars/labels) == 0 {
			c.Labels = append(c.Labels, c.Bars[i].Start.Format(format))
		}
	}
	return c
}

func (c *chart) add(record *audit.Record) {
	b := &c.Bars[min(max(int(record.Time.Sub(c.Bars[0].Start)/c.step), 0), len(c.Bars)-1)]
	switch record.Outcome {
	case audit.Sent:
		b.Calls, c.Calls = b.Calls+1, c.Calls+1
	case audit.Refused:
		b.Refused, c.Refused = b.Refused+1, c.Refused+1
	}
}

// Top is the round number at the top of the axis.
func (c chart) Top() int {
	most := 0
	for _, b := range c.Bars {
		most = max(most, b.Calls+b.Refused)
	}
	for unit := 1; ; unit *= 10 {
		for _, times := range []int{2, 3, 4, 6, 8, 10, 15} {
			if times*unit >= most {
				return times * unit
			}
		}
	}
}

// Height is in percent. One refusal among thousands of calls still shows.
func (c chart) Height(count int) float32 {
	if count == 0 {
		return 0
	}
	return max(100*float32(count)/float32(c.Top()), 1.5)
}
