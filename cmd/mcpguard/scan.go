package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/scan"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
)

func (a *app) scanCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "scan",
		Short:   "Report exposed secrets and servers, and change nothing",
		Example: "  mcpguard scan\n  mcpguard scan --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			place, err := editors.Here()
			if err != nil {
				return err
			}
			report, out := scan.Run(place, a.home.Config()), cmd.OutOrStdout()
			if asJSON {
				err = printJSON(out, report)
			} else {
				report.Print(out, desktop.StyleFor(out))
			}
			if err == nil && len(report.Findings) > 0 {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
