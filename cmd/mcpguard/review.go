package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
)

func (a *app) reviewCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "review [SERVER]",
		Short:   "Show the calls and the changed tools that wait for you",
		Example: "  mcpguard review\n  mcpguard review github --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var server string
			if len(args) == 1 {
				server = args[0]
			}
			report, err := review.Gather(cmd.Context(), a.home, server)
			if err != nil {
				return err
			}
			if out := cmd.OutOrStdout(); asJSON {
				err = printJSON(out, report)
			} else {
				report.Print(out, desktop.StyleFor(out))
			}
			if err == nil {
				err = report.Shown(cmd.Context(), a.home)
			}
			if err == nil && len(report.Problems) > 0 {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
