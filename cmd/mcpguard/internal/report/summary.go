package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Summary is a stretch of the log, counted. Each list has the most frequent first.
type Summary struct {
	Since    time.Time             `json:"since,omitzero"`
	Until    time.Time             `json:"until,omitzero"`
	Calls    int                   `json:"calls"`
	Outcomes map[audit.Outcome]int `json:"outcomes"`
	Agents   []Tally               `json:"agents"`
	Tools    []Tally               `json:"tools"`
	Refused  []Tally               `json:"refused"`
	Failed   []Tally               `json:"failed"`
	Events   []Tally               `json:"events"`
	Damaged  int                   `json:"damaged"`
}

// Tally counts the rows that have a Subject in common.
type Tally struct {
	Subject
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
	Why   string    `json:"why,omitempty"` // of the latest
}

// Subject has the fields that its list goes by. It has none for the rest, past limits.SummaryKinds.
type Subject struct {
	Client string `json:"client,omitempty"`
	Folder string `json:"folder,omitempty"`
	Server string `json:"server,omitempty"`
	Tool   string `json:"tool,omitempty"`
	Reason string `json:"reason,omitempty"`
	Event  string `json:"event,omitempty"`
}

type tallies map[Subject]*Tally

// add must be given the latest first.
func (t tallies) add(about Subject, at time.Time, why string) {
	tally := t[about]
	if tally == nil && len(t) >= limits.SummaryKinds {
		about, why, tally = Subject{}, "", t[Subject{}]
	}
	if tally == nil {
		tally = &Tally{Subject: about, Last: at, Why: why}
		t[about] = tally
	}
	tally.Count++
}

func (t tallies) sorted() []Tally {
	all := []Tally{}
	for tally := range maps.Values(t) {
		all = append(all, *tally)
	}
	slices.SortFunc(all, func(a, b Tally) int { return cmp.Or(cmp.Compare(b.Count, a.Count), b.Last.Compare(a.Last)) })
	return all
}

// Summarize reads the log once. It writes nothing and needs no daemon.
func Summarize(h home.Dir, filter audit.Filter) (*Summary, error) {
	s := &Summary{Since: filter.Since, Until: filter.Until, Outcomes: map[audit.Outcome]int{}}
	agents, tools, refusals, failures, events := tallies{}, tallies{}, tallies{}, tallies{}, tallies{}
	reader := audit.Reader{Dir: h.Audit(), Filter: filter, Brief: true}
	err := reader.Rows(func(row *audit.Row) bool {
		for _, note := range row.Notes {
			events.add(Subject{Event: note.Event}, note.Time, "")
		}
		if !row.IsCall() {
			if len(row.Notes) == 0 {
				events.add(Subject{Event: row.Event}, row.Time, "")
			}
			return true
		}
		s.Calls++
		s.Outcomes[row.Outcome]++
		agents.add(Subject{Client: cmp.Or(row.Client, row.Agent), Folder: row.Folder}, row.Time, "")
		tools.add(Subject{Server: row.Server, Tool: row.Tool}, row.Time, "")
		about := Subject{Server: row.Server, Tool: row.Tool, Reason: row.Reason}
		switch row.Outcome {
		case audit.Refused:
			refusals.add(about, row.Time, row.Why)
		case audit.Error, audit.Unknown:
			failures.add(about, row.Time, row.Why)
		}
		return true
	})
	s.Agents, s.Tools, s.Events = agents.sorted(), tools.sorted(), events.sorted()
	s.Refused, s.Failed, s.Damaged = refusals.sorted(), failures.sorted(), reader.Skipped
	return s, err
}

// Print writes at most 36 lines, however much happened.
func (s *Summary) Print(w io.Writer, style desktop.Style) {
	line := textutil.Count(s.Calls, "call")
	for _, outcome := range audit.Outcomes() {
		if count := s.Outcomes[outcome]; count > 0 {
			line += fmt.Sprintf(", %d %s", count, strings.Replace(string(outcome), "sent", "with no end", 1))
		}
	}
	fmt.Fprintf(w, "%s: %s\n", style.Bold(s.period()), line)
	printTallies(w, style.Bold("Who, and where"), s.Agents, 4)
	printTallies(w, style.Bold("Tools"), s.Tools, 6)
	printTallies(w, style.Bad("Refused"), s.Refused, 4)
	printTallies(w, style.Warn("Failed"), s.Failed, 4)
	if len(s.Events) > 0 {
		var words []string
		for _, event := range s.Events {
			words = append(words, fmt.Sprintf("%d %s", event.Count, textutil.Line(event.Event, 24)))
		}
		fmt.Fprintf(w, "\n%s: %s\n", style.Bold("Events"), strings.Join(words, ", "))
	}
	if s.Damaged > 0 {
		fmt.Fprintf(w, "\nSkipped %s; run `mcpguard log verify`.\n", textutil.Count(s.Damaged, "damaged line"))
	}
}

func (s *Summary) period() string {
	const day, minute = "Monday 2006-01-02", "2006-01-02 15:04"
	since, until := s.Since.Local(), s.Until.Local()
	switch {
	case s.Until.IsZero():
		return "Since " + since.Format(minute)
	case s.Since.IsZero():
		return "Until " + until.Format(minute)
	case since.Format(time.TimeOnly) == "00:00:00" && since.AddDate(0, 0, 1).Equal(until):
		return since.Format(day)
	}
	return since.Format(minute) + " to " + until.Format(minute)
}

func printTallies(w io.Writer, title string, all []Tally, most int) {
	if len(all) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s\n", title)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, t := range all[:min(len(all), most)] {
		cells := []string{textutil.Line(t.Client+t.Server, 24), textutil.Line(shortFolder(t.Folder)+t.Tool, 32)}
		if why := cmp.Or(t.Why, t.Reason); why != "" {
			cells = append(cells, textutil.Line(why, 90))
		}
		fmt.Fprintf(table, "%7d  %s\n", t.Count, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // the caller's writer keeps the error
	if len(all) > most {
		fmt.Fprintf(w, "         and %d more, in --json\n", len(all)-most)
	}
}
