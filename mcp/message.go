package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Kind is what a message is to JSON-RPC.
type Kind int

// The kinds. Unknown is text in which no kind could be made out.
const (
	Unknown Kind = iota
	Request
	Notification
	Response
)

// Message is one JSON-RPC message: its bytes, and where its parts lie in them.
type Message struct {
	Raw    []byte
	Kind   Kind
	ID     Value // absent in a notification, and in an error that answers no request
	Method string

	Envelope, Params, Result, Error Object
}

// Parse reads one message, and refuses what another parser could read differently: repeated keys,
// other spellings of the envelope's keys, and invalid UTF-8. Line breaks between tokens become
// spaces, in place, since a line reader would find more than one message there.
//
// With an error it still returns a message that has whatever kind, id and method could be made out,
// to address an answer with. That message has no Raw.
func Parse(raw []byte) (*Message, error) {
	message, err := parse(raw)
	if err == nil {
		return message, nil
	}
	var skimmed outline
	skimmed.feed(raw)
	message = &Message{Raw: skimmed.json()}
	if message.scan() == nil {
		_ = message.classify() // it notes the id even where it finds no kind
	}
	return &Message{Kind: message.Kind, ID: message.ID, Method: message.Method}, err
}

func parse(raw []byte) (*Message, error) {
	switch {
	case len(raw) > limits.MessageBytes:
		return nil, ErrTooLong
	case !utf8.Valid(raw):
		return nil, fmt.Errorf("%w: it is not UTF-8", ErrSyntax)
	}
	m := &Message{Raw: raw}
	if err := m.scan(); err != nil {
		return nil, err
	}
	if err := m.classify(); err != nil {
		return nil, err
	}
	for _, lineBreak := range []byte("\r\n") {
		for rest := raw; ; {
			at := bytes.IndexByte(rest, lineBreak)
			if at < 0 {
				break
			}
			rest[at], rest = ' ', rest[at:]
		}
	}
	return m, nil
}

func (m *Message) classify() error {
	if err := m.Envelope.Unambiguous("jsonrpc", "id", "method", "params", "result", "error"); err != nil {
		return err
	}
	if version, _ := m.Envelope.Get("jsonrpc").Text(); version != "2.0" {
		return errors.New(`not JSON-RPC: it has no "jsonrpc":"2.0"`)
	}
	if id := m.Envelope.Get("id"); id.Present() {
		m.ID = id
		if id.Key() == "" {
			return errors.New("its id is neither a string nor a number")
		}
	}
	method := m.Envelope.Get("method")
	succeeded, failed := m.Envelope.Get("result"), m.Envelope.Get("error")
	if method.Raw == nil {
		m.Kind = Response
		if failed.Present() && succeeded.Present() || !failed.Present() && succeeded.Raw == nil {
			return errors.New("it has no method, and not exactly one of result and error")
		}
		return nil
	}
	var isText bool
	m.Method, isText = method.Text()
	if !isText || m.Method == "" {
		return errors.New("its method is not a name")
	}
	if succeeded.Present() || failed.Present() {
		return errors.New("it is both a request and a response")
	}
	m.Kind = Notification
	if m.ID.Present() {
		m.Kind = Request
	}
	return nil
}

// Failed reports whether the message is an error response.
func (m *Message) Failed() bool { return m.Envelope.Get("error").Present() }

// Meta returns a member of params._meta.
func (m *Message) Meta(name string) Value { return m.Params.Get("_meta").Object().Get(name) }

// SplitBatch returns the members of a JSON array, each still to be parsed, or nil for anything else.
func SplitBatch(raw []byte) [][]byte {
	raw = bytes.TrimLeft(raw, " \t\r\n")
	var members [][]byte
	for _, item := range (Value{Raw: raw}).ItemsUpTo(limits.InFlight) {
		members = append(members, item.Raw)
	}
	return members
}
