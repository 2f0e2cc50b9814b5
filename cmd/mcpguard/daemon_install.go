package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/install"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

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
			fmt.Fprintf(cmd.OutOrStdout(), "Installed %s. The daemon starts at login.\n", textutil.Escape(service.File()))
			if running != 0 && running == install.DaemonPID(a.home) {
				fmt.Fprintf(cmd.OutOrStdout(), "One is running already (pid %d), and only a newer version replaces it.\n", running)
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
				fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. Editors still start the daemon on demand.\n", textutil.Escape(service.File()))
			default:
				fmt.Fprintf(cmd.OutOrStdout(), "No service is installed for %s.\n", textutil.Escape(string(a.home)))
			}
			return nil
		},
	}
}
