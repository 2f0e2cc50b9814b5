// Package control is the protocol on the daemon's socket, and the way to reach a daemon. Shims outlive
// upgrades, so frames and fields are only ever added, and both ends pass over what they do not know.
package control

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
)

// Kind says what a frame holds.
type Kind byte

// The kinds of frame. A shim numbers the lines of its editor, and keeps each until it is settled.
const (
	KindGreeting Kind = 'H' // daemon: a Greeting, first on every connection
	KindRequest  Kind = 'Q' // client: a Request, next
	KindReply    Kind = 'R' // daemon: a Reply; after one to OpConnect, the frames below

	KindMessage  Kind = 'M' // shim: a line. Daemon: a message, or none; a number settles that line
	KindLost     Kind = 'L' // shim: a line that an earlier daemon took and never settled
	KindOversize Kind = 'O' // shim: the outline of a line over the limit
	KindEOF      Kind = 'Z' // shim: the editor has closed its end
	KindStderr   Kind = 'E' // daemon: the server's stderr
	KindState    Kind = 'S' // daemon: what the next daemon needs to go on with the session
	KindBye      Kind = 'B' // daemon: a Bye, last
)

const (
	headerSize = 1 + 8 + 4
	frameLimit = 2 * limits.MessageBytes // room for the answers to a batch
	bufferSize = 32 << 10
)

// Frame is a kind, a line number and a payload.
type Frame struct {
	Kind    Kind
	Line    uint64
	Payload []byte
}

// Conn carries frames. One goroutine reads, and any may write.
type Conn struct {
	socket   net.Conn
	in       *bufio.Reader
	borrowed []byte

	writing sync.Mutex
	out     []byte
}

// NewConn frames a socket whose peer has been checked.
func NewConn(socket net.Conn) *Conn {
	return &Conn{socket: socket, in: bufio.NewReaderSize(socket, bufferSize)}
}

// Read returns the next whole frame, which is valid until the next Read. Its payload has room for
// one more byte.
func (c *Conn) Read() (Frame, error) {
	if len(c.borrowed) > bufferSize {
		wire.GiveBack(c.borrowed)
		c.borrowed = nil
	}
	header, err := c.in.Peek(headerSize)
	if err != nil {
		return Frame{}, err
	}
	frame := Frame{Kind: Kind(header[0]), Line: binary.BigEndian.Uint64(header[1:])}
	size := int(binary.BigEndian.Uint32(header[9:]))
	_, _ = c.in.Discard(headerSize)
	switch {
	case size > frameLimit:
		return Frame{}, fmt.Errorf("a frame of %d bytes is over the limit", size)
	case size >= bufferSize:
		c.borrowed = wire.Borrow(size + 1)
	case size >= len(c.borrowed):
		c.borrowed = make([]byte, size+1)
	}
	frame.Payload = c.borrowed[:size]
	_, err = io.ReadFull(c.in, frame.Payload)
	return frame, err
}

// Write sends a frame.
func (c *Conn) Write(frame Frame) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out = binary.BigEndian.AppendUint64(append(c.out[:0], byte(frame.Kind)), frame.Line)
	c.out = binary.BigEndian.AppendUint32(c.out, uint32(len(frame.Payload))) //nolint:gosec // within frameLimit
	parts := net.Buffers{c.out, frame.Payload}
	_, err := parts.WriteTo(c.socket)
	return err
}

// StopReading ends a read in progress, and leaves writes alone.
func (c *Conn) StopReading() { _ = c.socket.SetReadDeadline(time.Now()) }

// Close ends reads and writes in progress.
func (c *Conn) Close() error { return c.socket.Close() }

// Send writes a value as a frame of JSON.
func Send[T any](c *Conn, kind Kind, value T) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.Write(Frame{Kind: kind, Payload: payload})
}

// Receive reads the next frame, which must be JSON of the given kind.
func Receive[T any](c *Conn, kind Kind) (value T, err error) {
	frame, err := c.Read()
	if err != nil {
		return value, err
	}
	if frame.Kind != kind {
		return value, fmt.Errorf("got a frame of kind %q in place of %q", frame.Kind, kind)
	}
	return value, json.Unmarshal(frame.Payload, &value)
}

// socketPathLimit is the shortest among the systems: macOS's.
const socketPathLimit = 103

var errLongHome = errors.New("choose a shorter one with --home or MCPGUARD_HOME")

// WithAddress calls use with an address for a socket in the home. Linux can reach one in a long
// path through the folder's descriptor.
func WithAddress[T any](path string, use func(*net.UnixAddr) (T, error)) (none T, err error) {
	h := filepath.Dir(path)
	if len(path) > socketPathLimit {
		if runtime.GOOS != "linux" {
			return none, fmt.Errorf("the home %s is too long for a socket path of %d bytes; %w", h, socketPathLimit,
				errLongHome)
		}
		dir, err := os.Open(h)
		if err != nil {
			return none, err
		}
		defer func() { _ = dir.Close() }()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	return use(&net.UnixAddr{Name: path, Net: "unix"})
}

// Listen opens the daemon's socket. The caller holds the home's lock, so an existing one is stale.
func Listen(h home.Dir) (*net.UnixListener, error) {
	if err := os.Remove(h.Socket()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot remove the old socket: %w; remove it by hand", err)
	}
	listener, err := WithAddress(h.Socket(), func(address *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix("unix", address)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot listen at %s: %w", h.Socket(), err)
	}
	listener.SetUnlinkOnClose(false) // by then the path may be a successor's
	if err := os.Chmod(h.Socket(), 0o600); err != nil && runtime.GOOS != "windows" {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
