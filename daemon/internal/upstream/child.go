package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/mcp"
)

// grace is how long a server gets to go after its input ends, and again after SIGTERM.
const grace = time.Second

// child is a server process, with everything that it starts.
type child struct {
	cmd                   *exec.Cmd
	stdin, stdout, stderr *os.File
	lines                 *mcp.Reader
	out                   []byte
	walls                 *walls // nil without a sandbox

	exited, drained chan struct{} // the process has been waited for; its stderr has ended
	end             func()        // ends the tree, once
	orphaned        atomic.Bool   // the tree is gone, so whatever still holds stdout has escaped it
}

func (l *Launcher) startChild(
	filled config.Filled, box *confinement, origin *control.Origin, diagnostics io.Writer,
) (mcp.Conn, error) {
	if info, err := os.Stat(filled.Dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("its folder %s does not exist; create it, or change the server's cwd", filled.Dir)
	}
	path, err := proc.LookPath(filled.Command, filled.Dir, filled.Env)
	if err != nil {
		return nil, fmt.Errorf("%w; install it, or give its full path as `command` in %s", err, l.Home.Config())
	}
	args, container := labelContainer(path, filled.Args, filled.Env)
	c := &child{
		cmd: proc.Command(context.Background(), path, args...), exited: make(chan struct{}),
		drained: make(chan struct{}),
	}
	c.cmd.Args[0], c.cmd.Dir, c.cmd.Env = filled.Command, filled.Dir, filled.Env
	release, err := l.lease(filled)
	if err != nil {
		return nil, err
	}
	tree, err := c.start(box, proc.Heritage{Umask: origin.Umask, Resources: origin.Resources})
	if err != nil {
		release()
		return nil, err
	}
	forget := l.remember(leftover{Tree: tree, Container: container})
	c.lines = mcp.NewReader(c.stdout)
	if box != nil {
		c.walls = &box.walls
	}
	c.end = sync.OnceFunc(func() {
		tree.End(func() { _ = c.stdin.Close() }, grace)
		container.stop(l.Log)
		box.close()
		release()
		forget()
	})
	go func() {
		_, _ = io.CopyBuffer(diagnostics, struct{ io.Reader }{c.stderr}, make([]byte, 4096))
		close(c.drained)
	}()
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
		// What it started may hold its pipes open, and would keep the reader from seeing the end.
		c.end()
		c.orphaned.Store(true)
		_ = c.stdout.SetReadDeadline(time.Now().Add(grace))
	}()
	return c, nil
}

func (c *child) start(box *confinement, heritage proc.Heritage) (*proc.Tree, error) {
	var stdin, stdout, stderr *os.File
	var errs [3]error
	stdin, c.stdin, errs[0] = os.Pipe()
	c.stdout, stdout, errs[1] = os.Pipe()
	c.stderr, stderr, errs[2] = os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	var tree *proc.Tree
	err := errors.Join(errs[:]...)
	if err == nil {
		c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = stdin, stdout, stderr
		if box != nil {
			tree, err = box.Start(c.cmd, heritage, box.proxy)
		} else if tree, err = proc.StartTree(c.cmd, heritage); err != nil {
			err = fmt.Errorf("%w; check that %s runs in a terminal", err, c.cmd.Args[0])
		}
	}
	if err != nil {
		closeAll(c.stdin, c.stdout, c.stderr)
	}
	return tree, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// PID is for status.
func (c *child) PID() int { return c.cmd.Process.Pid }

// Read's final error completes the sentence "the server …".
func (c *child) Read() ([]byte, error) {
	if c.orphaned.Load() { // for each read: what it wrote must last until a slow client has taken it
		_ = c.stdout.SetReadDeadline(time.Now().Add(grace))
	}
	line, err := c.lines.Read()
	if err == nil && c.lines.Ended() && bytes.ContainsAny(line[:1], "{[") && !json.Valid(line) {
		line, err = c.lines.Read() // half a message is the server's end, and no fault in its answer
	}
	proc.FitPipe(c.stdout, line)
	if err == nil || errors.Is(err, mcp.ErrTooLarge) {
		return line, err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) || !within(c.exited, grace) {
		return nil, errors.New("closed its output")
	}
	within(c.drained, grace/10) // its last words may explain the exit
	// To the server, a file that it was not granted just does not exist.
	if c.walls != nil && !c.cmd.ProcessState.Success() {
		return nil, fmt.Errorf("ended (%s; its sandbox may need a path in read or write, or a variable in pass_env)",
			c.cmd.ProcessState)
	}
	return nil, fmt.Errorf("ended (%s)", c.cmd.ProcessState)
}

func within(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (c *child) Write(message *mcp.Message) error {
	const copyUpTo = 16 << 10 // a second write costs more than copying this much
	line, rest := message.Raw, "\n"
	if len(line) < copyUpTo {
		c.out = append(append(c.out[:0], line...), '\n')
		line, rest = c.out, ""
	}
	n, err := c.stdin.Write(line)
	if err != nil && n == 0 {
		return fmt.Errorf("%w: %w", mcp.ErrNotSent, err)
	}
	if err == nil && rest != "" {
		_, err = c.stdin.WriteString(rest)
	}
	return err
}

func (c *child) Close() error {
	// A deadline, not a close: a server that writes on its way out must not die of a broken pipe.
	_ = c.stdout.SetReadDeadline(time.Now())
	c.end()
	within(c.drained, grace)
	closeAll(c.stdout, c.stderr)
	return nil
}
