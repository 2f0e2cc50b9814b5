// Package front turns the daemon's clients into sessions.
package front

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// ErrHandOver is the cause with which a daemon ends its sessions for a newer one.
var ErrHandOver = errors.New("a newer mcpguard daemon is taking over")

var errClientLeft = errors.New("the client has closed the session")

// Shim is the client at the other end of the socket: `mcpguard connect`. A failed write needs no
// handling, since the next read fails too.
type Shim struct {
	Conn  *control.Conn
	taken uint64 // the last line that the session acted on
}

// Send implements session.Client.
func (c *Shim) Send(message *mcp.Message) {
	_ = c.Conn.Write(control.Frame{Kind: control.KindMessage, Payload: message.Raw})
}

// Stderr implements session.Client.
func (c *Shim) Stderr(text []byte) {
	if len(text) > 0 {
		_ = c.Conn.Write(control.Frame{Kind: control.KindStderr, Payload: text})
	}
}

// Save implements session.Client.
func (c *Shim) Save(state []byte) {
	if len(state) <= limits.MessageBytes {
		_ = c.Conn.Write(control.Frame{Kind: control.KindState, Payload: state})
	}
}

// Serve feeds the session until the shim leaves or ctx ends, and returns when its server is gone.
func (c *Shim) Serve(ctx context.Context, s *session.Session) {
	ctx, end := context.WithCancelCause(ctx)
	reading := make(chan struct{})
	go func() {
		defer close(reading)
		c.feed(ctx, s, end)
	}()
	<-ctx.Done()
	// A shim that does not read must not keep its server, or the daemon, from ending.
	defer time.AfterFunc(5*time.Second, func() { _ = c.Conn.Close() }).Stop()
	s.End(context.Cause(ctx))
	c.Conn.StopReading()
	<-reading
	_ = control.Send(c.Conn, control.KindBye, control.Bye{HandOver: errors.Is(context.Cause(ctx), ErrHandOver), Taken: c.taken})
}

func (c *Shim) feed(ctx context.Context, s *session.Session, end context.CancelCauseFunc) {
	defer end(errClientLeft)
	for {
		frame, err := c.Conn.Read()
		if err != nil {
			return
		}
		line := session.Line{Raw: bytes.Clone(frame.Payload), Lost: frame.Kind == control.KindLost}
		switch frame.Kind {
		case control.KindMessage, control.KindLost:
		case control.KindOversize:
			line.Err = mcp.ErrTooLong
		case control.KindEOF:
			go func() { // meanwhile the read notices a shim that is killed
				s.Drain(ctx)
				end(errClientLeft)
			}()
			continue
		default:
			continue
		}
		number := frame.Line
		if !s.Receive(line, func(answer []byte) {
			_ = c.Conn.Write(control.Frame{Kind: control.KindMessage, Line: number, Payload: answer})
		}) {
			return
		}
		c.taken = number
	}
}
