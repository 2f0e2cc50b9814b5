package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

func (a *app) addCommand() *cobra.Command {
	var env, headers []string
	var remote config.Launch
	cmd := &cobra.Command{
		Use:   "add NAME ([--env KEY=VALUE]... -- COMMAND [ARG]... | --url URL [--header 'KEY: VALUE']...)",
		Short: "Add a server to the config",
		Example: "  mcpguard add github --env 'GITHUB_TOKEN=${secret:github}' -- npx -y some-server\n" +
			"  mcpguard add tracker --url https://mcp.example.com/mcp",
		Args: func(cmd *cobra.Command, args []string) error {
			isCommand := remote.URL == "" && cmd.ArgsLenAtDash() == 1 && len(args) > 1 && headers == nil &&
				!remote.InsecureHTTP
			if isURL := remote.URL != "" && len(args) == 1 && env == nil; !isCommand && !isURL {
				return misusef("give a name, then --, then the server's command: mcpguard add NAME -- COMMAND [ARG]; " +
					"or a name and --url")
			}
			return config.ValidName(args[0])
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := newRemote(args[0], remote, headers)
			if remote.URL == "" {
				server, err = newServer(args[0], args[1], args[2:], env)
			}
			if err != nil {
				return err
			}
			if err := a.home.Create(); err != nil {
				return err
			}
			stored, err := setup.Add(cmd.Context(), a.home, server, cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			for _, name := range stored {
				fmt.Fprintf(cmd.OutOrStdout(), "Stored a credential as the secret %s. Your shell's history may "+
					"have it too.\n", name)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Added %s. In your editor, set the server's command to:\n  %s\n",
				server.Name, a.connectLine(server))
			cfg, err := a.enforceEdit(cmd.Context())
			a.adviseOnServer(cmd.ErrOrStderr(), cfg, server)
			return err
		},
	}
	cmd.Flags().StringArrayVar(&env, "env", nil, "set `KEY=VALUE` for the server; the value may hold ${secret:NAME}")
	cmd.Flags().StringVar(&remote.URL, "url", "", "the `URL` of a remote server")
	cmd.Flags().StringArrayVar(&headers, "header", nil,
		"send the header `'KEY: VALUE'` to it; the value may hold ${secret:NAME}")
	cmd.Flags().BoolVar(&remote.InsecureHTTP, "insecure-http", false, "allow plain http beyond loopback")
	return cmd
}

func newRemote(name string, launch config.Launch, headers []string) (*config.Server, error) {
	launch.Headers = map[string]string{}
	for i, pair := range headers {
		key, value, ok := strings.Cut(pair, ":")
		if _, repeated := launch.Headers[key]; !ok || repeated {
			return nil, misusef("--header number %d must be 'KEY: VALUE', with a KEY not given before", i+1)
		}
		launch.Headers[key] = strings.TrimSpace(value)
	}
	return &config.Server{Name: name, Launch: launch}, nil
}

func newServer(name, command string, args, env []string) (*config.Server, error) {
	server := &config.Server{Name: name, Launch: config.Launch{Command: command, Args: args, Env: map[string]string{}}}
	for i, pair := range env {
		key, value, ok := strings.Cut(pair, "=")
		if _, repeated := server.Env[key]; !ok || repeated {
			// The flag is not quoted: it may be a bare token.
			return nil, misusef("--env number %d must be KEY=VALUE, with a KEY not given before", i+1)
		}
		server.Env[key] = value
	}
	// The server starts in the editor's folder, not in this one.
	if strings.Contains(filepath.ToSlash(command), "/") && !filepath.IsAbs(command) && !underHome(command) {
		folder, err := os.Getwd()
		if err != nil {
			return nil, fmt.Errorf("cannot find the current folder: %w; give the command's whole path", err)
		}
		server.Command = filepath.Join(config.Literal(folder), command)
	}
	return server, nil
}

func underHome(command string) bool { return strings.HasPrefix(filepath.ToSlash(command), "~/") }

// connectLine names a home that is not the default, because editors do not pass MCPGUARD_HOME on.
func (a *app) connectLine(server *config.Server) string {
	line := "mcpguard connect " + server.Name
	if user, _ := os.UserHomeDir(); filepath.Join(user, ".mcpguard") != string(a.home) {
		line += ` --home "` + textutil.Escape(string(a.home)) + `"`
	}
	if count := server.ArgSlots(); count > 0 {
		line += " --" + strings.Repeat(" ARG", count)
	}
	return line
}

// enforceEdit makes the edited file the last good config, and puts it in force in a running daemon.
func (a *app) enforceEdit(ctx context.Context) (*config.Config, error) {
	cfg, _, problem := config.NewSource(a.home).Refresh()
	if err := control.Reload(ctx, a.home); err != nil {
		return cfg, fmt.Errorf("the config is saved, but the daemon did not confirm it: %w; see `mcpguard status`", err)
	}
	return cfg, problem
}

func (a *app) adviseOnServer(w io.Writer, cfg *config.Config, server *config.Server) {
	note := func(format string, args ...any) { fmt.Fprintln(w, textutil.Escape(fmt.Sprintf(format, args...))) }
	if server.Remote() {
		if len(server.Headers) == 0 {
			note("If it needs a login, do that before you start the editor: mcpguard login %s", server.Name)
		}
	} else if _, err := exec.LookPath(server.Command); err != nil && !underHome(server.Command) {
		note("Note: %q is not a program on this shell's PATH. The editor must be able to find it.", server.Command)
	}
	entries, err := secrets.List(a.home, cfg)
	if err != nil {
		note("Note: cannot tell whether its secrets are set: %v", err)
	}
	for _, entry := range entries {
		if entry.Source == secrets.SourceMissing && slices.Contains(entry.UsedBy, server.Name) {
			note("Note: secret %[1]s is not set yet. Run: mcpguard secret set %[1]s", entry.Name)
		}
	}
}

func (a *app) removeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove a server from the config",
		Example: "  mcpguard remove github",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.home.Create(); err != nil {
				return err
			}
			if err := config.RemoveServer(cmd.Context(), a.home.Config(), args[0]); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(),
				"Removed %s. Take it out of your editor too. Secrets are kept: see `mcpguard secret list`.\n", args[0])
			if _, err := a.enforceEdit(cmd.Context()); err != nil {
				return err
			}
			return control.RetireTokens(cmd.Context(), a.home, args[0])
		},
	}
}

func (a *app) sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "suggest NAME",
		Short:   "Print a sandbox block to start from, and change nothing",
		Example: "  mcpguard sandbox suggest github\n  mcpguard sandbox suggest github --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			draft, err := suggest.Run(a.home, args[0])
			if err != nil {
				return err
			}
			return show(cmd, draft, false, plain(draft.TOML()))
		},
	}
	return group("sandbox", "Confine a server's files, network and secrets", withJSON(cmd))
}
