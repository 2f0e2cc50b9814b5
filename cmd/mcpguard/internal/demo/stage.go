// Package demo shows the guards at work on a real daemon, and checks that each one held.
package demo

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const (
	patience  = time.Minute // for the whole demo, which takes under a second
	textWidth = 68
)

// Run plays every scene in a temporary home, and leaves nothing behind. program is the mcpguard
// binary. It fails if a guard did not hold.
func Run(ctx context.Context, program string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("it ran out of time"))
	defer cancel()
	s, err := newStage(ctx, program, out)
	if err != nil {
		return err
	}
	defer func() {
		if ctx.Err() != nil {
			err = fmt.Errorf("the demo was stopped: %w", context.Cause(ctx))
		}
		err = errors.Join(err, s.close())
	}()
	fmt.Fprint(out, "A client calls a sample MCP server through mcpguard. The server keeps its own\n"+
		"count of what reaches it. All of this runs in a temporary folder, and touches\n"+
		"neither your settings nor your keychain.\n")
	if err := s.open(); err != nil {
		return fmt.Errorf("cannot set the demo up: %w", err)
	}
	return s.play()
}

func (s *stage) play() error {
	failed := 0
	for i, scene := range scenes {
		s.heading(fmt.Sprintf("%d. %s", i+1, scene.title))
		s.faults = nil
		scene.play(s)
		if err := s.ctx.Err(); err != nil {
			return err
		}
		for _, fault := range s.faults {
			s.show(s.style.Bad, "FAILED", fault)
		}
		failed += min(len(s.faults), 1)
	}
	s.heading("$ mcpguard status")
	report.GatherHome(s.ctx, s.home).Print(s.out, s.style)
	if failed > 0 {
		return fmt.Errorf("a guard did not hold: %d of %d scenes failed; see FAILED above", failed, len(scenes))
	}
	fmt.Fprintf(s.out, "\n%s To guard a server of your own: mcpguard add --help\n", s.style.Good("Every guard held."))
	return nil
}

func (s *stage) heading(text string) { fmt.Fprintf(s.out, "\n%s\n", s.style.Bold(text)) }

// show prints text under a label, wrapped to fit 80 columns.
func (s *stage) show(paint func(string) string, label, text string) {
	if s.ctx.Err() != nil {
		return // what an interruption breaks is no finding
	}
	words := strings.Fields(textutil.Escape(strings.Join(strings.Fields(text), " ")))
	for len(words) > 0 {
		fit := 1
		for fit < len(words) && len(strings.Join(words[:fit+1], " ")) <= textWidth {
			fit++
		}
		fmt.Fprintf(s.out, "   %s %s\n", paint(fmt.Sprintf("%-8s", label)), strings.Join(words[:fit], " "))
		label, words = "", words[fit:]
	}
}

// must fails the scene on an error.
func (s *stage) must(err error) bool {
	if err != nil {
		s.faults = append(s.faults, err.Error())
	}
	return err == nil
}

// check prints a claim if it is true, and fails the scene if not.
func (s *stage) check(holds bool, format string, values ...any) {
	if claim := fmt.Sprintf(format, values...); holds {
		s.show(s.style.Dim, "checked", claim)
	} else {
		s.faults = append(s.faults, "not true: "+claim)
	}
}

const serverName, secretName = "sample", "token"

// stage is what the scenes play on: a temporary home, its daemon, and a client of the sample server.
type stage struct {
	ctx     context.Context
	program string
	folder  string
	home    home.Dir
	secret  string

	daemon, shim *child
	editor       *editor

	out    io.Writer
	style  desktop.Style
	faults []string // of the present scene
}

func newStage(ctx context.Context, program string, out io.Writer) (*stage, error) {
	folder, err := os.MkdirTemp("", "mcpguard-demo")
	if err == nil {
		folder, err = filepath.Abs(folder)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a temporary folder: %w; set TMPDIR to one that you can write to", err)
	}
	return &stage{
		ctx: ctx, program: program, folder: folder, home: home.Dir(filepath.Join(folder, ".mcpguard")),
		secret: rand.Text(), out: out, style: desktop.StyleFor(out),
	}, nil
}

// open does what a user would: store a secret, add a server, and connect an editor.
func (s *stage) open() error {
	if err := s.home.Create(); err != nil {
		return err
	}
	// Named outright, the file store keeps the demo out of the keychain on every system.
	if err := os.WriteFile(s.home.Config(), []byte("keystore = \"file\"\n"), 0o600); err != nil {
		return err
	}
	if _, err := s.run(s.secret, "secret", "set", secretName); err != nil {
		return err
	}
	if _, err := s.run("", "add", serverName, "--env", tokenVariable+"=${secret:"+secretName+"}",
		"--", config.Literal(s.program), "demo", "server", config.Literal(s.tally())); err != nil {
		return err
	}
	if err := s.startDaemon(); err != nil {
		return err
	}
	return s.connect()
}

// startDaemon does not leave it to the shim, whose daemon could still be starting when close looks for it.
func (s *stage) startDaemon() (err error) {
	s.daemon, err = start(s.command("daemon", "run"))
	if err != nil {
		return err
	}
	for {
		if client, err := control.Dial(s.home); err == nil {
			return client.Close()
		}
		select {
		case <-s.daemon.exited:
			return fmt.Errorf("the daemon did not start: %s", &s.daemon.stderr)
		case <-s.ctx.Done():
			return s.ctx.Err()
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// close ends the shim first, because a shim replaces a daemon that has gone.
func (s *stage) close() error {
	s.shim.kill()
	_ = control.Stop(context.WithoutCancel(s.ctx), s.home, func() {}) // one that does not listen yet has no servers
	s.daemon.kill()
	return os.RemoveAll(s.folder)
}

// command is one of mcpguard's, with nothing of the user's environment.
func (s *stage) command(words ...string) *exec.Cmd {
	cmd := exec.Command(s.program, words...)
	cmd.Dir = s.folder
	cmd.Env = []string{
		"HOME=" + s.folder,
		"USERPROFILE=" + s.folder,
		"DBUS_SESSION_BUS_ADDRESS=unix:path=" + filepath.Join(s.folder, "no-bus"),
	}
	return cmd
}

// run runs a command to its end, and returns what it printed.
func (s *stage) run(input string, words ...string) (string, error) {
	cmd := s.command(words...)
	var stdout strings.Builder
	cmd.Stdin, cmd.Stdout = strings.NewReader(input), &stdout
	c, err := start(cmd)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(s.ctx, c.kill)()
	<-c.exited
	if !cmd.ProcessState.Success() {
		return "", fmt.Errorf("mcpguard %s: %s: %s%s", strings.Join(words, " "), cmd.ProcessState, &stdout, &c.stderr)
	}
	return stdout.String(), nil
}

func (s *stage) tally() string { return filepath.Join(s.folder, "calls-received") }

// arrivals is the sample server's own account of the calls that reached it, by tool name.
func (s *stage) arrivals() []string {
	text, err := os.ReadFile(s.tally())
	s.must(err)
	return strings.Fields(string(text))
}

// search reads every file of the demo, and counts those that hold text.
func (s *stage) search(text string) (holding, searched int) {
	files := os.DirFS(s.folder)
	s.must(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		// Windows does not let a locked file be read.
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) == ".lock" {
			return err
		}
		content, err := fs.ReadFile(files, path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the daemon replaces files as it runs
		}
		searched++
		if bytes.Contains(content, []byte(text)) {
			holding++
		}
		return err
	}))
	return holding, searched
}

// child is a process that the demo started.
type child struct {
	process *os.Process
	exited  chan struct{}
	stderr  bytes.Buffer // readable once it has exited
}

// start keeps the child from the terminal's Ctrl-C, so that close can end things in order.
func start(cmd *exec.Cmd) (*child, error) {
	c := &child{exited: make(chan struct{})}
	cmd.Stderr, cmd.WaitDelay = &c.stderr, time.Second
	if err := proc.StartDetached(cmd); err != nil {
		return nil, err
	}
	c.process = cmd.Process
	go func() {
		_ = cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

func (c *child) kill() {
	if c != nil {
		_ = c.process.Kill()
		<-c.exited
	}
}
