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
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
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
			// An inspection makes no call, so when it is given up there is no answer to wait for.
			stop := context.AfterFunc(ctx, func() {
				if origin.Inspect {
					_ = client.Close()
				}
			})
			bye, err = s.relay(client.Conn)
			stop()
			if err != nil || origin.Inspect && ctx.Err() != nil {
				return nil
			}
			failures++
			if bye != nil || time.Since(began) > time.Second {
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
		fresh := slices.ContainsFunc(slices.Collect(maps.Values(s.unsettled)), func(l *line) bool {
			return l.Kind != control.KindLost
		})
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
	s.eof = frame.Kind == control.KindEOF
	if !s.eof {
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

// connect opens the session on a daemon, starting one if it must.
func (s *shim) connect(ctx context.Context, handOver bool) (client *control.Client, err error) {
	// This binary may be the old one, so it starts no daemon while the newer is coming up.
	for deadline := time.Now().Add(5 * time.Second); handOver &&
		time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		client, err = control.Dial(s.home)
		if err == nil {
			_ = client.Close()
			break
		}
	}
	for range 3 { // a daemon may stop between its greeting and its reply
		client, err = control.EnsureForEditor(ctx, s.home)
		if err != nil {
			break
		}
		if _, err = client.Do(ctx, control.Request{Op: control.OpConnect, Origin: s.origin,
			State: s.state}); err == nil {
			break
		}
		_ = client.Close()
		if !errors.Is(err, control.ErrNotRunning) {
			break
		}
	}
	return client, err
}

// relay uses one connection to its end. bye is nil if the daemon died; an error is the editor's stdout's.
func (s *shim) relay(conn *control.Conn) (bye *control.Bye, err error) {
	var resending sync.WaitGroup
	resending.Go(func() { s.attach(conn) })
	defer func() {
		_ = conn.Close()
		resending.Wait()
		s.detach(bye)
	}()
	for {
		frame, readErr := conn.Read()
		if readErr != nil {
			return nil, nil // the daemon died; half a frame never reaches the editor
		}
		switch frame.Kind {
		case control.KindMessage:
			if file, isFile := s.stdout.(*os.File); isFile {
				proc.FitPipe(file, frame.Payload)
			}
			if len(frame.Payload) > 0 {
				if _, err := s.stdout.Write(append(frame.Payload, '\n')); err != nil {
					return nil, err
				}
			}
			s.mu.Lock()
			delete(s.unsettled, frame.Line)
			s.mu.Unlock()
		case control.KindStderr:
			s.stderr.write(frame.Payload)
		case control.KindState:
			s.state = bytes.Clone(frame.Payload)
		case control.KindBye:
			_ = json.Unmarshal(frame.Payload, &bye) // if it is unreadable, the daemon counts as dead
			return bye, nil
		}
	}
}

// attach gives a new daemon every line that is not settled, in order, before any that is newer.
func (s *shim) attach(conn *control.Conn) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.conn = conn
	s.mu.Lock()
	var frames []control.Frame
	for _, number := range slices.Sorted(maps.Keys(s.unsettled)) {
		s.unsettled[number].sent = true
		frames = append(frames, s.unsettled[number].Frame)
	}
	if s.eof {
		frames = append(frames, control.Frame{Kind: control.KindEOF})
	}
	s.mu.Unlock()
	for _, frame := range frames {
		s.send(frame)
	}
}

// detach marks the lines that the daemon may have acted on, so that no later one runs them again.
func (s *shim) detach(bye *control.Bye) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.conn = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	for number, l := range s.unsettled {
		if l.sent && l.Kind == control.KindMessage && (bye == nil || number <= bye.Taken) {
			l.Kind = control.KindLost
		}
		l.sent = false
	}
}

// giveUp answers every request that is owed an answer, when no daemon will.
func (s *shim) giveUp(cause error) {
	s.stderr.write([]byte("mcpguard: " + cause.Error() + "\n"))
	s.mu.Lock()
	lines := s.unsettled
	s.unsettled = map[uint64]*line{}
	s.mu.Unlock()
	for _, number := range slices.Sorted(maps.Keys(lines)) {
		l, why := lines[number], refusal.NotSent(cause)
		if l.Kind == control.KindLost {
			why = refusal.Lost(cause)
		}
		members := mcp.SplitBatch(l.Payload)
		batch := members != nil
		if !batch {
			members = [][]byte{l.Payload}
		}
		var answers [][]byte
		for _, raw := range members {
			if message, _ := mcp.Parse(raw); message.Kind == mcp.Request {
				answers = append(answers, why.Answer(message, ""))
			}
		}
		out := bytes.Join(answers, []byte(","))
		if batch {
			out = slices.Concat([]byte("["), out, []byte("]"))
		}
		if answers != nil {
			_, _ = s.stdout.Write(append(out, '\n'))
		}
	}
}

// Here describes this process as the origin of a session. With no agent given, it is the editor's.
func Here(server, agent string, args []string) (*control.Origin, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell which folder this is: %w; start it in one that exists", err)
	}
	if agent == "" {
		agent = proc.Agent()
	}
	return &control.Origin{
		Server: server, Agent: textutil.Line(agent, 64), Cwd: control.Text(cwd),
		Env: control.Texts(os.Environ()), Args: control.Texts(args), Umask: proc.Umask(), Resources: proc.Inherited(),
	}, nil
}
