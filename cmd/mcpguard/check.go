package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
)

func (a *app) checkCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "check [SERVER...] [-- ARG...]",
		Short:   "Start the servers in mcpguard.lock, and fail if they differ from it",
		Example: "  mcpguard check\n  mcpguard check github --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			names, here, err := a.serversHere(cmd, args)
			if err != nil {
				return err
			}
			report, err := review.Check(cmd.Context(), a.home, *here, names)
			if err != nil {
				return err
			}
			if out := cmd.OutOrStdout(); asJSON {
				err = printJSON(out, report)
			} else {
				report.Print(out, desktop.StyleFor(out))
			}
			if err == nil && !report.OK {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
