package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (a *app) denyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "deny ID",
		Short:   "Refuse a waiting call, or end a grant",
		Example: "  mcpguard deny call-k3x7qa",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := review.Deny(cmd.Context(), a.home, args[0]); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Denied %s.\n", textutil.Escape(args[0]))
			return nil
		},
	}
}
