// Package run starts a whole agent behind the fence, and opens its sessions for it from outside.
package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/confine/egress"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Run is one run of an agent.
type Run struct {
	Home  home.Dir
	Place editors.Place
	sandbox.Agent
	// Serve does what a call through the door asks, and returns its exit code.
	Serve func(ctx context.Context, call Call, origin *control.Origin, stdin io.Reader, stdout, stderr io.Writer) (int, error)

	name     string          // the agent's, in the log
	files    []*editors.File // as they were before it could change them
	writable []string
	refused  sync.Map // the hosts that it lacked
}

// Wait runs the agent on this process's terminal, and returns its exit code.
func (r *Run) Wait(ctx context.Context) (int, error) {
	if runtime.GOOS == "windows" {
		return 0, errors.New("there is no wall on Windows; run the agent in WSL 2")
	}
	r.Dir, r.Env = r.Place.Cwd, r.Place.Env
	r.name = fmt.Sprintf("%s-run-%s", textutil.Line(filepath.Base(r.Command[0]), 32), strings.ToLower(rand.Text()[:6]))
	door, err := r.listen()
	if err != nil {
		return 0, fmt.Errorf("cannot open the agent's socket: %w", err)
	}
	defer func() { _, _ = door.Close(), os.Remove(r.Door) }()
	looked := make(chan state)
	go func() { looked <- r.look() }()
	box, err := sandbox.NewAgent(ctx, r.Home, r.Agent)
	before := <-looked
	if err != nil {
		return 0, fmt.Errorf("the agent was not started: %w", err)
	}
	r.files, r.writable = before.files, r.Writable()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go r.attend(ctx, door)
	code, err := r.start(box)
	box.Close()
	if err == nil {
		r.report(before, os.Stderr)
	}
	return code, err
}

func (r *Run) listen() (*net.UnixListener, error) {
	r.Door = filepath.Join(r.Home.Doors(), rand.Text()[:6])
	if err := errors.Join(r.Home.Create(), os.MkdirAll(r.Home.Doors(), 0o700)); err != nil {
		return nil, err
	}
	sweepDoors(r.Home)
	return control.WithAddress(r.Door, func(address *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix("unix", address)
	})
}

func (r *Run) start(box *sandbox.Box) (int, error) {
	proxy, err := egress.New(egress.Options{Hosts: box.Hosts, Env: r.Env, Report: func(d egress.Decision) {
		if !d.Allowed && d.Entry != "" {
			r.refused.Store(d.Entry, nil)
		}
	}})
	if err != nil {
		return 0, err
	}
	defer proxy.Close()
	path, err := proc.LookPath(r.Command[0], r.Dir, r.Env)
	if err != nil {
		return 0, err
	}
	cmd := &exec.Cmd{
		Path: path, Args: r.Command, Env: slices.Clone(r.Env), Dir: r.Dir, Stdin: os.Stdin, Stdout: os.Stdout,
		Stderr: os.Stderr,
	}
	if self, err := os.Executable(); err == nil && len(r.Hosts) > 0 && proc.Getenv(r.Env, "GIT_SSH_COMMAND") == "" {
		cmd.Env = append(cmd.Env, "GIT_SSH_COMMAND=ssh -o "+
			textutil.ShellWord("ProxyCommand="+textutil.ShellWord(self)+" run --tunnel %h:%p"))
	}
	// The terminal sends the first two to the agent itself.
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	runtime.LockOSThread() // Linux ends the agent with the thread that started it
	defer runtime.UnlockOSThread()
	if _, err := box.Start(cmd, proc.Heritage{Umask: proc.Umask(), Terminal: true}, proxy); err != nil {
		return 0, fmt.Errorf("the agent was not started: %w", err)
	}
	go func() {
		for s := range signals {
			if s == syscall.SIGTERM || s == syscall.SIGHUP {
				_ = cmd.Process.Signal(s)
			}
		}
	}()
	_ = cmd.Wait()
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// origin takes from a call only the server's name and, if they are harmless, its arguments.
func (r *Run) origin(call Call) (*control.Origin, error) {
	cfg, _ := config.InForce(r.Home) // the daemon says what is wrong with it
	server := cmp.Or(cfg.Servers[call.Server], &config.Server{Name: call.Server})
	if call.Server != "" && config.ValidName(call.Server) != nil {
		return nil, errors.New("that is no server's name")
	}
	origin := setup.Origin(r.Place, r.files, server, call.Args...)
	if !slices.Equal(origin.Args.Strings(), call.Args) {
		for _, arg := range call.Args {
			if !filepath.IsAbs(arg) || filepath.Clean(arg) != r.Dir && filepath.Clean(arg) != r.Project() {
				return nil, fmt.Errorf("behind `mcpguard run`, a server takes only the arguments in its editor's " +
					"entry, or the project's folder")
			}
		}
		origin.Args = control.Texts(call.Args)
	}
	env := origin.Env.Strings()
	path := slices.DeleteFunc(filepath.SplitList(proc.Getenv(env, "PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder) || settings.Within(folder, r.Project())
	})
	origin.Env = control.Texts(append(env, "PATH="+strings.Join(path, string(os.PathListSeparator))))
	origin.Agent, origin.Cwd, origin.Beside, origin.Inspect = r.name, control.Text(r.Dir), r.writable, false
	return origin, nil
}

func (r *Run) report(before state, out io.Writer) {
	after := r.look()
	changed := slices.Concat(slices.Collect(maps.Keys(before.runs)), slices.Collect(maps.Keys(after.runs)))
	slices.Sort(changed)
	changed = slices.DeleteFunc(slices.Compact(changed), func(what string) bool {
		return before.runs[what] == after.runs[what]
	})
	if len(changed) > 0 {
		fmt.Fprintln(out, "mcpguard: these changed while the agent ran. What they start runs with no wall, the next "+
			"time that it is started without one:")
	}
	for _, what := range changed {
		how := "changed"
		if before.runs[what] == "" {
			how = "added"
		} else if after.runs[what] == "" {
			how = "removed"
		}
		fmt.Fprintf(out, "  %-8s%s\n", how, textutil.Escape(what))
	}
	var hosts []string
	for entry := range r.refused.Range {
		hosts = append(hosts, entry.(string))
	}
	if slices.Sort(hosts); len(hosts) > 0 {
		fmt.Fprintf(out, "mcpguard: the agent was kept from %s. To allow one, add it with --host.\n",
			textutil.Line(strings.Join(hosts, ", "), 400))
	}
}
