package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/revoked"
	"github.com/mcpguard/mcpguard/internal/termtext"
)

func (a *app) restoreCommand() *cobra.Command {
	var yes bool
	cmd := accessCommand(&cobra.Command{
		Use:     "restore (SERVER [TOOL] | --all)",
		Short:   "Give back what was revoked",
		Example: "  mcpguard restore github delete_repo\n  mcpguard restore --all",
	}, "lift the emergency stop or, if it is not on, every revocation", func(cmd *cobra.Command, access revoked.Access) error {
		name := termtext.Escape(access.String())
		if agreed, err := confirm(cmd, "Give back "+name+"?", yes); !agreed {
			return err
		}
		if _, err := control.Call(cmd.Context(), a.home, control.Request{Op: control.OpRestore, Access: access}); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Restored.")
		left, err := revoked.Load(a.home)
		for _, other := range left {
			fmt.Fprintf(cmd.OutOrStdout(), "Still revoked: %s\n", termtext.Escape(other.String()))
		}
		return err
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}
