package egress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// echoes gives what turns a host's echoes back into stand-ins, so that a link to the next page still works.
// It is asked for each piece of a reply, since a secret may be set anew while a stream is open.
type echoes func() (*mask.Swap, error)

var nothingHidden = mask.NewSwap()

// maskHeader masks h in place. A name has lost its case, so one that holds an echo is dropped.
func maskHeader(swap *mask.Swap, h http.Header) http.Header {
	for name, values := range h {
		for i, value := range values {
			values[i] = string(swap.Apply([]byte(value)))
		}
		if swap.InAnyCase(name) {
			delete(h, name)
		}
	}
	return h
}

// stream masks a body that arrives in pieces.
type stream struct {
	hidden echoes
	held   []byte
	rest   int // bytes to gather before what is held is searched again
}

var errLongEcho = errors.New("a secret is in base64 that is too long to rewrite")

// next returns what can be passed on.
func (s *stream) next(piece []byte, last bool) (ready []byte, err error) {
	const cheap = 64 << 10 // to search again for each piece
	swap, err := s.hidden()
	if err != nil {
		return nil, err
	}
	if len(s.held) > 0 {
		s.held, s.rest = append(s.held, piece...), s.rest-len(piece)
		piece = s.held
	}
	switch {
	case last:
		return swap.Apply(piece), nil
	case len(s.held) > limits.BrokerMessage:
		return nil, errLongEcho
	case s.rest > 0:
		return nil, nil
	}
	ready, s.held = swap.Next(piece)
	s.rest = (len(s.held) - cheap) / 8
	return ready, nil
}

// webSocket masks what a host sends. It joins each message's fragments, which could split an echo.
type webSocket struct {
	io.ReadWriteCloser
	hidden  echoes
	kind    byte // of the message so far
	message []byte
	ready   bytes.Buffer
}

// Bits of a frame's first two bytes, from RFC 6455.
const (
	finalBit, extensionBits, controlBit = 0x80, 0x70, 0x08
	scrambledBit                        = 0x80
	length16, length64                  = 126, 127
)

var errFrame = errors.New("a WebSocket message is too long, or cannot be searched")

func (s *webSocket) Read(p []byte) (int, error) {
	for s.ready.Len() == 0 {
		first, payload, err := readFrame(s.ReadWriteCloser, limits.BrokerMessage-len(s.message))
		if err != nil {
			return 0, err
		}
		swap, err := s.hidden()
		if err != nil {
			return 0, err
		}
		if first&controlBit != 0 {
			s.ready.Write(frame(first, swap.Apply(payload)))
			continue
		}
		s.kind, s.message = s.kind|first, append(s.message, payload...)
		if first&finalBit != 0 {
			s.ready.Write(frame(s.kind, swap.Apply(s.message)))
			s.kind, s.message = 0, nil
		}
	}
	return s.ready.Read(p)
}

func readFrame(r io.Reader, most int) (first byte, payload []byte, err error) {
	var head [2]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	length := [8]byte{7: head[1]}
	switch head[1] {
	case length16:
		_, err = io.ReadFull(r, length[6:])
	case length64:
		_, err = io.ReadFull(r, length[:])
	}
	size := binary.BigEndian.Uint64(length[:])
	if err != nil || head[0]&extensionBits != 0 || head[1]&scrambledBit != 0 || size > uint64(most) { //nolint:gosec // most is not negative
		return 0, nil, errFrame
	}
	payload = make([]byte, size)
	_, err = io.ReadFull(r, payload)
	return head[0], payload, err
}

func frame(first byte, payload []byte) []byte {
	length := binary.BigEndian.AppendUint64(nil, uint64(len(payload)))
	head := append([]byte{first, length64}, length...)
	if len(payload) < length16 {
		head = []byte{first, length[7]}
	} else if len(payload) < 1<<16 {
		head = []byte{first, length16, length[6], length[7]}
	}
	return append(head, payload...)
}
