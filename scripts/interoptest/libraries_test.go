//go:build interop && linux

package interoptest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	mcpclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

func (m *machine) startPiped(c *client, argv []string) (io.WriteCloser, io.Reader) {
	m.t.Helper()
	cmd := m.command(context.Background(), argv...)
	stdin, err := cmd.StdinPipe()
	must(m.t, err)
	stdout, err := cmd.StdoutPipe()
	must(m.t, err)
	c.stderr = m.start(cmd)
	return stdin, stdout
}

// typescript is the official client, behind node/client.js.
func typescript(m *machine, c *client, command []string) {
	stdin, stdout := m.startPiped(c, slices.Concat([]string{"node", filepath.Join(npmDir, "client.js")}, command))
	go func() {
		for r := range c.requests {
			fmt.Fprintln(stdin, canonical(r))
		}
	}()
	go func() {
		for lines := json.NewDecoder(stdout); ; {
			var line struct {
				reply
				Heard *request `json:"heard"`
			}
			if err := lines.Decode(&line); err != nil {
				c.replies <- reply{Broken: "client.js: " + err.Error()}
				return
			}
			if line.Heard != nil {
				c.hear(canonical(line.Heard))
			} else {
				c.replies <- line.reply
			}
		}
	}()
}

// mcpGo is mcp-go's client.
func mcpGo(m *machine, c *client, command []string) {
	ctx := m.t.Context()
	wire := &recorder{}
	var connection transport.Interface = wire
	if strings.HasPrefix(command[0], "http://") {
		stream, err := transport.NewStreamableHTTP(command[0], transport.WithContinuousListening(), //nolint:staticcheck // the servers speak the revision that has it
			transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + command[1]}))
		must(m.t, err)
		wire.BidirectionalInterface, connection = stream, httpRecorder{wire, stream}
	} else {
		stdin, stdout := m.startPiped(c, command)
		wire.BidirectionalInterface = transport.NewIO(stdout, stdin, nil)
	}
	user := answers{c, m.project}
	lib := mcpclient.NewClient(connection, mcpclient.WithSamplingHandler(user),
		mcpclient.WithElicitationHandler(user), mcpclient.WithRootsHandler(user))
	lib.OnNotification(func(n mcp.JSONRPCNotification) { c.hear(canonical(n)) })
	must(m.t, lib.Start(ctx))

	methods := map[string]func(context.Context, request) error{
		"initialize":               typed(lib.Initialize),
		"tools/list":               typed(lib.ListTools),
		"tools/call":               typed(lib.CallTool),
		"resources/list":           typed(lib.ListResources),
		"resources/templates/list": typed(lib.ListResourceTemplates),
		"resources/read":           typed(lib.ReadResource),
		"resources/subscribe":      typedEmpty(lib.Subscribe),   //nolint:staticcheck // the servers speak the revision that has it
		"resources/unsubscribe":    typedEmpty(lib.Unsubscribe), //nolint:staticcheck // the servers speak the revision that has it
		"prompts/list":             typed(lib.ListPrompts),
		"prompts/get":              typed(lib.GetPrompt),
		"completion/complete":      typed(lib.Complete),
		"logging/setLevel":         typedEmpty(lib.SetLevel), //nolint:staticcheck // the servers speak the revision that has it
		"tasks/get":                typed(lib.GetTask),
		"tasks/list":               typed(lib.ListTasks),
		"tasks/result":             typed(lib.TaskResult),
	}
	c.requests <- ask("initialize", `{"clientInfo":{"name":"interop-mcp-go","version":"1"}}`)
	go func() {
		for r := range c.requests {
			wire.last = reply{}
			send := methods[r.Method]
			if bytes.Contains(r.Params, []byte(`"task":`)) {
				send = wire.sendUntyped // CallTool rejects the answer that creates a task
			}
			if err := send(ctx, r); err != nil && wire.last.Error == nil {
				wire.last.Broken = err.Error()
			}
			c.replies <- wire.last
		}
	}()
}

func typed[Request, Result any](method func(context.Context, Request) (Result, error)) func(context.Context, request) error {
	return typedEmpty(func(ctx context.Context, r Request) error {
		_, err := method(ctx, r)
		return err
	})
}

func typedEmpty[Request any](method func(context.Context, Request) error) func(context.Context, request) error {
	return func(ctx context.Context, r request) error {
		var decoded Request
		if err := json.Unmarshal([]byte(canonical(r)), &decoded); err != nil {
			return err
		}
		return method(ctx, decoded)
	}
}

// recorder keeps the last answer whole, because mcp-go's structs drop the fields they do not know.
type recorder struct {
	transport.BidirectionalInterface
	last reply
}

// httpRecorder has the method by which mcp-go knows an HTTP transport.
type httpRecorder struct {
	*recorder
	stream *transport.StreamableHTTP
}

func (r httpRecorder) SetProtocolVersion(version string) { r.stream.SetProtocolVersion(version) }

func (r *recorder) SendRequest(ctx context.Context, sent transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	response, err := r.BidirectionalInterface.SendRequest(ctx, sent)
	r.last = reply{}
	if err == nil {
		r.last = reply{Result: response.Result, Error: response.Error}
	}
	return response, err
}

func (r *recorder) sendUntyped(ctx context.Context, sent request) error {
	_, err := r.SendRequest(ctx, transport.JSONRPCRequest{
		JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId("untyped"), Method: sent.Method, Params: sent.Params,
	})
	return err
}

// answers gives a server the same texts as node/client.js does.
type answers struct {
	*client
	project string
}

func (a answers) CreateMessage(_ context.Context, r mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	a.hear(canonical(r))
	message := mcp.SamplingMessage{Role: mcp.RoleAssistant, Content: mcp.NewTextContent("sampled by the client")}
	return &mcp.CreateMessageResult{SamplingMessage: message, Model: "none"}, nil
}

func (a answers) Elicit(_ context.Context, r mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	a.hear(canonical(r))
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{
		Action:  mcp.ElicitationResponseActionAccept,
		Content: map[string]string{"name": "typed by the user"},
	}}, nil
}

func (a answers) ListRoots(context.Context, mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	return &mcp.ListRootsResult{Roots: []mcp.Root{{Name: "project", URI: "file://" + a.project}}}, nil
}
