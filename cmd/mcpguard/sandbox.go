package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/confine/suggest"
)

func (a *app) sandboxCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "suggest NAME",
		Short:   "Print a sandbox block to start from, and change nothing",
		Example: "  mcpguard sandbox suggest github\n  mcpguard sandbox suggest github --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			draft, err := suggest.Run(a.home, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), draft)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), draft.TOML())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("sandbox", "Confine a server's files, network and secrets", cmd)
}
