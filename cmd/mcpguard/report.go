package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/ui"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show what needs you, the servers and their sessions",
		Example: "  mcpguard status\n  mcpguard status --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			report, out := report.GatherStatus(cmd.Context(), a.home), cmd.OutOrStdout()
			if asJSON {
				err = printJSON(out, report)
			} else {
				report.Print(out, desktop.StyleFor(out))
			}
			if err == nil && report.Unreadable {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) toolsCommand() *cobra.Command {
	var unused, hide, asJSON bool
	cmd := &cobra.Command{
		Use:     "tools [SERVER]",
		Short:   "Show each tool's use and context cost",
		Example: "  mcpguard tools\n  mcpguard tools github --unused\n  mcpguard tools --unused --hide",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if hide && !unused {
				return misusef("--hide needs --unused")
			}
			report, err := report.GatherUsage(a.home, cmp.Or(args...))
			if err != nil {
				return err
			}
			var shown interface{ Text() string } = report
			if unused {
				rest := report.Unused(time.Now())
				if shown = rest; hide {
					if err := rest.Write(cmd.Context(), a.home); err != nil {
						return err
					}
				}
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), shown)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), shown.Text())
			return err
		},
	}
	cmd.Flags().BoolVar(&unused, "unused", false, "only the tools that were never called")
	cmd.Flags().BoolVar(&hide, "hide", false, "with --unused, add them to hide in the config")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) rulesCommand() *cobra.Command {
	var asJSON bool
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
			out := cmd.OutOrStdout()
			if asJSON {
				return printJSON(out, report)
			}
			_, err = io.WriteString(out, replayText(report, desktop.StyleFor(out)))
			return err
		},
	}
	test.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("rules", "Try the config's rules on past calls", test)
}

func replayText(replay *report.Replay, style desktop.Style) string {
	var text strings.Builder
	section := func(title string, groups []report.Group) {
		if len(groups) == 0 {
			return
		}
		text.WriteString(title + "\n")
		for _, g := range groups {
			fmt.Fprintf(&text, "  %s %s: %s", textutil.Line(g.Server, 64), textutil.Line(g.Tool, 64), textutil.Count(g.Calls, "call"))
			if g.WasRefused > 0 {
				fmt.Fprintf(&text, ", %d refused at the time", g.WasRefused)
			}
			fmt.Fprintf(&text, "\n    %s\n", style.Dim(textutil.Escape(g.Why)))
		}
		text.WriteString("\n")
	}
	section(style.Bad("Would be refused"), replay.Refused)
	section(style.Warn("Would ask"), replay.Asked)
	section(style.Bold("Too little in the log to judge"), replay.Unknown)
	if replay.Calls == 0 {
		text.WriteString("The audit log has no calls to replay.\n")
	} else {
		fmt.Fprintf(&text, "%d of %s would be allowed.\n", replay.Allowed, textutil.Count(replay.Calls, "call"))
	}
	if replay.Damaged > 0 {
		fmt.Fprintf(&text, "Skipped %s; run `mcpguard log verify`.\n", textutil.Count(replay.Damaged, "damaged line"))
	}
	return text.String()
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
