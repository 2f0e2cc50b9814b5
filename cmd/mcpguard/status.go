package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/browser"
	"github.com/mcpguard/mcpguard/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show what needs you, the servers and their sessions",
		Example: "  mcpguard status\n  mcpguard status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			report, out := status.Gather(cmd.Context(), a.home), cmd.OutOrStdout()
			if asJSON {
				err = printJSON(out, report)
			} else {
				report.Print(out, browser.StyleFor(out))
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
