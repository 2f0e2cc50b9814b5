package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"
)

// shim is a session over `mcpguard connect`.
type shim struct {
	*editor
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	due    sync.Map // by id, where its answer goes. A cancelled request may still get one
	killed atomic.Bool
	ended  chan struct{}
}

func (e *editor) newShim() *shim {
	args := map[front][]string{
		byShim: {"connect", e.server}, byHub: {"connect", "--all"},
		behindWall: {"run", "--", e.mcpguard, "connect", e.server},
	}[e.front]
	c := &shim{editor: e, cmd: e.prepare(append(args, "--agent", e.name)...), ended: make(chan struct{})}
	stdout, err := c.cmd.StdoutPipe()
	e.must(err)
	c.stdin, err = c.cmd.StdinPipe()
	e.must(err)
	e.must(c.cmd.Start())
	go c.read(bufio.NewReader(stdout))
	return c
}

func (c *shim) read(lines *bufio.Reader) {
	defer close(c.ended)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var got struct {
			ID     int64
			Method string
		}
		err = json.Unmarshal(line, &got)
		if to, due := c.due.LoadAndDelete(got.ID); due && got.Method == "" {
			to.(chan []byte) <- line
		} else if err != nil || got.Method != "notifications/tools/list_changed" {
			c.ledger.fail("an answer came twice, or unasked", "%s: %.300s", c.name, line)
		}
	}
}

func (c *shim) ask(m message, cancel <-chan time.Time) ([]byte, error) {
	answer := make(chan []byte, 1)
	c.due.Store(m.id, answer)
	c.tell(m)
	select {
	case line := <-answer:
		return line, nil
	case <-cancel:
		c.tell(cancellation(m))
		return nil, errCancelled
	case <-c.ended:
		if c.killed.Load() {
			return nil, errCut
		}
		return nil, errors.New("the shim ended by itself")
	case <-time.After(patience):
		return nil, errors.New("none came")
	}
}

func (c *shim) tell(m message) { _, _ = c.stdin.Write(m.bytes()) } // ask notices a shim that has ended

func (c *shim) kill() {
	c.killed.Store(true)
	c.must(c.cmd.Process.Kill())
}

func (c *shim) close() {
	_ = c.stdin.Close()
	select {
	case <-c.ended:
	case <-time.After(patience):
		c.must(errors.New("the shim of " + c.name + " outlives its input"))
	}
	if err := c.cmd.Wait(); err != nil && !c.killed.Load() {
		c.ledger.fail("a shim failed", "%s: %v", c.name, err)
	}
}
