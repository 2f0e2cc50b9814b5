package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// loosens reports whether a command, with its flags, loosens protection or gives out a credential.
func loosens(cmd *cobra.Command) bool {
	on := func(flag string) bool { set, _ := cmd.Flags().GetBool(flag); return set }
	switch strings.TrimPrefix(cmd.CommandPath(), "mcpguard ") {
	case "approve", "restore", "flow clear", "allow", "uninstall", "add", "login", "token new", "secret set",
		"secret move", "ui":
		return true
	case "setup", "harden":
		return on("undo") && !on("dry-run")
	case "upgrade":
		return !on("check")
	case "token headers": // an agent's own config runs it, for what `connect` would give that too
		return cmd.Flags().Changed("ttl") && lifetime(cmd) > defaultTTL
	}
	return false
}

func lifetime(cmd *cobra.Command) time.Duration {
	return time.Duration(*cmd.Flags().Lookup("ttl").Value.(*durationFlag))
}

// forUser has a command that loosens refuse an agent, and log its caller.
func (a *app) forUser(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		a.forUser(sub)
	}
	run := cmd.RunE
	if run == nil {
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !loosens(cmd) {
			return run(cmd, args)
		}
		act := ledger.Act{Caller: proc.Caller(os.Environ()), What: describeAct(cmd, args)}
		if agent := a.callingAgent(cmd.Context()); agent != "" {
			act.Refused = true
			_ = control.NoteAct(cmd.Context(), a.home, act)
			return fmt.Errorf("`mcpguard %s` is the user's decision, and this runs inside %s. Nothing was changed. Do "+
				"not look for another way: tell the user what you need and why, and ask them to run it in a terminal "+
				"of their own", act.What, agent)
		}
		err := run(cmd, args)
		done := (err == nil || errors.Is(err, setup.ErrIncomplete)) && cmd.Annotations[declined] == ""
		if !done || cmd.Name() == "uninstall" || cmd.Flags().Changed("serve") { // the page's process is part of `ui`
			return err
		}
		if unlogged := control.NoteAct(cmd.Context(), a.home, act); unlogged != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "mcpguard: done, but not logged:", textutil.Escape(unlogged.Error()))
		}
		return err
	}
}

// declined is the annotation of a command whose question the user has answered with no.
const declined = "declined"

// describeAct is the command line, less what may hold a credential.
func describeAct(cmd *cobra.Command, args []string) string {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args = args[:dash]
	}
	if cmd.Parent().Name() == "secret" { // a value may have been typed after the name
		args = args[:min(len(args), 1)]
	}
	words := append(strings.Fields(cmd.CommandPath())[1:], args...)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if slices.Contains(strings.Fields("all undo print"), flag.Name) {
			words = append(words, "--"+flag.Name)
		} else if slices.Contains(strings.Fields("for ttl to host read write scope"), flag.Name) {
			words = append(words, "--"+flag.Name, strings.Trim(flag.Value.String(), "[]"))
		}
	})
	for i, word := range words {
		words[i] = textutil.ShellWord(textutil.Cut(word, 128))
	}
	return strings.Join(words, " ")
}

// These agents have no terminal of their user's inside them, as an editor has: by client, and by process.
const (
	terminalAgents = "claude-code codex gemini opencode copilot-cli github-copilot-developer"
	agentPrograms  = "claude codex gemini opencode .opencode copilot node bun mainthread"
)

func hasPrefixIn(prefixes, name string) bool {
	return slices.ContainsFunc(strings.Fields(prefixes), func(prefix string) bool {
		return strings.HasPrefix(strings.ToLower(name), prefix)
	})
}

// callingAgent names the coding agent that this process runs inside, and how that shows.
func (a *app) callingAgent(ctx context.Context) string {
	if agent, variable := proc.Marked(os.Environ()); agent != "" {
		return agent + " (" + variable + " is set)"
	}
	_, reply, err := control.Ask(ctx, a.home, control.Request{Op: control.OpStatus})
	if err != nil || reply.Live == nil {
		return ""
	}
	clients := map[string]string{}
	for _, agent := range reply.Live.Agents {
		// Or an event that is piped in by hand would make an agent of the user's terminal.
		if !agent.Hooked.IsZero() && hasPrefixIn(agentPrograms, agent.Name) {
			clients[agent.Name] = agent.Client
		}
	}
	for _, s := range reply.Live.Sessions {
		clients[s.Agent] = cmp.Or(clients[s.Agent], s.Client)
	}
	for _, ancestor := range proc.Ancestors() {
		if client := clients[ancestor]; hasPrefixIn(terminalAgents, client) {
			return textutil.Line(client, 40) + " (it started this command)"
		}
	}
	return ""
}
