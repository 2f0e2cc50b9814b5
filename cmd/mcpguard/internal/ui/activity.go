package ui

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

type activity struct {
	Server, Tool, Outcome, Range string
	Chart                        chart
	Rows                         []audit.Record // newest first
	Cut                          bool           // older ones match too
	Damaged                      int
}

func (activity) Outcomes() []audit.Outcome { return audit.Outcomes() }

// activity charts the calls of the chosen server and tool, and lists those with the chosen outcome.
func (p *page) activity(query url.Values) (activity, error) {
	a := activity{
		Server: query.Get("server"), Tool: query.Get("tool"), Outcome: query.Get("outcome"), Range: query.Get("range"),
	}
	a.Chart = newChart(a.Range, time.Now())
	filter := audit.Filter{Server: a.Server, Tool: a.Tool, Since: a.Chart.Bars[0].Start}
	if a.Tool != "" && !strings.ContainsAny(a.Tool, "*?") {
		filter.Tool = "*" + a.Tool + "*"
	}
	all := audit.Reader{Dir: p.home.Audit(), Filter: filter, Brief: true}
	chartErr := all.Read(func(record audit.Record) error {
		a.Chart.add(&record)
		return nil
	})
	a.Damaged = all.Skipped

	if a.Outcome != "" {
		filter.Outcomes = []audit.Outcome{audit.Outcome(a.Outcome)}
	}
	newest := audit.Reader{Dir: p.home.Audit(), Filter: filter}
	err := newest.SeekLast(limits.PageRecords)
	if err == nil {
		err = newest.Read(func(record audit.Record) error {
			a.Rows = append(a.Rows, record)
			return nil
		})
	}
	a.Cut, a.Rows = len(a.Rows) >= limits.PageRecords, fold(a.Rows)
	slices.Reverse(a.Rows)
	if err == nil {
		err = chartErr
	}
	return a, err
}

// fold makes one row of a call: its sent record, with the outcome that came later.
func fold(records []audit.Record) (rows []audit.Record) {
	type id struct {
		session string
		call    uint64
	}
	sent := map[id]int{}
	for _, record := range records {
		key := id{record.Session, record.Call}
		if at, found := sent[key]; found && record.Outcome != audit.Sent && record.Outcome != "" {
			rows[at].Outcome, rows[at].Reason, rows[at].Duration = record.Outcome, record.Reason, record.Duration
			continue
		}
		if record.Outcome == audit.Sent && record.Call != 0 {
			sent[key] = len(rows)
		}
		rows = append(rows, record)
	}
	return rows
}

// call is one row of the log, and the records that it was made of.
type call struct {
	audit.Record
	Steps []audit.Record
}

var errNoRecord = errors.New("the log has no such record; it may have expired")

// call finds a record by its time, which spares reading the other days, and then the rest of its call.
func (p *page) call(query url.Values) (c call, err error) {
	read := func(filter audit.Filter, wanted func(audit.Record) bool) (found []audit.Record) {
		reader := audit.Reader{Dir: p.home.Audit(), Filter: filter}
		err = reader.Read(func(record audit.Record) error {
			if wanted(record) {
				found = append(found, record)
			}
			return nil
		})
		return found
	}
	second, _ := strconv.ParseInt(query.Get("at"), 10, 64)
	at := time.Unix(second, 0)
	c.Steps = read(audit.Filter{Since: at, Until: at.Add(time.Second)}, func(r audit.Record) bool {
		return strconv.FormatUint(r.Seq, 10) == query.Get("seq")
	})
	if len(c.Steps) == 0 {
		return c, errors.Join(err, errNoRecord)
	}
	c.Record = c.Steps[0]
	if c.Call != 0 {
		around := audit.Filter{Server: c.Server, Tool: c.Tool, Since: at.AddDate(0, 0, -1), Until: at.AddDate(0, 0, 1)}
		if steps := read(around, func(r audit.Record) bool { return r.Session == c.Session && r.Call == c.Call }); len(
			steps) > 0 {
			c.Record, c.Steps = fold(steps)[0], steps
		}
	}
	return c, err
}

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
		c.Bars[i].Start = now.Truncate(step).Add(time.Duration(i+1-bars) * step)
		if i%(bars/labels) == 0 {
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
