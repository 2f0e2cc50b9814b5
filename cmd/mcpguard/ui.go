package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/ui"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func (a *app) uiCommand() *cobra.Command {
	var onlyPrint, serve bool
	cmd := &cobra.Command{
		Use:     "ui",
		Short:   "See what the agents are doing, and decide, in your browser",
		Example: "  mcpguard ui\n  mcpguard ui --print",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if serve {
				survivePipes()
				if err := proc.Harden(); err != nil {
					return err
				}
				return ui.Serve(cmd.Context(), a.home, cmd.ErrOrStderr())
			}
			link, err := ui.Start(cmd.Context(), a.home)
			if err != nil {
				return err
			}
			if !onlyPrint {
				opened, err := desktop.BrowseSecret(link, a.home.State("ui"), os.Environ())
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
			fmt.Fprintln(cmd.OutOrStdout(), link)
			return nil
		},
	}
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the link, and open no browser")
	cmd.Flags().BoolVar(&serve, "serve", false, "be the page's process")
	_ = cmd.Flags().MarkHidden("serve")
	return cmd
}
