// Command mcpguard is a local security daemon for MCP servers.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func main() { os.Exit(execute(os.Args[1:])) }

// app is what every command shares. Its home is set before any command runs.
type app struct {
	home home.Dir
}

// misuse is an error in how a command was called. It exits 2.
type misuse struct{ error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

// errReported exits 1 without a word, for a command that has printed its findings.
var errReported = errors.New("reported")

var errWalled = errors.New("this agent runs behind `mcpguard run`, where mcpguard's own files and commands are " +
	"closed. Ask the user to do this in a terminal of their own")

// exitCode ends the command with another program's code, and no word.
type exitCode int

func (exitCode) Error() string { return "reported" }

func exitWith(code int, err error) error {
	if err != nil {
		return err
	}
	return exitCode(code)
}

func execute(args []string) int {
	var (
		a        app
		homeFlag string
		accepted bool // cobra took the arguments, so a later error is not misuse
	)
	root := &cobra.Command{
		Use:           "mcpguard",
		Short:         "A local security daemon for MCP servers",
		Example:       "  mcpguard scan\n  mcpguard setup\n  mcpguard status",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			accepted = true
			a.home, err = home.Find(homeFlag)
			path := strings.TrimPrefix(cmd.CommandPath(), "mcpguard ")
			if err == nil && !slices.Contains(strings.Fields("connect hook run version help"), path) && a.home.Walled() {
				return errWalled
			}
			return err
		},
	}
	root.PersistentFlags().StringVar(&homeFlag, "home", "",
		"mcpguard's `folder` (default $MCPGUARD_HOME, or ~/.mcpguard)")
	root.AddGroup(sections...)
	root.AddCommand(a.commands()...)
	a.forUser(root)
	root.SetArgs(args)

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if code, is := errors.AsType[exitCode](err); is {
		return int(code)
	}
	if errors.Is(err, errReported) || errors.Is(err, setup.ErrIncomplete) {
		return 1
	}
	for line := range strings.SplitSeq("mcpguard: "+strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(os.Stderr, textutil.Escape(strings.ReplaceAll(line, "\t", "  ")))
	}
	if !accepted || errors.As(err, new(misuse)) {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return 2
	}
	return 1
}

// group is a command that only holds others. A word that names none of them is misuse.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, command := range commands {
		cmd.Example += command.Example + "\n"
	}
	cmd.Example = strings.TrimSuffix(cmd.Example, "\n")
	cmd.AddCommand(commands...)
	return cmd
}

// printJSON is how every --json prints, but for the log's lines, which are stored escaped.
func printJSON[T any](w io.Writer, report T) error {
	text, err := textutil.Indented(report)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// withJSON gives a command the flag that show reads.
func withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

// show prints a report as JSON or with text. One that has failed then makes the command exit 1.
func show[T any](cmd *cobra.Command, report T, failed bool, text func(io.Writer, desktop.Style)) (err error) {
	out := bufio.NewWriter(cmd.OutOrStdout()) // which keeps the first error of a write
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		err = printJSON(out, report)
	} else {
		text(out, desktop.StyleFor(cmd.OutOrStdout()))
	}
	if err := cmp.Or(err, out.Flush()); err != nil || !failed {
		return err
	}
	return errReported
}

// plain is a text for show that has no style.
func plain(text string) func(io.Writer, desktop.Style) {
	return func(w io.Writer, _ desktop.Style) { fmt.Fprint(w, text) }
}

// sections are the headings of the help, in the order that a new user meets them.
var sections = []*cobra.Group{
	{ID: "start", Title: "Get started:"},
	{ID: "servers", Title: "Servers and credentials:"},
	{ID: "decide", Title: "Decide what may run:"},
	{ID: "look", Title: "Look back:"},
}

func (a *app) commands() []*cobra.Command {
	all := []*cobra.Command{a.daemonCommand(), versionCommand()}
	for i, commands := range [][]*cobra.Command{
		{demoCommand(), a.scanCommand(), a.setupCommand(), a.statusCommand(), a.runCommand(), a.uiCommand(), a.uninstallCommand()},
		{
			a.addCommand(), a.removeCommand(), a.connectCommand(), a.hookCommand(), a.secretCommand(),
			a.loginCommand(), a.logoutCommand(), a.tokenCommand(), a.hardenCommand(), a.sandboxCommand(),
		},
		{
			a.reviewCommand(), a.approveCommand(), a.denyCommand(), a.revokeCommand(), a.restoreCommand(),
			a.flowCommand(), a.allowCommand(),
			a.lockCommand(), a.checkCommand(), a.upgradeCommand(),
		},
		{a.logCommand(), a.toolsCommand(), a.rulesCommand()},
	} {
		for _, command := range commands {
			command.GroupID = sections[i].ID
		}
		all = append(all, commands...)
	}
	return all
}

// confirm asks a person. With no terminal there is none, and a piped answer does not count.
func confirm(cmd *cobra.Command, question string, yes bool) (bool, error) {
	if yes {
		return true, nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return false, misusef("nothing was changed: this asks first, so run it in a terminal, or add --yes")
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", question)
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		cmd.Annotations = map[string]string{declined: "yes"}
		return false, nil
	}
	return true, nil
}

// durationFlag takes a time as the config does, days included.
type durationFlag time.Duration

func (d *durationFlag) Set(text string) error {
	parsed, ok := settings.ParseDuration(text)
	if !ok {
		return errors.New("write a time such as 30m, 4h or 7d")
	}
	*d = durationFlag(parsed)
	return nil
}

func (d *durationFlag) String() string {
	if *d == 0 {
		return "" // so that the help names no default
	}
	return time.Duration(*d).String()
}

func (*durationFlag) Type() string { return "time" }

func versionCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  mcpguard version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(cmd, map[string]string{"version": proc.Version()}, false,
				plain("mcpguard "+proc.Version()+"\n"))
		},
	})
}
