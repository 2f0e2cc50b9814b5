package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/vault/logins"
)

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "logout SERVER",
		Short:   "End a login now, and revoke it at its issuer",
		Example: "  mcpguard logout tracker",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return logins.Logout(cmd.Context(), a.home, args[0], os.Environ(), cmd.OutOrStdout())
		},
	}
}
