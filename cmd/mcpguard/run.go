package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/run"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

func (a *app) runCommand() *cobra.Command {
	var r run.Run
	var tunnel bool
	cmd := &cobra.Command{
		Use:   "run [--read PATH] [--write PATH] [--host HOST] -- COMMAND...",
		Short: "Run a whole agent behind the fence",
		Long: "Run starts an agent that cannot read your keys, your logins or mcpguard's home, and can write only this\n" +
			"project, its own state, caches and a temporary folder. Its MCP servers and hooks work as before.",
		Example: "  mcpguard run -- claude\n  mcpguard run --host github.com --host github.com:22 -- codex",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if tunnel {
				return run.Tunnel(args[0], os.Stdin, os.Stdout)
			}
			if a.home.Walled() {
				return errWalled
			}
			for _, host := range r.Hosts {
				if _, err := hosts.Parse(host); err != nil {
					return misusef("--host: %w", err)
				}
			}
			for _, paths := range [][]string{r.Read, r.Write} {
				for i := range paths {
					paths[i], _ = filepath.Abs(paths[i]) // Here reports a folder that is gone
					if _, err := os.Stat(paths[i]); err != nil {
						return misusef("%w; create it first", err)
					}
				}
			}
			r.Home, r.Command, r.Serve = a.home, args, a.serve
			r.Place, err = editors.Here()
			if err != nil {
				return err
			}
			return exitWith(r.Wait(cmd.Context()))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVar(&r.Read, "read", nil, "let it read `PATH`, though the fence closes that; may be repeated")
	flags.StringArrayVar(&r.Write, "write", nil, "let it write `PATH` too; may be repeated")
	flags.StringArrayVar(&r.Hosts, "host", nil, "close the network to all but its own API and `HOST`; may be repeated")
	flags.BoolVar(&tunnel, "tunnel", false, "be ssh's ProxyCommand inside")
	_ = flags.MarkHidden("tunnel")
	return cmd
}
