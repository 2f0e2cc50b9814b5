package ui

import (
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
)

// chart counts calls and refusals in equal stretches of time.
type chart struct {
	Bars           []bar
	Labels         []label
	Calls, Refused int
	Per            string // what one bar covers
	step           time.Duration
}

type label struct {
	At   float32 // percent
	Text string
}

type bar struct {
	Start          time.Time
	Calls, Refused int
}

// steps are the stretches that a bar may cover, each with how many of them a label does.
var steps = []struct {
	length time.Duration
	words  string
	label  int
}{
	{time.Minute, "a minute", 15}, {10 * time.Minute, "10 minutes", 18}, {30 * time.Minute, "30 minutes", 12},
	{3 * time.Hour, "3 hours", 16}, {24 * time.Hour, "a day", 15},
}

const mostBars = 62

// newChart has bars up to the one that until is in. If they do not reach back to since, the first takes what is older.
func newChart(since, until time.Time) chart {
	step := steps[0]
	for _, step = range steps {
		if until.Sub(since) <= (mostBars-2)*step.length {
			break
		}
	}
	end := until.Truncate(step.length)
	bars := min(int(end.Sub(since.Truncate(step.length))/step.length)+1, mostBars)
	c, format := chart{Bars: make([]bar, bars), Per: step.words, step: step.length}, "15:04"
	if step.length > time.Hour {
		format = "Jan 2"
	}
	for i := range c.Bars {
		c.Bars[i].Start = end.Add(time.Duration(i+1-bars) * step.length)
		if i%step.label == 0 && (i == 0 || bars-i > step.label/2) {
			c.Labels = append(c.Labels, label{100 * float32(i) / float32(bars), c.Bars[i].Start.Local().Format(format)})
		}
	}
	return c
}

func (c *chart) add(row *audit.Record) {
	b := &c.Bars[min(max(int(row.Time.Sub(c.Bars[0].Start)/c.step), 0), len(c.Bars)-1)]
	switch {
	case row.Outcome == audit.Refused:
		b.Refused, c.Refused = b.Refused+1, c.Refused+1
	case row.Outcome == audit.Sent, row.Duration > 0 && row.Outcome != audit.Joined: // it was sent, and has ended
		b.Calls, c.Calls = b.Calls+1, c.Calls+1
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
