package main

import (
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/upgrade"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

func (a *app) upgradeCommand() *cobra.Command {
	var (
		run upgrade.Run
		yes bool
	)
	cmd := &cobra.Command{
		Use:     "upgrade [SERVER...] [-- ARG...]",
		Short:   "Move locked servers to newer packages, after showing what changes",
		Example: "  mcpguard upgrade --check\n  mcpguard upgrade github --to 1.2.3\n  mcpguard upgrade github --undo",
		RunE: func(cmd *cobra.Command, args []string) error {
			names, here, err := a.serversHere(cmd, args)
			switch {
			case err != nil:
				return err
			case run.Undo && (run.Check || run.To != "" || len(names) == 0):
				return misusef("--undo takes the names of servers, and neither --check nor --to")
			case run.To != "" && len(names) != 1:
				return misusef("--to takes the name of one server")
			}
			place, err := editors.Here()
			if err != nil {
				return err
			}
			files := editors.Find(place)
			run.Origin = func(server *config.Server) *control.Origin {
				origin := setup.Origin(place, files, server)
				if slots := server.ArgSlots(); len(here.Args) >= slots {
					origin.Args = here.Args[:slots]
				}
				origin.Agent = cmd.Name()
				return origin
			}
			run.Home, run.Out = a.home, cmd.OutOrStdout()
			run.Confirm = func(question string) (bool, error) { return confirm(cmd, question, yes) }
			return run.All(cmd.Context(), names)
		},
	}
	cmd.Flags().BoolVar(&run.Check, "check", false, "only ask the registries, and note for status what they have")
	cmd.Flags().StringVar(&run.To, "to", "", "take this `version`, however young or old")
	cmd.Flags().BoolVar(&run.Undo, "undo", false, "go back to the package and the pins from before the last upgrade")
	cmd.Flags().BoolVar(&run.Diff, "diff", false, "print the text of each change to a tool")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}
