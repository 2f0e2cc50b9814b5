package egress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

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
