package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (a *app) flowCommand() *cobra.Command {
	var yes bool
	forget := &cobra.Command{
		Use:   "clear [AGENT]",
		Short: "Forget what an agent has read",
		Long: "Clear ends the mark of an agent that has read private data and untrusted content, so that it may send\n" +
			"data out again. Start a new conversation first: the model still has what it read. With no name, it\n" +
			"clears every agent's.",
		Example: "  mcpguard flow clear\n  mcpguard flow clear nightly",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			agent := cmp.Or(args...)
			if agreed, err := confirm(cmd, "Forget what "+textutil.Escape(cmp.Or(agent, "every agent"))+" has read?", yes); !agreed {
				return err
			}
			if _, err := control.Call(cmd.Context(), a.home, control.Request{Op: control.OpClearFlow, Name: agent}); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "Cleared.")
			return nil
		},
	}
	forget.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return group("flow", "Manage what agents are known to have read", forget)
}
