package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

func (a *app) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove a server from the config",
		Example: "  mcpguard remove github",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.home.Create(); err != nil {
				return err
			}
			if err := config.RemoveServer(cmd.Context(), a.home.Config(), args[0]); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. Take it out of your editor too. Secrets are kept: see `mcpguard secret list`.\n", args[0])
			if _, err := a.enforceEdit(cmd.Context()); err != nil {
				return err
			}
			return control.RetireTokens(cmd.Context(), a.home, args[0])
		},
	}
}
