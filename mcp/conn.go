// Package mcp is the wire of the Model Context Protocol: framing, strict reading and byte-exact
// edits. It holds no policy, and never decodes a message in order to encode it again.
package mcp

import "errors"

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
