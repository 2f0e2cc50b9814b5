package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/team"
)

func (a *app) approveCommand() *cobra.Command {
	var (
		yes   bool
		lasts time.Duration
	)
	cmd := &cobra.Command{
		Use:     "approve SERVER|ID|FILE",
		Short:   "Accept a server's or a project's changes, or allow a waiting call",
		Example: "  mcpguard approve github\n  mcpguard approve call-k3x7qa --for 30m\n  mcpguard approve .mcpguard.toml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("for") && (lasts <= 0 || lasts > limits.GrantLife) {
				return misusef("--for takes a time above zero and up to %.0fh, such as 30m", limits.GrantLife.Hours())
			}
			if file, only := a.projectFor(args[0]); file != nil && lasts == 0 {
				var run setup.Run
				if err := a.prepare(&run, cmd, only, yes); err != nil {
					return err
				}
				return run.ApproveProject(cmd.Context(), file)
			}
			err := review.Approval{
				Home: a.home, For: lasts, Out: cmd.OutOrStdout(), Asks: !yes && term.IsTerminal(int(os.Stdin.Fd())),
				Confirm: func(question string) (bool, error) { return confirm(cmd, question, yes) },
			}.Run(cmd.Context(), args[0])
			if errors.Is(err, review.ErrForServer) {
				return misuse{err}
			}
			return err
		},
	}
	cmd.Flags().Var((*durationFlag)(&lasts), "for",
		"let the call's agent use its tool for this `time`, with any arguments")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

// projectFor is the project's file that a word names; or the one in which a server of that name waits, with the name.
func (a *app) projectFor(word string) (_ *team.File, only []string) {
	path, _ := filepath.Abs(word) // with no folder there is no file
	view := team.Here(a.home, filepath.Dir(path))
	if filepath.Base(word) == team.FileName && len(view) > 0 && !view[len(view)-1].Admin {
		return view[len(view)-1], nil
	}
	cfg, _ := config.InForce(a.home)
	if file := view.Declaring(word); file != nil && slices.Contains(file.Waiting(cfg), word) {
		return file, []string{word}
	}
	return nil, nil
}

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

// accessCommand is a command that takes SERVER [TOOL], or --all.
func accessCommand(cmd *cobra.Command, allUsage string, run func(*cobra.Command, ledger.Access) error) *cobra.Command {
	var access ledger.Access
	cmd.Args = cobra.MaximumNArgs(2)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names := append(args[:len(args):len(args)], "", "")
		access.Server, access.Tool = names[0], names[1]
		if !access.Valid() || len(args) == 2 && access.Tool == "" {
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
		fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s. To give it back: %s\n", textutil.Escape(access.String()),
			textutil.Escape(access.RestoreCommand()))
		if access.Tool != "" && !report.KnowsTool(a.home, access.Server, access.Tool) {
			fmt.Fprintln(cmd.ErrOrStderr(), "Note: the server has listed no tool of exactly that name. Check the "+
				"spelling; patterns do not work here.")
		}
		return nil
	})
}

func (a *app) revoke(ctx context.Context, access ledger.Access) error {
	if access.All {
		return control.Halt(ctx, a.home)
	}
	// A misspelt name would revoke nothing, while the user believes that it did.
	if cfg, _ := config.InForce(a.home); cfg.Named(access.Server) == nil {
		return fmt.Errorf("there is no server named %q, so nothing was revoked; `mcpguard status` lists them",
			access.Server)
	}
	_, err := control.Call(ctx, a.home, control.Request{Op: control.OpRevoke, Access: access})
	return err
}

func (a *app) restoreCommand() *cobra.Command {
	var yes bool
	cmd := accessCommand(&cobra.Command{
		Use:     "restore (SERVER [TOOL] | --all)",
		Short:   "Give back what was revoked",
		Example: "  mcpguard restore github delete_repo\n  mcpguard restore --all",
	}, "lift the emergency stop or, if it is not on, every revocation",
		func(cmd *cobra.Command, access ledger.Access) error {
			name := textutil.Escape(access.String())
			if agreed, err := confirm(cmd, "Give back "+name+"?", yes); !agreed {
				return err
			}
			if _, err := control.Call(cmd.Context(), a.home,
				control.Request{Op: control.OpRestore, Access: access}); err != nil {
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

func (a *app) flowCommand() *cobra.Command {
	var yes bool
	forget := &cobra.Command{
		Use:   "clear [AGENT]",
		Short: "Forget what an agent has read",
		Long: "Clear ends the mark of an agent that has read private data and untrusted content, so that it may\n" +
			"send data out again. Start a new conversation first: the model still has what it read. With no name,\n" +
			"it clears every agent's.",
		Example: "  mcpguard flow clear\n  mcpguard flow clear nightly",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			agent := cmp.Or(args...)
			if agreed, err := confirm(cmd, "Forget what "+textutil.Escape(cmp.Or(agent, "every agent"))+" has read?",
				yes); !agreed {
				return err
			}
			if _, err := control.Call(cmd.Context(), a.home,
				control.Request{Op: control.OpClearFlow, Name: agent}); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "Cleared.")
			return nil
		},
	}
	forget.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return group("flow", "Manage what agents are known to have read", forget)
}
