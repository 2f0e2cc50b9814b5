package connect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// connect opens the session on a daemon, starting one if it must.
func (s *shim) connect(ctx context.Context, handOver bool) (client *control.Client, err error) {
	// This binary may be the old one, so it starts no daemon while the newer is coming up.
	for deadline := time.Now().Add(5 * time.Second); handOver && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if client, err = control.Dial(s.home); err == nil {
			_ = client.Close()
			break
		}
	}
	for range 3 { // a daemon may stop between its greeting and its reply
		if client, err = control.Ensure(ctx, s.home); err != nil {
			break
		}
		if _, err = client.Do(ctx, control.Request{Op: control.OpConnect, Origin: s.origin, State: s.state}); err == nil {
			break
		}
		if _ = client.Close(); !errors.Is(err, control.ErrNotRunning) {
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
