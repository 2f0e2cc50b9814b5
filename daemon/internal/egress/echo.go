package egress

import (
	"errors"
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
