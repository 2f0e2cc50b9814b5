package ui

import (
	"cmp"
	"errors"
	"html/template"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

type activity struct {
	Query   url.Values // the filters, by the names of log's flags
	Servers []string   // to choose from
	Mistake string     // in a filter
	Chart   chart
	Rows    []row        // the newest first; of one agent, in their order
	Flow    *report.Flow // of that agent, if it has read both kinds
	Cut     bool         // older ones match too
	Damaged int
}

type row struct {
	audit.Row
	Labels []string // what it means for a flow
}

func (activity) Outcomes() []audit.Outcome { return audit.Outcomes() }

// Filtered reports whether anything but the time is chosen.
func (a activity) Filtered() bool { return len(a.Query) > len(a.Query["since"])+len(a.Query["until"]) }

// address leads to the activity with these filters.
func address(query url.Values) template.URL {
	return template.URL("#/activity?" + query.Encode()) //nolint:gosec // Encode escapes
}

func filterOf(query url.Values, now time.Time) (f audit.Filter, err error) {
	f = audit.Filter{
		Server: query.Get("server"), Tool: query.Get("tool"), Agent: query.Get("agent"), Folder: query.Get("folder"),
		Session: query.Get("session"),
	}
	if outcome := query.Get("outcome"); outcome != "" {
		f.Outcomes = []audit.Outcome{audit.Outcome(outcome)}
	}
	if rest, inHome := strings.CutPrefix(f.Folder, "~"); inHome {
		home, _ := os.UserHomeDir()
		f.Folder = home + rest
	}
	if f.Folder != "" && !filepath.IsAbs(f.Folder) {
		return f, errors.New("give the folder's whole path, or begin it with ~")
	}
	if query.Has("until") {
		if f.Until, err = audit.ParseTime(query.Get("until"), now, true); err != nil {
			return f, err
		}
	}
	f.Since = cmp.Or(f.Until, now).Add(-24 * time.Hour)
	if query.Has("since") {
		f.Since, err = audit.ParseTime(query.Get("since"), now, false)
	}
	if err == nil && f.Since.After(cmp.Or(f.Until, now)) {
		err = errors.New("that time ends before it begins; choose an earlier start")
	}
	return f, err
}

// activity charts and lists the same calls.
func (p *page) activity(query url.Values, status *report.Status) (activity, error) {
	a, now := activity{Query: query, Servers: []string{status.Builtin, query.Get("server")}}, time.Now()
	for _, s := range status.Servers {
		a.Servers = append(a.Servers, s.Name)
	}
	slices.Sort(a.Servers)
	a.Servers = slices.Compact(a.Servers)
	filter, err := filterOf(query, now)
	if err != nil {
		a.Mistake = err.Error()
		return a, nil //nolint:nilerr // it is the user's, and is shown beside the filters
	}
	a.Chart = newChart(filter.Since, cmp.Or(filter.Until, now))
	all := audit.Reader{Dir: p.home.Audit(), Filter: filter, Brief: true}
	chartErr := all.Rows(func(row *audit.Row) bool {
		a.Chart.add(&row.Record)
		return true
	})
	newest := audit.Reader{Dir: p.home.Audit(), Filter: filter}
	rows, cut, err := newest.LastRows(limits.PageRecords)
	a.Cut, a.Damaged = cut, all.Skipped
	for _, each := range rows {
		a.Rows = append(a.Rows, row{each, labels(status, &each)})
	}
	if filter.Agent == "" {
		slices.Reverse(a.Rows)
	}
	for _, flow := range status.Flows {
		if flow.Agent == filter.Agent && flow.Exposed() {
			a.Flow = &flow
		}
	}
	return a, cmp.Or(err, chartErr)
}

// labels has those that a call's tool has now, and what the log has noted of that very call.
func labels(status *report.Status, r *audit.Row) (all []string) {
	for _, d := range status.Decisions(r.Server, r.Tool) {
		all = append(all, d.Labels...)
	}
	if !r.IsCall() {
		return nil
	} else if r.Outcome == audit.Refused { // it has read nothing
		all = slices.DeleteFunc(all, func(label string) bool { return label != "outbound" })
	}
	for _, note := range r.Notes {
		switch note.Event {
		case "hidden_text", "suspect":
			all = append(all, "untrusted")
		case "flow":
			all = append(all, "flow")
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
