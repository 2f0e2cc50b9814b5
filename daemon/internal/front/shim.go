// Package front turns the daemon's clients into sessions.
package front

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/mcp"
)

// ErrHandOver is the cause with which a daemon ends its sessions for a newer one.
var ErrHandOver = errors.New("a newer mcpguard daemon is taking over")

var errClientLeft = errors.New("the client has closed the session")

// Shim is the client at the other end of the socket: `mcpguard connect`. A failed write needs no
// handling, since the next read fails too.
type Shim struct {
	conn   *control.Conn
	accept func() // tells the shim, before any other frame, that it has a session
	taken  uint64 // the last line that the session acted on
}

// NewShim takes a connection that has asked for a session.
func NewShim(conn *control.Conn) *Shim {
	return &Shim{
		conn: conn, accept: sync.OnceFunc(func() { _ = control.Send(conn, control.KindReply, control.Reply{}) }),
	}
}

func (c *Shim) write(frame control.Frame) {
	c.accept()
	_ = c.conn.Write(frame)
}

// Send implements session.Client.
func (c *Shim) Send(message *mcp.Message) {
	c.write(control.Frame{Kind: control.KindMessage, Payload: message.Raw})
}

// Stderr implements session.Client.
func (c *Shim) Stderr(text []byte) {
	if len(text) > 0 {
		c.write(control.Frame{Kind: control.KindStderr, Payload: text})
	}
}

// Save implements session.Client.
func (c *Shim) Save(state []byte) {
	c.write(control.Frame{Kind: control.KindState, Payload: state})
}

// Serve feeds the session until the shim leaves or ctx ends, and returns when its server is gone.
func (c *Shim) Serve(ctx context.Context, s *session.Session) {
	c.accept()
	ctx, end := context.WithCancelCause(ctx)
	reading := make(chan struct{})
	go func() {
		defer close(reading)
		c.feed(ctx, s, end)
	}()
	<-ctx.Done()
	// A shim that does not read must not keep its server, or the daemon, from ending.
	defer time.AfterFunc(5*time.Second, func() { _ = c.conn.Close() }).Stop()
	s.End(context.Cause(ctx))
	c.conn.StopReading()
	<-reading
	_ = control.Send(c.conn, control.KindBye, control.Bye{
		HandOver: errors.Is(context.Cause(ctx), ErrHandOver), Taken: c.taken,
	})
}

func (c *Shim) feed(ctx context.Context, s *session.Session, end context.CancelCauseFunc) {
	defer end(errClientLeft)
	for {
		frame, err := c.conn.Read()
		if err != nil {
			return
		}
		switch frame.Kind {
		case control.KindMessage, control.KindLost:
		case control.KindOversize:
			err = mcp.ErrTooLong
		case control.KindEOF:
			go func() { // meanwhile the read notices a shim that is killed
				s.Drain(ctx)
				end(errClientLeft)
			}()
			continue
		default:
			continue
		}
		line, number := session.ReadLine(bytes.Clone(frame.Payload), err), frame.Line
		line.Lost = frame.Kind == control.KindLost
		if !s.Receive(line, func(answer []byte) {
			c.write(control.Frame{Kind: control.KindMessage, Line: number, Payload: answer})
		}) {
			return
		}
		c.taken = number
	}
}
