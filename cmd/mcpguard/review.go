package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/upgrade"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

func (a *app) reviewCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "review [SERVER]",
		Short:   "Show the calls and the changed tools that wait for you",
		Example: "  mcpguard review\n  mcpguard review github --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := review.Gather(cmd.Context(), a.home, cmp.Or(args...))
			if err != nil {
				return err
			}
			for _, s := range report.Servers {
				if s.Package != nil && s.Package.Version == "" {
					s.Package.Version = upgrade.Cached(cmd.Context(), a.home, s.Name)
				}
			}
			err = show(cmd, report, false, report.Print)
			if err == nil {
				err = report.Shown(cmd.Context(), a.home)
			}
			if err == nil && len(report.Problems) > 0 {
				return errReported
			}
			return err
		},
	})
}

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

func (a *app) checkCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "check [SERVER...] [-- ARG...]",
		Short:   "Fail if .mcpguard.toml has a fault, or a server differs from mcpguard.lock",
		Example: "  mcpguard check\n  mcpguard check github --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			names, here, err := a.serversHere(cmd, args)
			if err != nil {
				return err
			}
			report, err := review.Check(cmd.Context(), a.home, *here, names)
			if err != nil {
				return err
			}
			return show(cmd, report, !report.OK, report.Print)
		},
	})
}
