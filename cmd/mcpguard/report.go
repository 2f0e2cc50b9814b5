package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/ui"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show what needs you, the servers and their sessions",
		Example: "  mcpguard status\n  mcpguard status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status := report.GatherStatus(cmd.Context(), a.home)
			return show(cmd, status, status.Unreadable, status.Print)
		},
	}
	return withJSON(cmd)
}

func (a *app) toolsCommand() *cobra.Command {
	var unused, hide bool
	cmd := &cobra.Command{
		Use:     "tools [SERVER]",
		Short:   "Show each tool's access, use and context cost",
		Example: "  mcpguard tools\n  mcpguard tools github --unused\n  mcpguard tools --unused --hide",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if hide && !unused {
				return misusef("--hide needs --unused")
			}
			report, err := report.GatherUsage(cmd.Context(), a.home, cmp.Or(args...))
			if err != nil {
				return err
			}
			var shown interface{ Text() string } = report
			if unused {
				rest := report.Unused(time.Now())
				shown = rest
				if hide {
					if err := rest.Write(cmd.Context(), a.home); err != nil {
						return err
					}
				}
			}
			return show(cmd, shown, report.Problem != "", plain(shown.Text()))
		},
	}
	cmd.Flags().BoolVar(&unused, "unused", false, "only the tools that were never called")
	cmd.Flags().BoolVar(&hide, "hide", false, "with --unused, add them to hide in the config")
	return withJSON(cmd)
}

func (a *app) rulesCommand() *cobra.Command {
	test := &cobra.Command{
		Use:     "test [SERVER]",
		Short:   "Show which logged calls the config would now refuse or ask about",
		Example: "  mcpguard rules test\n  mcpguard rules test github --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := report.RunReplay(a.home, cmp.Or(args...))
			if err != nil {
				return err
			}
			return show(cmd, report, false, report.Print)
		},
	}
	inForce := &cobra.Command{
		Use:     "show [SERVER]",
		Short:   "Show the rules in force in this folder, each with its file",
		Example: "  mcpguard rules show\n  mcpguard rules show github --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			folder, err := os.Getwd()
			if err != nil {
				return err
			}
			report, err := report.GatherInForce(a.home, folder, cmp.Or(args...))
			if err != nil {
				return err
			}
			return show(cmd, report, false, report.Print)
		},
	}
	return group("rules", "Show the rules, draft them, and try them on past calls", withJSON(inForce),
		a.rulesSuggestCommand(), withJSON(test))
}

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
					fmt.Fprintln(cmd.OutOrStdout(),
						"Opening the page in your browser. If it does not appear: mcpguard ui --print")
					return nil
				}
				cmd.PrintErr("No browser was found. ")
			}
			cmd.PrintErrf("Paste this into a browser on this machine. It works once, within %.0f minutes.\n",
				limits.PageLink.Minutes())
			fmt.Fprintln(cmd.OutOrStdout(), link)
			return nil
		},
	}
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the link, and open no browser")
	cmd.Flags().BoolVar(&serve, "serve", false, "be the page's process")
	_ = cmd.Flags().MarkHidden("serve")
	return cmd
}
