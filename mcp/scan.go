package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
)

var errTooDeep = fmt.Errorf("%w of %d levels of nesting", ErrTooLarge, limits.Nesting)

// scanner finds where the parts of a JSON text lie. jsontext does all the reading and checking.
type scanner struct {
	decoder jsontext.Decoder
	input   bytes.Buffer // jsontext reads a bytes.Buffer in place
	within  Value
}

var (
	scanners = sync.Pool{New: func() any { return new(scanner) }}
	// Node writes lone surrogates, which jsontext counts as invalid UTF-8. Parse checks the bytes apart.
	strict  = []jsontext.Options{jsontext.AllowInvalidUTF8(true)}
	lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
)

func scan(within Value, options []jsontext.Options) *scanner {
	s := scanners.Get().(*scanner)
	s.within, s.input = within, *bytes.NewBuffer(within.Raw)
	s.decoder.Reset(&s.input, options...)
	return s
}

func (s *scanner) release() {
	s.within, s.input = Value{}, bytes.Buffer{}
	s.decoder.Reset(&s.input)
	scanners.Put(s)
}

// last is the value of the given size that the decoder has just passed.
func (s *scanner) last(size int) Value {
	end := int(s.decoder.InputOffset())
	return Value{s.within.Raw[end-size : end : end], s.within.at + end - size}
}

func (s *scanner) value() (Value, error) {
	raw, err := s.decoder.ReadValue()
	return s.last(len(raw)), err
}

// contentLevels is a list of blocks and a block, where most long texts lie.
const contentLevels = 2

// shallow reads a value that must be within the limit on nesting. It steps into the first levels, so that a
// long text there is known for one, and is not read again for its brackets.
func (s *scanner) shallow(levels int) (Value, error) {
	if kind := s.decoder.PeekKind(); levels == 0 || kind != '{' && kind != '[' || len(s.within.Raw) <= limits.Nesting {
		value, err := s.value()
		if err == nil && deeper(value.Raw, limits.Nesting-s.decoder.StackDepth()) {
			err = errTooDeep
		}
		return value, err
	}
	_, err := s.decoder.ReadToken()
	start := s.decoder.InputOffset() - 1
	for err == nil && s.decoder.PeekKind() != '}' && s.decoder.PeekKind() != ']' {
		_, err = s.shallow(levels - 1) // a key is read as a value
	}
	if err == nil {
		_, err = s.decoder.ReadToken()
	}
	return s.last(int(s.decoder.InputOffset() - start)), err
}

// object reads the object that comes next. inner may take over the reading of a member's value.
func (s *scanner) object(inner func(name []byte) *Object) (Object, error) {
	if _, err := s.decoder.ReadToken(); err != nil {
		return Object{}, err
	}
	start := s.decoder.InputOffset() - 1
	members := make([]Member, 0, 4)
	for s.decoder.PeekKind() != '}' {
		key, err := s.value()
		if err != nil {
			return Object{}, err
		}
		member := Member{key: key, name: key.Raw[1 : len(key.Raw)-1]}
		if bytes.IndexByte(member.name, '\\') >= 0 {
			member.name, _ = jsontext.AppendUnquote(nil, key.Raw)
		}
		if into := inner(member.name); into != nil && s.decoder.PeekKind() == '{' {
			*into, err = s.object(flat)
			member.Value = into.Value
		} else {
			member.Value, err = s.shallow(contentLevels)
		}
		if err != nil {
			return Object{}, err
		}
		members = append(members, member)
	}
	_, err := s.decoder.ReadToken()
	return Object{s.last(int(s.decoder.InputOffset() - start)), members}, err
}

func flat([]byte) *Object { return nil }

// scan checks the whole message and finds its envelope's and its body's members, in one pass.
func (m *Message) scan() (err error) {
	s := scan(Value{Raw: m.Raw}, strict)
	defer s.release()
	if s.decoder.PeekKind() == '{' {
		m.Envelope, err = s.object(m.body)
	} else {
		_, err = s.value()
	}
	if err == nil {
		if _, after := s.decoder.ReadToken(); !errors.Is(after, io.EOF) {
			return fmt.Errorf("%w: text follows the message", ErrSyntax)
		}
	}
	// The decoder's own words would quote the message.
	switch {
	case err == nil || errors.Is(err, ErrTooLarge):
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return errors.New("it repeats a key")
	case deeper(m.Raw, limits.Nesting):
		return errTooDeep
	default:
		return ErrSyntax
	}
}

func (m *Message) body(name []byte) *Object {
	switch string(name) {
	case "params":
		return &m.Params
	case "result":
		return &m.Result
	case "error":
		return &m.Error
	}
	return nil
}

// deeper reports whether a value nests more than limit levels.
func deeper(raw []byte, limit int) bool {
	if len(raw) <= limit || raw[0] == '"' || bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) <= limit {
		return false
	}
	depth := 0
	for i := 0; i < len(raw) && depth <= limit; i++ {
		switch raw[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			i = wire.StringEnd(raw, i)
		}
	}
	return depth > limit
}
