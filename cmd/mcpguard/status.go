package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show what needs you, the servers and their sessions",
		Example: "  mcpguard status\n  mcpguard status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			report, out := report.GatherStatus(cmd.Context(), a.home), cmd.OutOrStdout()
			if asJSON {
				err = printJSON(out, report)
			} else {
				report.Print(out, desktop.StyleFor(out))
			}
			if err == nil && report.Unreadable {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
