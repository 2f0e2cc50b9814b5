package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/keystore"
)

func (a *app) secretCommand() *cobra.Command {
	cmd := group("secret", "Store the secrets that servers are given",
		a.secretSetCommand(), a.secretListCommand(), a.secretRmCommand(), a.secretMoveCommand())
	cmd.Example = "  mcpguard secret set github\n  mcpguard secret list"
	return cmd
}

// oneSecretName never quotes an argument: it may be the value, in the wrong place.
func oneSecretName(_ *cobra.Command, args []string) error {
	if len(args) != 1 || !keystore.ValidName(args[0]) {
		return misusef("give one name, of up to %d letters, digits, '.', '_' and '-', starting with a letter or digit",
			limits.SecretNameBytes)
	}
	return nil
}

func (a *app) secretSetCommand() *cobra.Command {
	const notAnArgument = "a value is never taken as an argument, where shell history and `ps` show it; " +
		"give only the name, then type the value at the prompt or pipe it in"
	var expires, stage string
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Store a secret, from a prompt or standard input",
		Example: "  mcpguard secret set github\n  gh auth token | mcpguard secret set github\n" +
			"  mcpguard secret set db --expires 4h --stage prod",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
				return misusef(notAnArgument)
			}
			return oneSecretName(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			name := args[0]
			var purpose keystore.Purpose
			var lifetime time.Duration
			var err error
			if cmd.Flags().Changed("stage") {
				purpose.Stage, err = secrets.ParseStage(stage)
			}
			if err == nil && cmd.Flags().Changed("expires") {
				lifetime, err = secrets.ParseLifetime(expires)
			}
			if err != nil {
				return misusef("%v", err)
			}
			value, err := secrets.ReadValue(os.Stdin, cmd.ErrOrStderr(), name)
			if err != nil {
				return err
			}
			stored := "Stored " + name
			if lifetime > 0 {
				purpose.Expires = time.Now().Add(lifetime)
				stored += " until " + secrets.When(purpose.Expires)
			}
			if err := setup.DropCopies(cmd.Context(), a.home, name); err != nil {
				cmd.PrintErrln(textutil.Escape(err.Error())) // which must not keep a key from being replaced
			}
			if err := secrets.SetFor(cmd.Context(), a.home, name, value, purpose, cmd.ErrOrStderr()); err != nil {
				return err
			}
			if !mask.Distinctive(value) {
				cmd.PrintErrln("This value is too short or ordinary to be masked wherever it appears. " +
					"It is masked only inside its URL or KEY=value.")
			}
			return a.secretChanged(cmd, name, stored+a.useOf(name))
		},
	}
	cmd.Flags().StringVar(&expires, "expires", "",
		"stop using and delete the value after this `time`, such as 4h or 7d")
	cmd.Flags().StringVar(&stage, "stage", "", "keep it from servers whose `stage` is another: dev, staging or prod")
	// The parser's own error would quote a value that begins with a dash.
	cmd.SetFlagErrorFunc(func(*cobra.Command, error) error {
		return misusef("unknown or incomplete flag; " + notAnArgument)
	})
	return cmd
}

// useOf ends the sentence that says a secret is stored. A name that nothing uses is often a slip.
func (a *app) useOf(name string) string {
	cfg, _ := config.InForce(a.home)
	list, _ := secrets.List(a.home, cfg) // it has just been written
	var used, related []string
	for _, entry := range list {
		if len(entry.UsedBy) == 0 {
			continue
		}
		if entry.Name == name {
			return ", which is used by " + strings.Join(entry.UsedBy, ", ") + "."
		}
		used = append(used, entry.Name)
		if strings.Contains(strings.ToLower(entry.Name), strings.ToLower(name)) || slices.Contains(entry.UsedBy, name) {
			related = append(related, entry.Name)
		}
	}
	text := ". No server uses it yet: refer to it as ${secret:" + name + "}."
	if related == nil {
		related = used
	}
	for _, likely := range textutil.Nearest(name, related, 1) {
		text += "\nThe nearest name in use is " + likely + ". To replace that one: mcpguard secret set " + likely
	}
	return text
}

func (a *app) secretRmCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME",
		Short:   "Delete a secret",
		Example: "  mcpguard secret rm github",
		Args:    oneSecretName,
		RunE: func(cmd *cobra.Command, args []string) error {
			copies := setup.DropCopies(cmd.Context(), a.home, args[0])
			if err := secrets.Remove(cmd.Context(), a.home, args[0], cmd.ErrOrStderr()); err != nil {
				return err
			}
			return errors.Join(a.secretChanged(cmd, args[0], "Removed "+args[0]+"."), copies)
		},
	}
}

func (a *app) secretChanged(cmd *cobra.Command, name, done string) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), done)
	if err := control.SecretChanged(cmd.Context(), a.home, name); err != nil {
		return fmt.Errorf("the daemon was not told: %w\n"+
			"Running servers keep the old value until `mcpguard daemon stop`", err)
	}
	return err
}

func (a *app) secretListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Short:   "List secrets and the servers that use them, without values",
		Example: "  mcpguard secret list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(a.home.Config())
			if err != nil {
				return err
			}
			list, err := secrets.List(a.home, cfg)
			if err != nil {
				return err
			}
			return show(cmd, map[string][]secrets.Entry{"secrets": list}, false, plain(secretsText(list)))
		},
	})
}

func secretsText(list []secrets.Entry) string {
	if len(list) == 0 {
		return "No secrets. Store one with `mcpguard secret set NAME`.\n"
	}
	text, fixes := "NAME\tSOURCE\tUPDATED\tEXPIRES\tSTAGE\tUSED BY\n", ""
	for _, entry := range list {
		name, expires := textutil.Escape(entry.Name), secrets.When(entry.Expires)
		switch {
		case entry.Unfinished:
			expires = "unfinished"
		case entry.Expired:
			expires = "expired"
		}
		text += name
		for _, cell := range []string{entry.Source, secrets.When(entry.Updated), expires, entry.Stage,
			strings.Join(entry.UsedBy, ", ")} {
			text += "\t" + cmp.Or(textutil.Escape(cell), "-")
		}
		text += "\n"
		if entry.Source == secrets.SourceMissing || entry.Unfinished || entry.Expired && len(entry.UsedBy) > 0 {
			fixes += "Run `mcpguard secret set " + name + "`.\n"
		}
	}
	return report.Columns(text + fixes)
}

func (a *app) secretMoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "move os|file",
		Short:     "Move every secret to the OS keychain or to the encrypted file",
		Example:   "  mcpguard secret move os",
		ValidArgs: []string{string(keystore.OS), string(keystore.File)},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			moved, err := secrets.Move(cmd.Context(), a.home, keystore.Kind(args[0]), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Secrets moved to the %s keystore: %d.\n", args[0], moved)
			return err
		},
	}
}
