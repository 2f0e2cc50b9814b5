package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
	"time"
)

// client sends one request at a time, and parses nothing while the clock runs.
type client struct {
	route string
	wire  wire
	id    int
	list  string // the answer to its first tools/list
}

// A wire carries one message. For a request it returns the answer, valid until the next message,
// and the time that it took.
type wire interface {
	send(message []byte, answered bool) ([]byte, time.Duration, error)
}

type pipes struct {
	in  io.Writer
	out *bufio.Reader
}

func (p pipes) send(message []byte, answered bool) (answer []byte, took time.Duration, err error) {
	start := time.Now()
	if _, err = p.in.Write(message); err == nil && answered {
		answer, err = p.out.ReadSlice('\n')
	}
	return answer, time.Since(start), err
}

const protocolVersion = "2025-11-25"

func newClient(route string, w wire) (*client, error) {
	c := &client{route: route, wire: w}
	if err := c.greet(); err != nil {
		return nil, err
	}
	if _, _, err := w.send([]byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"), false); err != nil {
		return nil, fmt.Errorf("%s: %w", route, err)
	}
	answer, _, err := c.request("tools/list", `{}`)
	c.list = string(answer)
	return c, err
}

func (c *client) greet() error {
	answer, _, err := c.request("initialize",
		`{"protocolVersion":"`+protocolVersion+`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`)
	if err == nil && !bytes.HasPrefix(answer, []byte(answerStart)) {
		err = fmt.Errorf("%s: the handshake failed: %s", c.route, answer)
	}
	return err
}

// request returns the answer's line, which is valid until the next request.
func (c *client) request(method, params string) (answer []byte, took time.Duration, err error) {
	c.id++
	line := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", c.id, method, params)
	answer, took, err = c.wire.send(line, true)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %s: %w", c.route, method, err)
	}
	return answer, took, nil
}

func (c *client) call(tool string) ([]byte, time.Duration, error) {
	return c.request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"path":"docs/page-%d.md"}}`, tool, c.id))
}

// timeCall fails unless the answer is, byte for byte, the result with this call's id.
func (c *client) timeCall(tool, result string) (time.Duration, error) {
	answer, took, err := c.call(tool)
	if err != nil {
		return 0, err
	}
	body, started := bytes.CutPrefix(answer, []byte(answerStart))
	body, ended := bytes.CutSuffix(body, []byte(answerMiddle+strconv.Itoa(c.id)+answerEnd))
	if !started || !ended || string(body) != result {
		return 0, fmt.Errorf("%s: wrong answer to %s: %.300s", c.route, tool, answer)
	}
	return took, nil
}
