package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (a *app) rulesCommand() *cobra.Command {
	var asJSON bool
	test := &cobra.Command{
		Use:     "test [SERVER]",
		Short:   "Show which logged calls the config would now refuse or ask about",
		Example: "  mcpguard rules test\n  mcpguard rules test github --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := report.RunReplay(a.home, cmp.Or(args...))
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if asJSON {
				return printJSON(out, report)
			}
			_, err = io.WriteString(out, replayText(report, desktop.StyleFor(out)))
			return err
		},
	}
	test.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("rules", "Try the config's rules on past calls", test)
}

func replayText(replay *report.Replay, style desktop.Style) string {
	var text strings.Builder
	section := func(title string, groups []report.Group) {
		if len(groups) == 0 {
			return
		}
		text.WriteString(title + "\n")
		for _, g := range groups {
			fmt.Fprintf(&text, "  %s %s: %s", textutil.Line(g.Server, 64), textutil.Line(g.Tool, 64), textutil.Count(g.Calls, "call"))
			if g.WasRefused > 0 {
				fmt.Fprintf(&text, ", %d refused at the time", g.WasRefused)
			}
			fmt.Fprintf(&text, "\n    %s\n", style.Dim(textutil.Escape(g.Why)))
		}
		text.WriteString("\n")
	}
	section(style.Bad("Would be refused"), replay.Refused)
	section(style.Warn("Would ask"), replay.Asked)
	section(style.Bold("Too little in the log to judge"), replay.Unknown)
	if replay.Calls == 0 {
		text.WriteString("The audit log has no calls to replay.\n")
	} else {
		fmt.Fprintf(&text, "%d of %s would be allowed.\n", replay.Allowed, textutil.Count(replay.Calls, "call"))
	}
	if replay.Damaged > 0 {
		fmt.Fprintf(&text, "Skipped %s; run `mcpguard log verify`.\n", textutil.Count(replay.Damaged, "damaged line"))
	}
	return text.String()
}
