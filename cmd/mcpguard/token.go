package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "Make, list and revoke the tokens that open a server over HTTP",
		a.tokenNew(), a.tokenHeaders(), a.tokenList(), a.tokenRevoke())
}

const defaultTTL = 8 * time.Hour

// tokenFlags is what both ways of making a token take.
type tokenFlags struct {
	ttl   time.Duration
	agent string
}

func (f *tokenFlags) addTo(cmd *cobra.Command, defaultAgent string) {
	f.ttl = defaultTTL
	cmd.Flags().Var((*durationFlag)(&f.ttl), "ttl", "how long the token lasts")
	cmd.Flags().StringVar(&f.agent, "agent", "", "the `name` of the agent that its sessions belong to (default: "+
		defaultAgent+")")
}

func (a *app) newToken(
	ctx context.Context, server string, flags tokenFlags, forEditor bool,
) (*control.NewToken, error) {
	if flags.ttl <= 0 || flags.ttl > limits.TokenLife {
		return nil, misusef("--ttl must be above zero and at most a year, as in 30m or 7d")
	}
	origin, err := connect.Here(server, flags.agent, nil)
	if err != nil {
		return nil, err
	}
	if flags.agent == "" && !forEditor {
		origin.Agent = "" // the terminal is not who will use it
	}
	reply, err := control.Call(ctx, a.home, control.Request{Op: control.OpNewToken, Origin: origin, TTL: flags.ttl})
	return reply.Token, err
}

func (a *app) tokenNew() *cobra.Command {
	var flags tokenFlags
	cmd := &cobra.Command{
		Use:     "new SERVER",
		Short:   "Make a token for one server, which will start in this folder",
		Example: "  mcpguard token new github --ttl 1h",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			token, err := a.newToken(cmd.Context(), args[0], flags, false)
			if err != nil {
				return err
			}
			return show(cmd, token, false, plain(fmt.Sprintf("URL     %s\nHeader  Authorization: Bearer %s\n\n"+
				"It is shown only now, and lasts until %s. To end it sooner: mcpguard token revoke %s\n",
				token.URL, token.Token, token.Expires.Local().Format(time.DateTime), token.ID)))
		},
	}
	flags.addTo(cmd, "one of its own")
	return withJSON(cmd)
}

func (a *app) tokenHeaders() *cobra.Command {
	var flags tokenFlags
	cmd := &cobra.Command{
		Use:     "headers SERVER",
		Short:   "Print a new token as a JSON object of headers, for an editor that runs a helper",
		Example: "  mcpguard token headers github",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			token, err := a.newToken(cmd.Context(), args[0], flags, true)
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), map[string]string{"Authorization": "Bearer " + token.Token})
		},
	}
	flags.addTo(cmd, "the editor's process")
	return cmd
}

func (a *app) tokenList() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Short:   "List the live tokens, without their values",
		Example: "  mcpguard token list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			live, err := control.ListTokens(a.home)
			if err != nil {
				return err
			}
			text := "ID\tSERVER\tEXPIRES\tAGENT\tFOLDER\n"
			for _, t := range live {
				text += fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", t.ID, textutil.Escape(t.Server),
					t.Expires.Local().Format(time.DateTime), textutil.Escape(t.Agent), textutil.Escape(t.Folder))
			}
			if len(live) == 0 {
				text = "No live tokens. Make one: mcpguard token new SERVER\n"
			}
			return show(cmd, live, false, plain(report.Columns(text)))
		},
	})
}

func (a *app) tokenRevoke() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a token now, with its streams and its servers",
		Example: "  mcpguard token revoke k3x7q2ma",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := control.Call(cmd.Context(), a.home,
				control.Request{Op: control.OpRevokeToken, Name: args[0]}); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s.\n", args[0])
			return nil
		},
	}
}
