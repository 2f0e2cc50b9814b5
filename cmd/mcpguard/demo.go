package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/demo"
)

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the guards at work on a sample server, in a temporary home",
		Long: "Demo starts a real daemon in a temporary folder, calls a sample server through it, and shows what\n" +
			"passed and what was refused. It uses neither your home nor your keychain, and exits 1 if a guard did not hold.",
		Example: "  mcpguard demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			program, err := os.Executable()
			if err != nil {
				return fmt.Errorf("cannot find the mcpguard binary: %w", err)
			}
			survivePipes() // `mcpguard demo | head` must clean up too
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return demo.Run(ctx, program, cmd.OutOrStdout())
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "server FILE",
		Short:   "Be the demo's sample server, and note each call in FILE",
		Example: "  mcpguard demo server calls.txt",
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return demo.Serve(args[0]) },
	})
	return cmd
}
