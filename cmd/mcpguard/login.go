package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/vault/logins"
)

func (a *app) loginCommand() *cobra.Command {
	var request logins.Request
	var scopes []string
	cmd := &cobra.Command{
		Use:     "login SERVER [-- ARG...]",
		Short:   "Log in to a remote server with OAuth, once for every editor",
		Example: "  mcpguard login tracker\n  mcpguard login tracker --scope issues:write --for 1h",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Scopes = strings.Fields(strings.Join(scopes, " "))
			switch {
			case len(args) > 1 && cmd.ArgsLenAtDash() != 1:
				return misusef("login takes one server; values for its ${arg:N} follow --")
			case len(request.Scopes) < len(scopes) || slices.ContainsFunc(request.Scopes, func(s string) bool {
				return !logins.ValidScope(s)
			}):
				return misusef("--scope takes a scope's name, as in files:write")
			case cmd.Flags().Changed("for") && (request.For <= 0 || len(scopes) == 0):
				return misusef("--for takes a time above zero, and needs a --scope to add, as in --scope files:write " +
					"--for 1h")
			}
			request.Server, request.Args, request.Env = args[0], args[1:], os.Environ()
			request.Cwd, _ = os.Getwd() // a server that needs it says so
			request.Pasted, request.Out = logins.Lines(cmd.InOrStdin()), cmd.OutOrStdout()
			return logins.Login(cmd.Context(), a.home, request)
		},
	}
	cmd.Flags().StringArrayVar(&scopes, "scope", nil, "add a `scope` to those held; may be repeated")
	cmd.Flags().Var((*durationFlag)(&request.For), "for", "let the added scopes lapse after this long")
	cmd.Flags().BoolVar(&request.NoBrowser, "no-browser", false, "only print the address")
	return cmd
}

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "logout SERVER",
		Short:   "End a login now, and revoke it at its issuer",
		Example: "  mcpguard logout tracker",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return logins.Logout(cmd.Context(), a.home, args[0], os.Environ(), cmd.OutOrStdout())
		},
	}
}
