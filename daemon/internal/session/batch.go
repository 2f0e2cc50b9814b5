package session

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// part is one message of a line. With an error, message has only what an answer needs.
type part struct {
	message *mcp.Message
	err     error
	batched bool
}

// isRPC tells a message, however broken, from a banner or a line of a log.
func (p part) isRPC() bool { return p.message.Kind != mcp.Unknown || p.message.ID.Present() }

// read parses a line into at least one part. A batch is never passed on whole: each member takes the
// path on its own.
func read(raw []byte, readErr error) []part {
	members := mcp.SplitBatch(raw)
	switch {
	case len(members) > limits.InFlight:
		return []part{{message: new(mcp.Message), err: fmt.Errorf("%w of %d messages a batch", mcp.ErrTooLarge, limits.InFlight)}}
	case len(members) == 0:
		message, err := mcp.Parse(raw)
		if readErr != nil {
			message.Raw, err = nil, readErr
		}
		return []part{{message: message, err: err}}
	}
	parts := make([]part, len(members))
	for i, member := range members {
		message, err := mcp.Parse(member)
		parts[i] = part{message, err, true}
	}
	return parts
}

// gather turns the replies to a batch's members into one.
func gather(members int, reply Reply) Reply {
	var (
		mu      sync.Mutex
		answers [][]byte
		size    int
	)
	return func(answer []byte) {
		mu.Lock()
		defer mu.Unlock()
		if size += len(answer); answer != nil && size > limits.MessageBytes {
			size -= len(answer)
			dropped, _ := mcp.Parse(answer)
			answer = refusal.Refusal{Reason: refusal.TooLarge, Text: "the request ran, but its answer does not fit in the " +
				"answer to this batch. Do not repeat it without checking its effect; send such requests one at a time."}.Answer(dropped, "")
		}
		if answer != nil {
			answers = append(answers, bytes.Clone(answer))
		}
		switch members--; {
		case members > 0:
		case answers == nil:
			reply(nil)
		default:
			reply(fmt.Appendf(nil, "[%s]", bytes.Join(answers, []byte(","))))
		}
	}
}
