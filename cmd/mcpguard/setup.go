package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"golang.org/x/term"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/demo"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/install"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/scan"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

func (a *app) scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scan",
		Short:   "Report exposed secrets and servers, and change nothing",
		Example: "  mcpguard scan\n  mcpguard scan --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			place, err := editors.Here()
			if err != nil {
				return err
			}
			report := scan.Run(place, a.home.Config())
			return show(cmd, report, len(report.Findings) > 0, report.Print)
		},
	}
	return withJSON(cmd)
}

func (a *app) setupCommand() *cobra.Command {
	var run setup.Run
	var yes, undo bool
	cmd := &cobra.Command{
		Use:   "setup [SERVER...]",
		Short: "Move your editors' servers behind mcpguard, harden them, and store their secrets",
		Example: "  mcpguard setup --dry-run\n  mcpguard setup github tracker --login\n" +
			"  mcpguard setup --undo --skip github",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if undo && (run.Login || run.Project) {
				return misusef("--undo takes neither --login nor --project: it covers whatever setup did")
			}
			if err := a.prepare(&run, cmd, args, yes); err != nil {
				return err
			}
			if undo {
				err = run.Undo(cmd.Context())
			} else if run.Program, err = install.StablePath(); err == nil {
				err = run.Setup(cmd.Context())
			} else if run.DryRun {
				run.Program = "mcpguard"
				err = run.Setup(cmd.Context())
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&run.Skip, "skip", nil, "leave the server `NAME` as it is; may be repeated")
	flags.BoolVar(&run.Login, "login", false, "also move remote servers that need a login, and log in to them")
	flags.BoolVar(&run.Project, "project", false, "also rewrite projects' shared files")
	flags.BoolVar(&run.NoHooks, "no-hooks", false, "leave the agents' own tools, and their hooks, as they are")
	flags.BoolVar(&run.NoHarden, "no-harden", false, "do not lock, confine or fence them")
	flags.BoolVar(&run.DryRun, "dry-run", false, "show what would change, and stop")
	flags.BoolVar(&yes, "yes", false, "do not ask")
	flags.BoolVar(&undo, "undo", false, "put the editors' entries back as they were")
	return cmd
}

func (a *app) prepare(run *setup.Run, cmd *cobra.Command, servers []string, yes bool) (err error) {
	run.Home, run.Only, run.Out = a.home, servers, cmd.OutOrStdout()
	run.Confirm = func(question string) (bool, error) { return confirm(cmd, question, yes) }
	run.Pasted = sync.OnceValue(func() <-chan string { return logins.Lines(cmd.InOrStdin()) })
	terminal, piped := term.IsTerminal(int(os.Stdin.Fd())), bufio.NewReader(os.Stdin)
	run.Asks, run.Secret = terminal && !yes, func(name string) (string, error) {
		if terminal {
			return secrets.ReadValue(os.Stdin, cmd.ErrOrStderr(), name)
		}
		line, _ := piped.ReadBytes('\n')
		if value := strings.TrimRight(string(disk.Text(line)), "\r\n"); value != "" {
			return value, nil
		}
		return "", errors.New("there is no terminal to ask in, and no line on standard input")
	}
	run.Place, err = editors.Here()
	return err
}

func (a *app) hardenCommand() *cobra.Command {
	var run setup.Run
	var yes, undo bool
	cmd := &cobra.Command{
		Use:     "harden [SERVER...]",
		Short:   "Lock, confine or fence, and broker servers, each after a trial",
		Example: "  mcpguard harden --dry-run\n  mcpguard harden github\n  mcpguard harden --undo github",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.prepare(&run, cmd, args, yes); err != nil {
				return err
			}
			if undo {
				return run.Unharden(cmd.Context())
			}
			run.ByAgent = a.callingAgent(cmd.Context()) != ""
			return run.Harden(cmd.Context())
		},
	}
	cmd.Flags().BoolVar(&run.DryRun, "dry-run", false, "show what would change, and stop")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	cmd.Flags().BoolVar(&undo, "undo", false, "take away what harden added")
	return cmd
}

func (a *app) uninstallCommand() *cobra.Command {
	var run setup.Run
	var yes bool
	cmd := &cobra.Command{
		Use:     "uninstall",
		Short:   "Give the editors their servers back, and remove all else but the servers' data",
		Example: "  mcpguard uninstall",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.prepare(&run, cmd, nil, yes); err != nil {
				return err
			}
			run.Program, _ = os.Executable()
			return run.Uninstall(cmd.Context())
		},
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the guards at work on a sample server, in a temporary home",
		Long: "Demo starts a real daemon in a temporary folder, calls a sample server through it, and shows what\n" +
			"passed and what was refused. It uses neither your home nor your keychain, and exits 1 if a guard did " +
			"not hold.",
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
