package main

import (
	"cmp"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
)

func (a *app) toolsCommand() *cobra.Command {
	var unused, hide, asJSON bool
	cmd := &cobra.Command{
		Use:     "tools [SERVER]",
		Short:   "Show each tool's use and context cost",
		Example: "  mcpguard tools\n  mcpguard tools github --unused\n  mcpguard tools --unused --hide",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if hide && !unused {
				return misusef("--hide needs --unused")
			}
			report, err := report.GatherUsage(a.home, cmp.Or(args...))
			if err != nil {
				return err
			}
			var shown interface{ Text() string } = report
			if unused {
				rest := report.Unused(time.Now())
				if shown = rest; hide {
					if err := rest.Write(cmd.Context(), a.home); err != nil {
						return err
					}
				}
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), shown)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), shown.Text())
			return err
		},
	}
	cmd.Flags().BoolVar(&unused, "unused", false, "only the tools that were never called")
	cmd.Flags().BoolVar(&hide, "hide", false, "with --unused, add them to hide in the config")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
