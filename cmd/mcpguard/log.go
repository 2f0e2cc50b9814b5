package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const logDefaultLimit = 50

type logFlags struct {
	server, tool, since, until string
	outcomes                   []string
	limit                      int
	follow, asJSON             bool
}

func (a *app) logCommand() *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show the audit log",
		Example: `  mcpguard log -f
  mcpguard log --server github --tool 'delete_*' --since 7d
  mcpguard log --outcome refused,error --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			filter, err := flags.filter(time.Now())
			if err != nil {
				return err
			}
			reader := &audit.Reader{Dir: a.home.Audit(), Filter: filter}
			if !cmd.Flags().Changed("limit") {
				flags.limit = logDefaultLimit
			}
			if !flags.asJSON || cmd.Flags().Changed("limit") {
				if err := reader.SeekLast(flags.limit); err != nil {
					return err
				}
			}
			return flags.show(cmd, reader)
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.server, "server", "", "only the server with this `name`")
	set.StringVar(&flags.tool, "tool", "", "only tools that match this `glob` (* and ?)")
	set.StringSliceVar(&flags.outcomes, "outcome", nil, "only these `outcomes`: "+logOutcomeNames())
	set.StringVar(&flags.since, "since", "", "from this `time`: 2h, 7d, a date or RFC 3339")
	set.StringVar(&flags.until, "until", "", "up to this `time`; a date includes its day")
	set.IntVarP(&flags.limit, "limit", "n", 0, fmt.Sprintf("only the last `N` records (default %d; all with --json)",
		logDefaultLimit))
	set.BoolVarP(&flags.follow, "follow", "f", false, "go on showing records as they are written")
	set.BoolVar(&flags.asJSON, "json", false, "print one JSON object a line")
	cmd.AddCommand(a.logVerifyCommand())
	return cmd
}

func logOutcomeNames() string {
	var names []string
	for _, outcome := range audit.Outcomes() {
		names = append(names, string(outcome))
	}
	return strings.Join(names, ", ")
}

func (f *logFlags) filter(now time.Time) (filter audit.Filter, err error) {
	filter.Server, filter.Tool = f.server, f.tool
	if f.limit < 0 {
		return filter, misusef("--limit must be 0 or more")
	}
	for _, name := range f.outcomes {
		if !slices.Contains(audit.Outcomes(), audit.Outcome(name)) {
			return filter, misusef("--outcome: %q is not one of %s", name, logOutcomeNames())
		}
		filter.Outcomes = append(filter.Outcomes, audit.Outcome(name))
	}
	if f.since != "" {
		filter.Since, err = audit.ParseTime(f.since, now, false)
		if err != nil {
			return filter, misusef("--since: %w", err)
		}
	}
	if f.until != "" {
		filter.Until, err = audit.ParseTime(f.until, now, true)
		if err != nil {
			return filter, misusef("--until: %w", err)
		}
		if filter.Until.Before(filter.Since) {
			return filter, misusef("--until is before --since; swap them")
		}
	}
	return filter, nil
}

func (f *logFlags) show(cmd *cobra.Command, reader *audit.Reader) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	table := logTable{out: out, style: desktop.StyleFor(cmd.OutOrStdout())}
	emit := table.add
	if f.asJSON {
		emit = func(r audit.Record) error {
			line, err := r.MarshalJSON()
			if err == nil {
				_, err = out.Write(append(line, '\n'))
			}
			return err
		}
	}
	flush := func() error {
		err := errors.Join(table.flush(), out.Flush())
		if reader.Skipped > 0 {
			cmd.PrintErrf("mcpguard: skipped %s; run 'mcpguard log verify'\n",
				textutil.Count(reader.Skipped, "damaged line"))
			reader.Skipped = 0
		}
		return err
	}
	if f.follow {
		return reader.Follow(cmd.Context(), emit, flush)
	}
	err := errors.Join(reader.Read(emit), flush())
	if err == nil && !f.asJSON && f.limit > 0 {
		if table.shown == 0 {
			cmd.PrintErrln("No records.")
		} else if table.shown == f.limit && !cmd.Flags().Changed("limit") {
			cmd.PrintErrf("Showing the last %d records; -n shows more.\n", f.limit)
		}
	}
	return err
}

// logTable aligns rows a batch at a time. Columns only widen, so a followed log stays in line.
type logTable struct {
	out    io.Writer
	style  desktop.Style
	rows   []logRow
	widths logWidths
	shown  int
}

type (
	logRow    [8]string
	logWidths [len(logRow{})]int
)

const logOutcomeColumn = 5

func (t *logTable) add(r audit.Record) error {
	t.shown++
	if t.shown == 1 {
		t.rows = append(t.rows, logRow{"TIME", "SESSION", "CLIENT", "SERVER", "TOOL", "OUTCOME", "TOOK", "DETAIL"})
	}
	parts := []string{r.Event, r.Reason, r.Detail, string(r.Arguments)}
	detail := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
	cell := func(text string) string { return cmp.Or(textutil.Line(text, 40), "-") }
	t.rows = append(t.rows, logRow{
		r.Time.Local().Format(time.DateTime), cell(r.Session), cell(r.Client), cell(r.Server), cell(r.Tool),
		cell(string(r.Outcome)), report.Took(r.Duration.Seconds() * 1000), textutil.Line(detail, 100),
	})
	if len(t.rows) < 1000 {
		return nil
	}
	return t.flush()
}

func (t *logTable) flush() error {
	for _, row := range t.rows {
		for i, cell := range row {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			padding := strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+2)
			line.WriteString(t.paint(i, cell) + padding)
		}
		if _, err := fmt.Fprintln(t.out, strings.TrimRight(line.String(), " ")); err != nil {
			return err
		}
	}
	t.rows = t.rows[:0]
	return nil
}

func (t *logTable) paint(column int, cell string) string {
	if column != logOutcomeColumn {
		return cell
	}
	switch audit.Outcome(cell) {
	case audit.OK, audit.Joined:
		return t.style.Good(cell)
	case audit.Refused, audit.Error:
		return t.style.Bad(cell)
	case audit.Cancelled, audit.AfterCancel, audit.Unknown:
		return t.style.Warn(cell)
	case audit.Sent:
		return t.style.Dim(cell)
	}
	return cell
}

func (a *app) logVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Check that no record was changed or lost",
		Example: "  mcpguard log verify",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := audit.Verify(a.home.Audit())
			if err != nil {
				return err
			}
			return show(cmd, report, !report.OK, func(w io.Writer, style desktop.Style) {
				fmt.Fprint(w, logVerdict(report, style))
			})
		},
	}
	return withJSON(cmd)
}

func logVerdict(report audit.Report, style desktop.Style) string {
	var text strings.Builder
	size := textutil.Count(report.Records, "record") + " in " + textutil.Count(report.Files, "file")
	switch {
	case !report.OK:
		fmt.Fprintf(&text, "%s (%s).\n", style.Bad("The audit log is damaged"), size)
	case report.LastSeq == 0:
		text.WriteString("Nothing has been recorded yet.\n")
	default:
		fmt.Fprintf(&text, "%s: %s.\nLast record: %d, hash %s\n", style.Good("The audit log is intact"), size,
			report.LastSeq, textutil.Escape(report.LastHash))
	}
	for _, p := range report.Problems {
		place := p.File
		if p.Line > 0 {
			place += fmt.Sprintf(":%d", p.Line)
		}
		if p.Seq > 0 {
			place += fmt.Sprintf(": seq %d", p.Seq)
		}
		fmt.Fprintf(&text, "  %s: %s: %s\n", textutil.Escape(place), style.Bad(string(p.Kind)),
			textutil.Escape(p.Detail))
	}
	if report.Expired > 0 && report.OK {
		fmt.Fprintf(&text, "Records up to %d have expired.\n", report.Expired)
	}
	if report.Torn > 0 {
		fmt.Fprintf(&text, "Found %s, from a crash or a write in progress. That is not tampering.\n",
			textutil.Count(report.Torn, "torn line"))
	}
	if !report.OK {
		text.WriteString("New calls are still recorded. Copy the log if you need the evidence: damage expires with " +
			"its file.\n")
	}
	return text.String()
}
