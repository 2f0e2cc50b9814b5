package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
)

func (a *app) rulesSuggestCommand() *cobra.Command {
	var apply bool
	cmd := &cobra.Command{
		Use:     "suggest [SERVER]",
		Short:   "Draft the tightest rules that the logged calls fit",
		Example: "  mcpguard rules suggest\n  mcpguard rules suggest github --apply",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			suggestion, err := report.Suggest(a.home, cmp.Or(args...))
			if err == nil && apply {
				err = suggestion.Write(cmd.Context(), a.home)
			}
			if err != nil {
				return err
			}
			return show(cmd, suggestion, false, suggestion.Print)
		},
	}
	cmd.Flags().BoolVar(&apply, "apply", false, "add them to the config; each asks about a call that does not fit")
	return withJSON(cmd)
}
