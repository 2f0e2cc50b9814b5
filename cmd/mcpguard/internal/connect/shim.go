// Package connect is the client's end of a session: the shim that an editor runs, and mcpguard's own client, which
// reaches a server through a shim as an editor would.
//
// The shim carries lines to the daemon and back, and outlives any daemon: most editors never restart a server that
// has died. It judges nothing, and reads a message only to answer it when no daemon can be had. That keeps a shim
// of any age safe in front of a newer daemon.
package connect

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/mcp"
)

type shim struct {
	home   home.Dir
	origin *control.Origin
	stdout io.Writer
	stderr *diagnostics
	state  []byte
	input  chan struct{} // something came while there was no daemon

	sending sync.Mutex // keeps lines in order across a reconnection; taken before mu
	conn    *control.Conn

	mu        sync.Mutex
	unsettled map[uint64]*line
	last      uint64
	eof       bool
}

// line is one of the editor's, kept until the daemon settles it.
type line struct {
	control.Frame
	sent bool // to the present daemon
}

// Run carries a session until the editor closes stdin or stops reading stdout, or ctx ends.
// Each write to stdout is one whole line.
func Run(ctx context.Context, h home.Dir, origin *control.Origin, stdin io.Reader, stdout, stderr io.Writer) error {
	s := &shim{
		home: h, origin: origin, stdout: stdout, stderr: newDiagnostics(stderr),
		input: make(chan struct{}, 1), unsettled: map[uint64]*line{},
	}
	defer s.stderr.close()
	go s.readEditor(mcp.NewReader(stdin))

	var handOver bool
	for failures := 0; ; {
		began := time.Now()
		var bye *control.Bye
		client, err := s.connect(ctx, handOver)
		if err == nil {
			if bye, err = s.relay(client.Conn); err != nil {
				return nil
			}
			if failures++; bye != nil || time.Since(began) > time.Second {
				failures = 0
			}
			if failures > 5 {
				err = errors.New("the daemon keeps ending; see " + h.DaemonLog())
			}
		}
		if err != nil {
			s.giveUp(err)
		}
		handOver = bye != nil && bye.HandOver
		// After a crash or a handover, go on at once. A daemon that was stopped, or cannot start, is
		// left alone until the editor wants something.
		if !s.await(ctx, err == nil && (bye == nil || handOver)) {
			return err
		}
		time.Sleep(time.Duration(min(failures, 5)) * 20 * time.Millisecond)
	}
}

// await reports whether there is a reason to connect again, waiting for one if need be.
func (s *shim) await(ctx context.Context, now bool) bool {
	for {
		s.mu.Lock()
		eof := s.eof
		fresh := slices.ContainsFunc(slices.Collect(maps.Values(s.unsettled)), func(l *line) bool { return l.Kind != control.KindLost })
		owed := len(s.unsettled) > 0
		s.mu.Unlock()
		switch {
		case fresh || now && (owed || !eof):
			return true
		case eof:
			return false
		}
		select {
		case <-s.input:
		case <-ctx.Done():
			return false
		}
	}
}

func (s *shim) readEditor(lines *mcp.Reader) {
	for {
		raw, err := lines.Read()
		frame := control.Frame{Kind: control.KindMessage, Payload: bytes.Clone(raw)}
		if errors.Is(err, mcp.ErrTooLarge) {
			frame.Kind = control.KindOversize
		} else if err != nil {
			frame.Kind = control.KindEOF
		}
		s.submit(frame)
		if frame.Kind == control.KindEOF {
			return
		}
	}
}

func (s *shim) submit(frame control.Frame) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.mu.Lock()
	if s.eof = frame.Kind == control.KindEOF; !s.eof {
		s.last++
		frame.Line = s.last
		s.unsettled[s.last] = &line{frame, s.conn != nil}
	}
	s.mu.Unlock()
	if s.conn == nil {
		select {
		case s.input <- struct{}{}:
		default:
		}
		return
	}
	s.send(frame)
}

// send writes a frame. If that fails no daemon has the line, so the next one may take it as new.
func (s *shim) send(frame control.Frame) {
	if s.conn.Write(frame) == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.unsettled[frame.Line]; l != nil {
		l.sent = false
	}
}
