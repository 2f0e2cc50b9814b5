package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/spf13/cobra"
)

func (a *app) allowCommand() *cobra.Command {
	var (
		host, read, write string
		yes               bool
	)
	cmd := &cobra.Command{
		Use:     "allow SERVER (--host HOST | --read PATH | --write PATH)",
		Short:   "Open one host, file or folder that a server's sandbox has refused",
		Example: "  mcpguard allow github --host uploads.github.com\n  mcpguard allow files --write ~/notes",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(slices.DeleteFunc([]string{host, read, write}, func(v string) bool { return v == "" })) != 1 {
				return misusef("give one of --host, --read and --write")
			}
			server, err := a.sandboxed(args[0])
			if err != nil {
				return err
			}
			opening, err := a.opening(host, cmp.Or(read, write), write != "")
			if err != nil {
				return err
			}
			what, out := server.Name+" "+textutil.Escape(opening.words), cmd.OutOrStdout()
			if !opening.addTo(new(*server.Sandbox)) {
				fmt.Fprintf(out, "Nothing was changed: the sandbox already lets %s.\n", what)
				return nil
			}
			if opening.caution != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", opening.caution)
			}
			if agreed, err := confirm(cmd, "Let "+what+"?", yes); !agreed {
				return err
			}
			server, err = a.sandboxed(args[0]) // the question may have stood for long
			if err != nil {
				return err
			}
			opening.addTo(server.Sandbox)
			if err := config.SetHardening(cmd.Context(), a.home.Config(), server.Name, server.Hardening()); err != nil {
				return err
			}
			if _, err := a.enforceEdit(cmd.Context()); err != nil {
				return err
			}
			fmt.Fprintf(out, "The sandbox now lets %s, from its next call on.\n", what)
			return nil
		},
	}
	cmd.Flags().StringVar(&host, "host", "", "let it connect to this `host`, which may have a port")
	cmd.Flags().StringVar(&read, "read", "", "let it read this `path`")
	cmd.Flags().StringVar(&write, "write", "", "let it read and change this `path`")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func (a *app) sandboxed(name string) (*config.Server, error) {
	cfg, err := config.Load(a.home.Config())
	if err != nil {
		return nil, err
	}
	server, err := cfg.Server(name)
	if err == nil && server.Sandbox == nil {
		err = fmt.Errorf("%s has no sandbox, so mcpguard keeps it from no host or file", name)
	}
	return server, err
}

// opening is one more host or path for a sandbox.
type opening struct {
	host, path     string
	write          bool
	words, caution string
}

func (a *app) opening(host, path string, write bool) (opening, error) {
	if host != "" {
		pattern, err := hosts.Parse(host)
		if err != nil {
			return opening{}, misuse{err}
		}
		o := opening{host: pattern.String(), words: "connect to " + pattern.String()}
		if pattern.Wildcard {
			o.caution = "Whoever has a name that this matches can be sent all that the server reads."
		}
		return o, nil
	}
	if user, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+"/", "~/") { // a shell leaves --read=~/x
		path = user + path[1:]
	}
	whole, err := filepath.Abs(path)
	if err == nil {
		whole, err = sandbox.Grantable(a.home, whole)
	}
	if errors.Is(err, os.ErrNotExist) {
		return opening{}, fmt.Errorf("%s does not exist; create it, or name its folder", path)
	}
	if err != nil {
		return opening{}, fmt.Errorf("no sandbox can be given %s: %w", path, err)
	}
	return opening{
		path: config.Literal(whole), write: write, caution: sandbox.Caution(os.Environ(), whole, write),
		words: map[bool]string{false: "read ", true: "read and change "}[write] + whole,
	}, nil
}

// addTo reports whether the sandbox lacked it.
func (o opening) addTo(b *config.Sandbox) bool {
	switch {
	// The first host would close a fence's network to all others.
	case o.host != "" && (slices.Contains(b.AllHosts(), o.host) || b.Fenced() && len(b.AllHosts()) == 0):
		return false
	case o.host != "":
		b.Hosts = append(slices.Clone(b.Hosts), o.host)
	case slices.Contains(b.Write, o.path) || !o.write && slices.Contains(b.Read, o.path):
		return false
	case o.write:
		b.Write = append(slices.Clone(b.Write), o.path)
	default:
		b.Read = append(slices.Clone(b.Read), o.path)
	}
	return true
}
