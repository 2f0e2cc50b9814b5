package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Call is all that can be asked through the door: to have `connect` or `hook` run outside, on the caller's
// streams. So nothing inside speaks to the daemon, or holds a session's state.
type Call struct {
	Hook   bool     `json:"hook,omitempty"`
	For    string   `json:"for,omitempty"`    // the hook's flag
	Server string   `json:"server,omitempty"` // with neither, the hub
	Search bool     `json:"search,omitempty"`
	Args   []string `json:"args,omitempty"`
}

// stream writes frames of one kind.
type stream struct {
	conn *control.Conn
	kind control.Kind
}

func (s stream) Write(p []byte) (int, error) {
	return len(p), s.conn.Write(control.Frame{Kind: s.kind, Payload: p})
}

// Knock makes a call from inside, and returns its exit code.
func Knock(h home.Dir, call Call, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	doors, _ := os.ReadDir(h.Doors())
	for _, door := range doors { // on macOS other agents' show too, and cannot be opened
		if socket, err := dial(filepath.Join(h.Doors(), door.Name())); err == nil {
			return carry(control.NewConn(socket), call, stdin, stdout, stderr)
		}
	}
	return 0, errors.New("the `mcpguard run` that started this agent has ended; the user must start it again")
}

func dial(door string) (*net.UnixConn, error) {
	return control.WithAddress(door, func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
}

// sweepDoors removes those of runs that were killed. A new one may not be listening yet.
func sweepDoors(h home.Dir) {
	doors, _ := os.ReadDir(h.Doors())
	for _, door := range doors {
		if info, err := door.Info(); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		path := filepath.Join(h.Doors(), door.Name())
		if socket, err := dial(path); err == nil {
			_ = socket.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
}

func carry(conn *control.Conn, call Call, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	defer conn.Close()
	if err := control.Send(conn, control.KindRequest, call); err != nil {
		return 0, err
	}
	go func() {
		_, _ = io.Copy(stream{conn, control.KindMessage}, stdin)
		_ = conn.Write(control.Frame{Kind: control.KindEOF})
	}()
	for {
		frame, err := conn.Read()
		switch {
		case err != nil:
			return 0, fmt.Errorf("`mcpguard run` has gone: %w", err)
		case frame.Kind == control.KindBye:
			return int(frame.Line & 0xff), nil
		case frame.Kind == control.KindStderr:
			_, _ = stderr.Write(frame.Payload)
		default:
			if _, err := stdout.Write(frame.Payload); err != nil {
				return 0, nil // the editor has left
			}
		}
	}
}

// attend answers calls until the listener is closed.
func (r *Run) attend(ctx context.Context, door net.Listener) {
	open := make(chan struct{}, limits.Sessions)
	for {
		open <- struct{}{}
		socket, err := door.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, until a call ends
			time.Sleep(100 * time.Millisecond)
			<-open
			continue
		}
		go func() {
			defer func() { <-open }()
			r.answer(ctx, control.NewConn(socket))
		}()
	}
}

func (r *Run) answer(ctx context.Context, conn *control.Conn) {
	defer conn.Close()
	call, err := control.Receive[Call](conn, control.KindRequest)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stdin, feed := io.Pipe()
	defer stdin.Close()
	go func() {
		defer cancel()
		defer feed.Close()
		for frame, err := conn.Read(); err == nil; frame, err = conn.Read() {
			if frame.Kind == control.KindEOF {
				_ = feed.Close()
			} else if _, err := feed.Write(frame.Payload); err != nil {
				return
			}
		}
	}()
	stderr, code := stream{conn, control.KindStderr}, 1
	origin, err := r.origin(call)
	if err == nil {
		code, err = r.Serve(ctx, call, origin, stdin, stream{conn, control.KindMessage}, stderr)
	}
	if err != nil {
		code = max(code, 1)
		fmt.Fprintln(stderr, "mcpguard:", err)
	}
	_ = conn.Write(control.Frame{Kind: control.KindBye, Line: uint64(code)})
}
