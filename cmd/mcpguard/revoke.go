package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// accessCommand is a command that takes SERVER [TOOL], or --all.
func accessCommand(cmd *cobra.Command, allUsage string, run func(*cobra.Command, ledger.Access) error) *cobra.Command {
	var access ledger.Access
	cmd.Args = cobra.MaximumNArgs(2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names := append(args[:len(args):len(args)], "", "")
		if access.Server, access.Tool = names[0], names[1]; !access.Valid() || len(args) == 2 && access.Tool == "" {
			return misusef("give a server, a server and one of its tools, or --all")
		}
		return run(cmd, access)
	}
	cmd.Flags().BoolVar(&access.All, "all", false, allUsage)
	return cmd
}

func (a *app) revokeCommand() *cobra.Command {
	return accessCommand(&cobra.Command{
		Use:     "revoke (SERVER [TOOL] | --all)",
		Short:   "Take a server or a tool away from every session, at once",
		Example: "  mcpguard revoke github delete_repo\n  mcpguard revoke --all",
	}, "the emergency stop: every server", func(cmd *cobra.Command, access ledger.Access) error {
		if err := a.revoke(cmd.Context(), access); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s. To give it back: %s\n", textutil.Escape(access.String()), textutil.Escape(access.RestoreCommand()))
		if access.Tool != "" && !report.KnowsTool(a.home, access.Server, access.Tool) {
			fmt.Fprintln(cmd.ErrOrStderr(), "Note: the server has listed no tool of exactly that name. Check the spelling; patterns do not work here.")
		}
		return nil
	})
}

func (a *app) revoke(ctx context.Context, access ledger.Access) error {
	if access.All {
		return control.Halt(ctx, a.home)
	}
	// A misspelt name would revoke nothing, while the user believes that it did.
	if cfg, _ := config.InForce(a.home); cfg.Servers[access.Server] == nil {
		return fmt.Errorf("there is no server named %q, so nothing was revoked; `mcpguard status` lists them", access.Server)
	}
	_, err := control.Call(ctx, a.home, control.Request{Op: control.OpRevoke, Access: access})
	return err
}
