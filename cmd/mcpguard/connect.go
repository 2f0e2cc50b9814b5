package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/shim"
)

func (a *app) connectCommand() *cobra.Command {
	var agent string
	cmd := &cobra.Command{
		Use:   "connect NAME [-- ARG...]",
		Short: "Be a guarded server on stdio; this is what an editor runs",
		Long: "Connect starts the named server through the daemon, in this folder and environment, and speaks MCP\n" +
			"on standard input and output. Arguments after -- fill the server's ${arg:1}, ${arg:2} and so on.",
		Example: "  mcpguard connect github\n  mcpguard connect files -- ~/project",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash != -1 || len(args) > 1) {
				return misusef("connect takes one server name, and its arguments after --")
			}
			if err := config.ValidName(args[0]); err != nil {
				return misuse{err}
			}
			origin, err := shim.Here(args[0], agent, args[1:])
			if err != nil {
				return err
			}
			survivePipes()
			return shim.Run(cmd.Context(), a.home, origin, os.Stdin, os.Stdout, os.Stderr)
		},
	}
	cmd.Flags().StringVar(&agent, "agent", "", "the `name` of the agent that this session belongs to (default: the editor's process)")
	return cmd
}

// survivePipes makes a closed stderr an error and not a death. Ignoring the signal would do that too,
// but every child would inherit it.
func survivePipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
