package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/browser"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
)

func (a *app) uiCommand() *cobra.Command {
	var onlyPrint bool
	cmd := &cobra.Command{
		Use:     "ui",
		Short:   "See what the agents are doing, and decide, in your browser",
		Example: "  mcpguard ui\n  mcpguard ui --print",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reply, err := control.Call(cmd.Context(), a.home, control.Request{Op: control.OpUILink})
			if err != nil {
				return err
			}
			if !onlyPrint {
				opened, err := browser.OpenSecret(reply.Link, a.home.State("ui"), os.Environ())
				if err != nil {
					return err
				}
				if opened {
					fmt.Fprintln(cmd.OutOrStdout(), "Opening the page in your browser. If it does not appear: mcpguard ui --print")
					return nil
				}
				cmd.PrintErr("No browser was found. ")
			}
			cmd.PrintErrf("Paste this into a browser on this machine. It works once, within %.0f minutes.\n", limits.PageLink.Minutes())
			fmt.Fprintln(cmd.OutOrStdout(), reply.Link)
			return nil
		},
	}
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the link, and open no browser")
	return cmd
}
