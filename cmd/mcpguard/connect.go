package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/hub"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/run"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

func (a *app) connectCommand() *cobra.Command {
	var (
		agent              string
		all, search, given bool
	)
	cmd := &cobra.Command{
		Use:   "connect {NAME [-- ARG...] | --all [--search]}",
		Short: "Be a guarded server on stdio; this is what an editor runs",
		Long: "Connect starts the named server through the daemon, in this folder and environment, and speaks MCP\n" +
			"on standard input and output. Arguments after -- fill the server's ${arg:1}, ${arg:2} and so on.\n" +
			"With --all it offers every server at once, with tools named server__tool.",
		Example: "  mcpguard connect github\n  mcpguard connect files -- ~/project\n  mcpguard connect --all --search",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case all && len(args) > 0:
				return misusef("connect --all takes no server name and no arguments")
			case all:
				return a.open(cmd, run.Call{Search: search}, agent)
			case search:
				return misusef("--search goes with --all")
			case dash != 1 && (dash != -1 || len(args) != 1):
				return misusef("connect takes one server name, and its arguments after --; or --all")
			}
			if err := config.ValidName(args[0]); err != nil {
				return misuse{err}
			}
			if given {
				return printJSON(cmd.OutOrStdout(), setup.Given(a.home, args[0]))
			}
			// A shim keeps little, and there are dozens. Most of its heap is what packages left as they started.
			debug.SetGCPercent(50)
			time.AfterFunc(time.Second, debug.FreeOSMemory)
			return a.open(cmd, run.Call{Server: args[0], Args: args[1:]}, agent)
		},
	}
	cmd.Flags().StringVar(&agent, "agent", "",
		"the `name` of the agent that this session belongs to (default: the editor's process)")
	cmd.Flags().BoolVar(&all, "all", false, "offer every server that serves this folder")
	cmd.Flags().BoolVar(&search, "search", false, "with --all, list only a search tool and a call tool")
	cmd.Flags().BoolVar(&given, "given", false, "only name the variables that editors' entries give the server")
	_ = cmd.Flags().MarkHidden("given")
	return cmd
}

// open serves a call on this process's streams. Behind `run`, that has it served outside.
func (a *app) open(cmd *cobra.Command, call run.Call, agent string) error {
	survivePipes()
	if a.home.Walled() {
		return exitWith(run.Knock(a.home, call, os.Stdin, os.Stdout, os.Stderr))
	}
	here := a.origin
	if call.Hook { // it starts no server, so it need not read the editors' files
		here = connect.Here
	}
	origin, err := here(call.Server, agent, call.Args)
	if err != nil {
		return err
	}
	return exitWith(a.serve(cmd.Context(), call, origin, os.Stdin, os.Stdout, os.Stderr))
}

func (a *app) serve(
	ctx context.Context, call run.Call, origin *control.Origin, stdin io.Reader, stdout, stderr io.Writer,
) (int, error) {
	if call.Hook {
		return a.hook(ctx, call, origin, stdin, stdout, stderr), nil
	}
	if call.Server == "" {
		return 0, hub.Run(ctx, a.home, origin, call.Search, stdin, stdout, stderr)
	}
	setup.Localize(a.home, origin)
	return 0, connect.Run(ctx, a.home, origin, stdin, stdout, stderr)
}

// origin describes this process to the daemon, for one server or, with no name, for any.
func (a *app) origin(server, agent string, args []string) (*control.Origin, error) {
	origin, err := connect.Here(server, agent, args)
	if err == nil {
		origin.Given = setup.Given(a.home, server)
	}
	return origin, err
}

// survivePipes makes a closed stderr an error and not a death. Ignoring the signal would do that too,
// but every child would inherit it.
func survivePipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
