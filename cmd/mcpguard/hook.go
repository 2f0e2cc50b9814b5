package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/hook"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/run"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

func (a *app) hookCommand() *cobra.Command {
	var agent string
	call := run.Call{Hook: true}
	cmd := &cobra.Command{
		Use:   "hook",
		Short: "Judge an agent's own tool; this is what an agent runs",
		Long: "Hook reads an agent's event on standard input, has the call judged as one to the server `builtin`, and\n" +
			"answers in that agent's words. `mcpguard setup` registers it.",
		Example: "  mcpguard hook < event.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := a.open(cmd, call, agent)
			if code, is := errors.AsType[exitCode](err); !is {
				fmt.Fprintf(cmd.ErrOrStderr(), "mcpguard: %v. The call did not run.\n", err)
			} else if code == 0 {
				return nil
			}
			return exitCode(2) // agents take any other failure for a yes
		},
	}
	cmd.Flags().StringVar(&agent, "agent", "", "the `name` of the agent, as for connect")
	cmd.Flags().StringVar(&call.For, "for", "", "the `agent` in whose settings this hook stands")
	return cmd
}

func (a *app) hook(
	ctx context.Context, call run.Call, origin *control.Origin, stdin io.Reader, stdout, stderr io.Writer,
) int {
	place, _ := editors.Here() // without one, there is no twin
	return hook.Hook{Home: a.home, Origin: origin, Twin: hook.Twin(place, call.For)}.Run(ctx, stdin, stdout, stderr)
}
