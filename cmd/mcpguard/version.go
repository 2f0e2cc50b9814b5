package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func versionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  mcpguard version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return printJSON(cmd.OutOrStdout(), map[string]string{"version": proc.Version()})
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "mcpguard", proc.Version())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
