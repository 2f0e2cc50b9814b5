package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (a *app) restoreCommand() *cobra.Command {
	var yes bool
	cmd := accessCommand(&cobra.Command{
		Use:     "restore (SERVER [TOOL] | --all)",
		Short:   "Give back what was revoked",
		Example: "  mcpguard restore github delete_repo\n  mcpguard restore --all",
	}, "lift the emergency stop or, if it is not on, every revocation", func(cmd *cobra.Command, access ledger.Access) error {
		name := textutil.Escape(access.String())
		if agreed, err := confirm(cmd, "Give back "+name+"?", yes); !agreed {
			return err
		}
		if _, err := control.Call(cmd.Context(), a.home, control.Request{Op: control.OpRestore, Access: access}); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Restored.")
		left, err := ledger.LoadRevoked(a.home)
		for _, other := range left {
			fmt.Fprintf(cmd.OutOrStdout(), "Still revoked: %s\n", textutil.Escape(other.String()))
		}
		return err
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}
