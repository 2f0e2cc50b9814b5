package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/install"
	"github.com/mcpguard/mcpguard/daemon"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (a *app) daemonCommand() *cobra.Command {
	return group("daemon", "Run, start, stop or install the daemon (it also starts on demand)",
		a.daemonRun(), a.daemonStart(), a.daemonStop(), a.daemonInstall(), a.daemonUninstall())
}

func (a *app) daemonRun() *cobra.Command {
	var detach, background, service bool
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Run the daemon in the foreground",
		Example: "  mcpguard daemon run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if detach {
				return control.Detach(a.home)
			}
			survivePipes()
			proc.OneThread()
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			err := daemon.Run(ctx, daemon.Options{Home: string(a.home), Background: background || service})
			if err != nil && service {
				if pid := install.DaemonPID(a.home); pid != 0 {
					fmt.Fprintf(cmd.OutOrStdout(), "A daemon is running already (pid %d).\n", pid)
					return nil
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&service, "service", false,
		"for a service manager: write diagnostics to daemon.log, and exit 0 if a daemon is running already")
	// Old shims start new binaries with these.
	cmd.Flags().BoolVar(&detach, "detach", false, "start it in the background, and exit")
	cmd.Flags().BoolVar(&background, "background", false, "write diagnostics to daemon.log")
	_ = cmd.Flags().MarkHidden("detach")
	_ = cmd.Flags().MarkHidden("background")
	return cmd
}

func (a *app) daemonStart() *cobra.Command {
	return &cobra.Command{
		Use:     "start",
		Short:   "Start the daemon in the background, or have it replace an older one",
		Example: "  mcpguard daemon start",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := control.Ensure(cmd.Context(), a.home)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The daemon is running (pid %d, %s).\n", client.Daemon.PID,
				client.Daemon.Version)
			return client.Close()
		},
	}
}

func (a *app) daemonStop() *cobra.Command {
	return &cobra.Command{
		Use:     "stop",
		Short:   "Stop the daemon and its servers; an open editor starts it again with its next request",
		Example: "  mcpguard daemon stop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			slow := func() { fmt.Fprintln(cmd.ErrOrStderr(), "Waiting for the daemon, which may be saving a login…") }
			switch err := control.Stop(cmd.Context(), a.home, slow); {
			case errors.Is(err, control.ErrNotRunning):
				fmt.Fprintln(cmd.OutOrStdout(), "The daemon is not running.")
			case err != nil:
				return err
			default:
				fmt.Fprintln(cmd.OutOrStdout(), "The daemon has stopped.")
			}
			return nil
		},
	}
}

func (a *app) daemonInstall() *cobra.Command {
	return &cobra.Command{
		Use:     "install",
		Short:   "Start the daemon at login, with a systemd user unit or a launchd agent",
		Example: "  mcpguard daemon install",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			service, err := install.ServiceFor(a.home)
			if err != nil {
				return err
			}
			program, err := install.StablePath()
			if err != nil {
				return err
			}
			running := install.DaemonPID(a.home)
			if err := service.Install(cmd.Context(), program); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Installed %s. The daemon starts at login.\n",
				textutil.Escape(service.File()))
			if running != 0 && running == install.DaemonPID(a.home) {
				fmt.Fprintf(cmd.OutOrStdout(),
					"One is running already (pid %d), and only a newer version replaces it.\n", running)
			}
			return nil
		},
	}
}

func (a *app) daemonUninstall() *cobra.Command {
	return &cobra.Command{
		Use:     "uninstall",
		Short:   "Remove the service; editors still start the daemon on demand",
		Example: "  mcpguard daemon uninstall",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			service, err := install.ServiceFor(a.home)
			if err != nil {
				return err
			}
			switch wasInstalled, err := service.Uninstall(cmd.Context()); {
			case err != nil:
				return err
			case wasInstalled:
				fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. Editors still start the daemon on demand.\n",
					textutil.Escape(service.File()))
			default:
				fmt.Fprintf(cmd.OutOrStdout(), "No service is installed for %s.\n", textutil.Escape(string(a.home)))
			}
			return nil
		},
	}
}
