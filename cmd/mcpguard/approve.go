package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func (a *app) approveCommand() *cobra.Command {
	var (
		yes   bool
		lasts time.Duration
	)
	cmd := &cobra.Command{
		Use:     "approve SERVER|ID",
		Short:   "Accept a server's changes as review showed them, or allow a waiting call",
		Example: "  mcpguard approve github\n  mcpguard approve call-k3x7qa --for 30m",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("for") && (lasts <= 0 || lasts > limits.GrantLife) {
				return misusef("--for takes a time above zero and up to %.0fh, such as 30m", limits.GrantLife.Hours())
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
