// Package mcp is the wire of the Model Context Protocol: framing, strict reading and byte-exact
// edits. It holds no policy, and never decodes a message in order to encode it again.
package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
)

// Conn is a connection to a server. One goroutine reads, another writes, and any may close.
type Conn interface {
	// Read returns the next message, which is valid until the next Read. With ErrTooLarge it returns
	// the message's outline and the connection goes on; any other error is final.
	Read() ([]byte, error)
	// Write sends a message. It may block until Close.
	Write(*Message) error
	// Close ends Read and Write at once, and returns when the server is gone.
	Close() error
}

var (
	// ErrTooLarge reports a message over the size limit or nested too deeply.
	ErrTooLarge = errors.New("over the limit")
	// ErrSyntax reports text that is not JSON.
	ErrSyntax = errors.New("not valid JSON")
	// ErrNotSent reports that no byte of a message left, so sending it again cannot run it twice.
	ErrNotSent = errors.New("nothing was sent")
)

// ErrTooLong is the ErrTooLarge of a message over the size limit.
var ErrTooLong = fmt.Errorf("%w of %d MiB a message", ErrTooLarge, limits.MessageBytes>>20)

const byteOrderMark = "\xef\xbb\xbf"

// Reader splits a stream into lines, the framing of the stdio transport.
type Reader struct {
	source     io.Reader
	limit      int
	own, buf   []byte // buf is own, or a borrowed buffer while a long line is read
	start, end int    // the unread part of buf
	err        error
}

// NewReader reads lines from source.
func NewReader(source io.Reader) *Reader {
	own := make([]byte, 32<<10)
	return &Reader{source: source, limit: limits.MessageBytes, own: own, buf: own}
}

// Read returns the next line that is not blank, without its line ending. It is valid until the next
// Read. Of a line over the limit it returns an outline that Parse can read, and ErrTooLarge.
func (r *Reader) Read() ([]byte, error) {
	for {
		line, err := r.line()
		line = bytes.TrimPrefix(bytes.TrimSuffix(line, []byte("\r")), []byte(byteOrderMark))
		if err != nil || len(bytes.TrimSpace(line)) > 0 {
			return line, err
		}
	}
}

// Ended reports whether the source has ended, so that the line just read had no line ending.
func (r *Reader) Ended() bool { return r.err != nil }

func (r *Reader) line() ([]byte, error) {
	if r.end-r.start <= len(r.own)/2 && len(r.buf) > len(r.own) || r.start == r.end {
		r.move(r.own)
	}
	var over *outline
	for searched := 0; ; {
		at := bytes.IndexByte(r.buf[r.start+searched:r.end], '\n')
		size := r.end - r.start
		if at >= 0 {
			size = searched + at
		}
		line := r.buf[r.start : r.start+size]
		if over == nil && len(bytes.TrimSuffix(line, []byte("\r"))) > r.limit {
			over = new(outline)
		}
		if over != nil {
			over.feed(line)
			r.start, size = r.start+size, 0
		}
		if at >= 0 || r.err != nil {
			r.start = min(r.start+size+1, r.end)
			switch {
			case over != nil:
				return over.json(), ErrTooLong
			case at < 0 && size == 0:
				return nil, r.err
			}
			return line, nil
		}
		searched = size
		r.fill()
	}
}

func (r *Reader) fill() {
	switch {
	case r.end < len(r.buf):
	case r.start > 0:
		r.move(r.buf)
	default:
		r.move(wire.Borrow(min(4*len(r.buf), r.limit+len(r.own))))
	}
	var n int
	n, r.err = r.source.Read(r.buf[r.end:])
	r.end += n
}

// move puts the unread bytes at the start of to, which becomes the buffer.
func (r *Reader) move(to []byte) {
	r.start, r.end = 0, copy(to, r.buf[r.start:r.end])
	if &r.buf[0] != &to[0] && &r.buf[0] != &r.own[0] {
		wire.GiveBack(r.buf)
	}
	r.buf = to
}
