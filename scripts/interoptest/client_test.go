//go:build interop && linux

package interoptest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

type request struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params,omitempty"`
}

func ask(method, params string) request { return request{method, json.RawMessage(params)} }

func call(tool, arguments string) request {
	return ask("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

var listTools = ask("tools/list", `{}`)

type reply struct {
	Result json.RawMessage          `json:"result,omitempty"`
	Error  *mcp.JSONRPCErrorDetails `json:"error,omitempty"`
	// Broken says why the client library gave no answer, or rejected the one it got.
	Broken string `json:"broken,omitempty"`
}

func (r reply) String() string { return canonical(r) }

// canonical is a value's JSON with sorted keys, since libraries order them as they like.
func canonical[T any](value T) string {
	var tree any
	text, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(text, &tree)
	}
	if err == nil {
		text, err = json.Marshal(tree)
	}
	if err != nil {
		panic(err)
	}
	return string(text)
}

// client is a real client library, connected to one server. It answers sampling, elicitation
// and roots requests with fixed texts.
type client struct {
	t        *testing.T
	requests chan request
	replies  chan reply // the first answers the handshake
	stderr   string     // the file that gets the command's stderr

	mu    sync.Mutex
	heard []string // the server's requests and notifications that no test has taken yet
}

// A library starts a server's command and serves the client's channels.
type library func(m *machine, c *client, command []string)

var libraries = map[string]library{"typescript": typescript, "mcp-go": mcpGo}

// connect returns the client and the answer to its handshake.
func (m *machine) connect(start library, command []string) (*client, reply) {
	m.t.Helper()
	c := &client{t: m.t, requests: make(chan request, 1), replies: make(chan reply, 1)}
	m.t.Cleanup(func() { close(c.requests) })
	start(m, c, command)
	return c, c.receive()
}

// open connects to a server that must work, and lists its tools as an editor would.
func (m *machine) open(start library, command []string) *client {
	m.t.Helper()
	c, handshake := m.connect(start, command)
	expect(m.t, handshake, `"serverInfo"`)
	expect(m.t, c.do(listTools), `"inputSchema"`)
	return c
}

func (c *client) do(r request) reply {
	c.t.Helper()
	c.requests <- r
	return c.receive()
}

func (c *client) receive() (r reply) {
	c.t.Helper()
	select {
	case r = <-c.replies:
	case <-time.After(patience):
		r.Broken = "no answer"
	}
	if r.Broken != "" {
		c.t.Fatalf("the client failed: %s", r)
	}
	return r
}

func (c *client) hear(message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = append(c.heard, message)
}

// await takes the oldest message from the server that contains text.
func (c *client) await(text string) (message string) {
	c.t.Helper()
	waitFor(c.t, "a message with "+text, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := slices.IndexFunc(c.heard, func(each string) bool { return strings.Contains(each, text) })
		if i >= 0 {
			message = c.heard[i]
			c.heard = slices.Delete(c.heard, i, i+1)
		}
		return i >= 0
	})
	return message
}

func expect(t *testing.T, got reply, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got.String(), text) {
			t.Fatalf("want %s in %.2000s", text, got)
		}
	}
}
