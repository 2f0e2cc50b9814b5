package upstream

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"time"
)

// events reads a text/event-stream.
type events struct {
	opening bool // it answers a POST that opens a session
	lines   *bufio.Reader
	// between is called whenever the stream shows life and no event is in hand.
	between func()

	lastID string
	retry  time.Duration
	begun  bool
}

func (e *events) reset(stream io.Reader, between func()) {
	e.lines, e.between, e.begun = bufio.NewReaderSize(&unixLines{source: stream}, 16<<10), between, false
}

// next returns the next event that has data. One that the stream ends in the middle of is dropped.
func (e *events) next() (name string, data []byte, err error) {
	const longestID = 4096
	id := e.lastID
	for {
		line, err := e.line()
		if err != nil {
			return "", nil, err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0:
			e.lastID = id
			if len(bytes.TrimSpace(data)) > 0 {
				return name, data, nil
			}
			e.between()
			name, data = "", nil
		case len(field) == 0 && data == nil:
			e.between()
		case string(field) == "data" && data == nil:
			data = value[:len(value):len(value)]
		case string(field) == "data":
			data = append(append(data, '\n'), value...)
		case string(field) == "event":
			name = string(value)
		case string(field) == "id" && len(value) <= longestID && !bytes.ContainsFunc(value, func(r rune) bool { return r < ' ' }):
			id = string(value)
		case string(field) == "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

func (e *events) line() ([]byte, error) {
	line, err := e.lines.ReadBytes('\n')
	if !e.begun {
		line, e.begun = bytes.TrimPrefix(line, []byte("\xef\xbb\xbf")), true
	}
	return bytes.TrimSuffix(line, []byte("\n")), err
}

// unixLines turns the three line endings that the format allows into one.
type unixLines struct {
	source  io.Reader
	afterCR bool
}

func (u *unixLines) Read(p []byte) (int, error) {
	n, err := u.source.Read(p)
	if !u.afterCR && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	out := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			out = append(out, '\n')
		case c != '\n' || !u.afterCR:
			out = append(out, c)
		}
		u.afterCR = c == '\r'
	}
	return len(out), err
}
