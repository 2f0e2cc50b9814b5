package session

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Line is what a client sent: a message, or a batch of them.
type Line struct {
	Lost    bool               // an earlier daemon took it, and died
	Headers mirror.Lookup      // the HTTP headers that must repeat it, if any
	Related func(*mcp.Message) // takes its progress or its subscription's events, in place of Client.Send

	parts []part
}

// ReadLine parses a line, and keeps raw. err is mcp.ErrTooLarge if raw is only an outline.
func ReadLine(raw []byte, err error) *Line { return &Line{parts: read(raw, err)} }

// Message returns the line's one message, or nil if it is a batch.
func (l *Line) Message() (*mcp.Message, error) {
	if l.parts[0].batched {
		return nil, nil
	}
	return l.parts[0].message, l.parts[0].err
}

// Asks reports whether the line has a request in it.
func (l *Line) Asks() bool {
	return slices.ContainsFunc(l.parts, func(p part) bool { return p.message.Kind == mcp.Request })
}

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
	proc.Large(len(raw))
	members := mcp.SplitBatch(raw)
	switch {
	case len(members) > limits.InFlight:
		return []part{{
			message: new(mcp.Message), err: fmt.Errorf("%w of %d messages a batch", mcp.ErrTooLarge, limits.InFlight),
		}}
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
		size += len(answer)
		if answer != nil && size > limits.MessageBytes {
			size -= len(answer)
			dropped, _ := mcp.Parse(answer)
			answer = refusal.Refusal{Reason: refusal.TooLarge,
				Text: "the request ran, but its answer does not fit in the " +
					"answer to this batch. Do not repeat it without checking its effect; send such requests one at " +
					"a time."}.Answer(dropped, "")
		}
		if answer != nil {
			answers = append(answers, bytes.Clone(answer))
		}
		members--
		switch {
		case members > 0:
		case answers == nil:
			reply(nil)
		default:
			reply(wire.List(answers))
		}
	}
}
