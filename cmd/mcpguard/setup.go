package main

import (
	"errors"
	"sync"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/install"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
)

func (a *app) setupCommand() *cobra.Command {
	var run setup.Run
	var yes, undo bool
	cmd := &cobra.Command{
		Use:   "setup [SERVER...]",
		Short: "Move your editors' servers behind mcpguard, and their secrets into the keystore",
		Example: "  mcpguard setup --dry-run\n  mcpguard setup github tracker --login\n" +
			"  mcpguard setup --undo --skip github",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if undo && (run.Login || run.Project) {
				return misusef("--undo takes neither --login nor --project: it covers whatever setup did")
			}
			run.Home, run.Only, run.Out = a.home, args, cmd.OutOrStdout()
			run.Confirm = func(question string) (bool, error) { return confirm(cmd, question, yes) }
			run.Pasted = sync.OnceValue(func() <-chan string { return logins.Lines(cmd.InOrStdin()) })
			if run.Place, err = editors.Here(); err != nil {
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
			if errors.Is(err, setup.ErrIncomplete) {
				return errReported
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&run.Skip, "skip", nil, "leave the server `NAME` as it is; may be repeated")
	flags.BoolVar(&run.Login, "login", false, "also move remote servers that need a login, and log in to them")
	flags.BoolVar(&run.Project, "project", false, "also rewrite projects' shared files")
	flags.BoolVar(&run.DryRun, "dry-run", false, "show what would change, and stop")
	flags.BoolVar(&yes, "yes", false, "do not ask")
	flags.BoolVar(&undo, "undo", false, "put the editors' entries back as they were")
	return cmd
}
