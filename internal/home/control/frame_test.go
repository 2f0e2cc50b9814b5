package control

import (
	"bytes"
	"io"
	"net"
	"testing"
	"testing/iotest"
)

// tape is a socket that plays in, and keeps what is written to it.
type tape struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (t *tape) Read(p []byte) (int, error)  { return t.in.Read(p) }
func (t *tape) Write(p []byte) (int, error) { return t.out.Write(p) }

// Whatever frames are read from a stream, written again they are that stream, up to a frame that is not whole.
func FuzzFrames(f *testing.F) {
	var seed tape
	for _, size := range []int{0, 1, 0, bufferSize - 1, bufferSize, 5, 3 * bufferSize, 2} {
		_ = NewConn(&seed).Write(Frame{Kind: KindMessage, Line: 1<<63 + 1, Payload: bytes.Repeat([]byte("abc"), size)[:size]})
		whole := bytes.Clone(seed.out.Bytes())
		f.Add(whole, size%2 == 0)
		f.Add(whole[:len(whole)-1], true)
	}
	f.Add([]byte("M\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\xff\xff"), false)
	f.Fuzz(func(t *testing.T, stream []byte, inPieces bool) {
		socket := &tape{in: bytes.NewReader(stream)}
		if inPieces {
			socket.in = iotest.HalfReader(socket.in)
		}
		conn := NewConn(socket)
		for frame, err := conn.Read(); err == nil; frame, err = conn.Read() {
			if cap(frame.Payload) == len(frame.Payload) {
				t.Fatal("a payload has no room for a newline")
			}
			_ = conn.Write(frame)
		}
		rest, same := bytes.CutPrefix(stream, socket.out.Bytes())
		if !same {
			t.Fatalf("read as %q", socket.out.Bytes())
		}
		if len(rest) >= headerSize {
			if size := int64(rest[9])<<24 | int64(rest[10])<<16 | int64(rest[11])<<8 | int64(rest[12]); size <= int64(len(rest)-headerSize) {
				t.Fatalf("a whole frame of %d bytes was not read", size)
			}
		}
	})
}
