package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const logDefaultLimit = 50

type logFlags struct {
	audit.Filter
	since, until   string
	outcomes       []string
	limit          int
	follow, asJSON bool
}

func (a *app) logCommand() *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:   "log [DAY]",
		Short: "Show the audit log",
		Example: `  mcpguard log -f
  mcpguard log yesterday --folder .
  mcpguard log --server github --tool 'delete_*' --since monday
  mcpguard log --outcome refused,error --json`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, day []string) error {
			filter, err := flags.filter(strings.Join(day, " "), time.Now())
			if err != nil {
				return err
			}
			reader := &audit.Reader{Dir: a.home.Audit(), Filter: filter}
			if flags.asJSON {
				return flags.showRecords(cmd, reader)
			}
			return flags.showRows(cmd, reader)
		},
	}
	flags.addFilters(cmd)
	set := cmd.Flags()
	set.StringSliceVar(&flags.outcomes, "outcome", nil, "only these `outcomes`: "+logOutcomeNames())
	set.IntVarP(&flags.limit, "limit", "n", 0, fmt.Sprintf("only the last `N` (default %d; all with --json)",
		logDefaultLimit))
	set.BoolVarP(&flags.follow, "follow", "f", false, "go on showing calls as they end")
	set.BoolVar(&flags.asJSON, "json", false, "print the records, one JSON object a line")
	cmd.AddCommand(a.logSummaryCommand(), a.logVerifyCommand())
	return cmd
}

func (f *logFlags) addFilters(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.Server, "server", "", "only the server with this `name`")
	set.StringVar(&f.Tool, "tool", "", "only tools that match this `glob` (* and ?)")
	set.StringVar(&f.Agent, "agent", "", "only the agent or client whose `name` begins so")
	set.StringVar(&f.Folder, "folder", "", "only sessions in this `folder`, or under it")
	set.StringVar(&f.Session, "session", "", "only the session with this `id`")
	set.StringVar(&f.since, "since", "", "from this `time`: 2h, 7d, yesterday, monday, 14:00, a date")
	set.StringVar(&f.until, "until", "", "up to this `time`; a day is included")
}

func (a *app) logSummaryCommand() *cobra.Command {
	var flags logFlags
	cmd := &cobra.Command{
		Use:     "summary [DAY]",
		Short:   "Show a day on one screen",
		Example: "  mcpguard log summary\n  mcpguard log summary yesterday --folder .",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, day []string) error {
			if len(day) == 0 && flags.since == "" && flags.until == "" {
				day = []string{"today"}
			}
			filter, err := flags.filter(strings.Join(day, " "), time.Now())
			if err != nil {
				return err
			}
			summary, err := report.Summarize(a.home, filter)
			if err != nil {
				return err
			}
			return show(cmd, summary, false, summary.Print)
		},
	}
	flags.addFilters(cmd)
	return withJSON(cmd)
}

func logOutcomeNames() string {
	var names []string
	for _, outcome := range audit.Outcomes() {
		names = append(names, string(outcome))
	}
	return strings.Join(names, ", ")
}

func (f *logFlags) filter(day string, now time.Time) (filter audit.Filter, err error) {
	filter = f.Filter
	if f.Folder != "" {
		if filter.Folder, err = filepath.Abs(f.Folder); err != nil {
			return filter, err
		}
	}
	if day != "" {
		if f.since != "" || f.until != "" {
			return filter, misusef("give a day, or --since and --until, not both; put a time of several words in quotes")
		}
		if filter.Since, filter.Until, err = audit.ParseDay(day, now); err != nil {
			return filter, misusef("%w; `mcpguard log --help` lists the commands", err)
		}
	}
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

func (f *logFlags) showRecords(cmd *cobra.Command, reader *audit.Reader) error {
	out := bufio.NewWriter(cmd.OutOrStdout())
	emit := func(r audit.Record) error {
		line, err := r.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		return err
	}
	flush := func() error { return reportDamage(cmd, reader, out.Flush()) }
	switch limited := cmd.Flags().Changed("limit"); {
	case !f.follow && limited:
		return errors.Join(reader.ReadLast(f.limit, emit), flush())
	case !f.follow:
		return errors.Join(reader.Read(emit), flush())
	case limited:
		if err := reader.SeekLast(f.limit); err != nil {
			return err
		}
	}
	return reader.Follow(cmd.Context(), emit, flush)
}

func (f *logFlags) showRows(cmd *cobra.Command, reader *audit.Reader) error {
	limited := cmd.Flags().Changed("limit")
	if !limited {
		f.limit = logDefaultLimit
	}
	rows, more, err := reader.LastRows(f.limit)
	table := report.NewLogTable(cmd.OutOrStdout())
	for i := range rows {
		table.Add(&rows[i])
	}
	flush := func() error { return reportDamage(cmd, reader, table.Flush()) }
	switch err = errors.Join(err, flush()); {
	case err != nil:
	case f.follow:
		return reader.FollowRows(cmd.Context(), rows, table.Add, flush)
	case len(rows) == 0 && f.limit > 0:
		cmd.PrintErrln("No records.")
	case more && !limited:
		cmd.PrintErrf("Showing the last %d rows; -n shows more.\n", f.limit)
	}
	return err
}

func reportDamage(cmd *cobra.Command, reader *audit.Reader, err error) error {
	if reader.Skipped > 0 {
		cmd.PrintErrf("mcpguard: skipped %s; run 'mcpguard log verify'\n",
			textutil.Count(reader.Skipped, "damaged line"))
		reader.Skipped = 0
	}
	return err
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
