package audit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func told(rows ...Row) string {
	var words []string
	for _, row := range rows {
		words = append(words, fmt.Sprintf("%s%s:%s%s%s", row.Tool, row.Arguments, row.Outcome, row.Why, strings.Repeat("+", len(row.Notes))))
	}
	return strings.Join(words, " ")
}

func TestRows(t *testing.T) {
	f, project := newFixture(t, 0), t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(project, link))
	a := Record{Session: "aaaa", Agent: "claude-12-f", Client: "claude-code", Folder: filepath.Join(project, "sub")}
	b := Record{Session: "bbbb", Agent: "code-123-f", Client: "Visual Studio Code", Folder: project + "2"}
	write := func(r Record, call uint64, tool string, outcome Outcome, took int, why string) {
		r.Call, r.Tool, r.Outcome, r.Duration, r.Why = call, tool, outcome, time.Duration(took)*time.Millisecond, why
		if took == 0 && outcome != "" {
			r.Arguments = []byte("{}")
		}
		must(t, f.Append(r))
	}
	write(a, 1, "slow", Sent, 0, "")
	write(b, 1, "read", Sent, 0, "")
	write(b, 1, "read", "", 0, "")
	write(b, 1, "read", OK, 1, "")
	write(b, 2, "lost", Sent, 0, "")
	write(b, 2, "rm", Refused, 0, "!rule") // another daemon, counting afresh
	write(a, 2, "late", Sent, 0, "")
	write(a, 2, "late", Unknown, 5, "!timeout")
	write(a, 2, "late", AfterCancel, 6, "")
	next := f.clock.Add(time.Second)
	f.clock = f.clock.Add(day)
	write(a, 1, "slow", Error, 9, "!404")
	const ofA, ofB = "slow{}:error!404 late{}:after_cancel!timeout", "read{}:ok+ lost{}:sent rm{}:refused!rule"
	for _, c := range []struct {
		filter Filter
		count  int
		want   string
	}{
		{Filter{}, 9, "slow{}:error!404 " + ofB + " late{}:after_cancel!timeout"},
		{Filter{}, 2, "rm{}:refused!rule late{}:after_cancel!timeout"},
		{Filter{Outcomes: []Outcome{Error, Sent}}, 9, "slow{}:error!404 lost{}:sent"},
		{Filter{Agent: "claude", Until: next}, 9, ofA}, {Filter{Since: next}, 9, ""},
		{Filter{Agent: "visual studio"}, 9, ofB}, {Filter{Agent: "code-12"}, 9, ""}, {Filter{Session: "bb"}, 9, ofB},
		{Filter{Folder: project}, 9, ofA}, {Filter{Folder: link}, 9, ofA}, {Filter{Folder: b.Folder}, 9, ofB},
	} {
		rows, _, err := (&Reader{Dir: f.dir, Filter: c.filter}).LastRows(c.count)
		if got := told(rows...); err != nil || got != c.want {
			t.Errorf("%+v: %s, %v; want %s", c.filter, got, err, c.want)
		}
	}

	reader := &Reader{Dir: f.dir}
	write(a, 3, "open", Sent, 0, "")
	rows, _, err := reader.LastRows(1)
	must(t, err)
	write(a, 4, "new", Sent, 0, "")
	write(a, 4, "new", OK, 1, "")
	write(a, 3, "open", Error, 2, "!500")
	ctx, stop := context.WithCancel(t.Context())
	stop()
	must(t, reader.FollowRows(ctx, rows, func(row *Row) { rows = append(rows, *row) }, func() error { return nil }))
	if got := told(rows...); got != "open{}:sent new{}:ok open{}:error!500" {
		t.Error(got)
	}
}

func TestNamesOnlyKeepsNoWhy(t *testing.T) {
	f := newFixture(t, 0)
	f.namesOnly.Store(true)
	must(t, f.Append(Record{Tool: "rm", Outcome: Refused, Why: "!private"}))
	if rows, _, err := (&Reader{Dir: f.dir}).LastRows(1); err != nil || told(rows...) != "rm:refused" {
		t.Error(told(rows...), err)
	}
}
