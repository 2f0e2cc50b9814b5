package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

func (a *app) lockCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "lock [SERVER...] [-- ARG...]",
		Short:   "Write the servers' definitions to mcpguard.lock, for a team to commit",
		Example: "  mcpguard lock\n  mcpguard lock files -- ~/project",
		RunE: func(cmd *cobra.Command, args []string) error {
			names, here, err := a.serversHere(cmd, args)
			if err != nil {
				return err
			}
			return review.Lock(cmd.Context(), a.home, *here, names, cmd.OutOrStdout())
		},
	}
}

// serversHere reads SERVER... -- ARG... as names, and the origin that they are started from.
func (a *app) serversHere(cmd *cobra.Command, args []string) (names []string, here *control.Origin, err error) {
	dash := cmd.ArgsLenAtDash()
	if dash < 0 {
		dash = len(args)
	}
	for _, name := range args[:dash] {
		if err := config.ValidName(name); err != nil {
			return nil, nil, misuse{err}
		}
	}
	here, err = a.origin("", cmd.Name(), args[dash:])
	return args[:dash], here, err
}
